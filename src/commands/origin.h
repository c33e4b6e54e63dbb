/*
 * origin.h
 *	  Telling a physical copy of the coordinator's server from the server itself.
 */
#ifndef OUTBOX_ORIGIN_H
#define OUTBOX_ORIGIN_H

/*
 * Both take the logical part of the database's fingerprint.  The first returns
 * "" on the original server and on standbys promoted from it, and on a copy a
 * mark that its own promoted standbys will return too.
 */
extern const char *origin_copy_mark(const char *database);

/* Stores how this server was started, if that is news, so that a later copy of it can tell that it is one. */
extern void origin_record(const char *database);

#endif
