/*
 * restore.h
 *	  Recognizing a connection that is restoring a dump.
 */
#ifndef OUTBOX_RESTORE_H
#define OUTBOX_RESTORE_H

#include "catalog/namespace.h"
#include "utils/guc.h"
#include "utils/rls.h"

#define DISABLE_TRIGGERS_HINT "Give pg_restore, or pg_dump for a plain dump, the option --disable-triggers."

/* Every dump begins with these three settings, and an application has no use for them together. */
static inline bool
session_is_restoring(void)
{
	return !check_function_bodies && !row_security && namespace_search_path[0] == '\0';
}

#endif
