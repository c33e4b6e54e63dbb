/*
 * access.h
 *	  Capabilities: who may call what, and on which names.
 *
 * The role is the current user.  It has the grants of every role whose
 * privileges it inherits.  Superusers and the extension's owner are admins,
 * and an admin has every capability.
 */
#ifndef OUTBOX_ACCESS_H
#define OUTBOX_ACCESS_H

typedef enum Capability
{
	CAP_PUBLISH,
	CAP_CONSUME,
	CAP_CLAIM,
	CAP_SAGA,
	CAP_COORDINATE,
	CAP_MONITOR,
	CAP_ADMIN
} Capability;

/* By Capability, and ended by NULL. */
extern const char *const capability_names[];

/* What the names of a grant are, such as "topic", or NULL if the capability has none. */
extern const char *const capability_objects[CAP_ADMIN + 1];

/*
 * With a NULL name, a grant of the capability on any name will do: that is the
 * test for coordinate, monitor and admin, and the one to make before looking
 * up an id whose name is not known yet.
 */
extern bool access_has(Capability capability, const text *name);

/*
 * The same, but raises 42501.  Only publishing and claiming go on while the
 * extension waits for its update, so any other capability raises 55000 then.
 */
extern void access_require(Capability capability, const text *name);

/* Raises 42501 for a role with no grant at all. */
extern void access_require_some(void);

#endif
