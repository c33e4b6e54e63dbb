/*
 * version.h
 *	  Whether this database's extension is as new as the library.
 *
 * Between installing the files and ALTER EXTENSION outbox UPDATE, the new
 * library runs on the last release's tables and function signatures.
 */
#ifndef OUTBOX_CORE_VERSION_H
#define OUTBOX_CORE_VERSION_H

/* False also if the extension is not installed.  Cheap once it has been true. */
extern bool extension_is_updated(void);

/* Raises 55000, with a hint to run the update, unless it is. */
extern void require_updated_extension(void);

#endif
