/*
 * dump_rights.h
 *	  Letting the roles that have the admin capability run pg_dump.
 */
#ifndef OUTBOX_DUMP_RIGHTS_H
#define OUTBOX_DUMP_RIGHTS_H

/* Gives or takes SELECT on all of the extension's tables.  The caller keeps other changes of grants out. */
extern void dump_rights_grant(Oid role);
extern void dump_rights_revoke(Oid role);

/* Has DROP ROLE revoke those privileges first.  Call it once, when the library loads. */
extern void dump_rights_install_hook(void);

#endif
