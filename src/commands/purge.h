/*
 * purge.h
 *	  Purging a table whose rows are kept for the retention of their scope.
 */
#ifndef OUTBOX_COMMANDS_PURGE_H
#define OUTBOX_COMMANDS_PURGE_H

#include "core/args.h"

/* Define one, static and not const, for each table. */
typedef struct ScopePurge
{
	/* The task's name, under which health reports a scope that fails. */
	const char *name;

	/* A query for the first scope after $1 in byte order, as min() gives it. */
	const char *next_scope;

	/* Optional.  It is put before the scope's name to look up the retention. */
	const char *retention_prefix;

	/* Deletes up to "limit" of the scope's rows that are kept from the cutoff or earlier, and says how many. */
	int (*purge)(const text *scope, TimestampTz cutoff, int limit);

	/* Where purge_by_scope() stands in its pass through the scopes. */
	char last_scope[MAX_NAME_BYTES + 1];
	bool needs_another_pass;
} ScopePurge;

/*
 * The body of a maintenance task: deletes one batch, and says whether more may
 * be due.  The scopes are served in rotation, and each fails alone.
 */
extern bool purge_by_scope(ScopePurge *purge);

#endif
