/*
 * retention.h
 *	  How long a scope remembers, and what it may have forgotten.
 *
 * A scope's horizon is the latest issued_at of anything purged from it.  A
 * request that is unknown and no later than the horizon may be a repeat.
 */
#ifndef OUTBOX_RETENTION_H
#define OUTBOX_RETENTION_H

#include "core/retention.h"
#include "datatype/timestamp.h"
#include "fmgr.h"
#include "nodes/pg_list.h"

/* The issued_at of a request that has none.  It is before every other time. */
#define UNDATED DT_NOBEGIN

/* The scopes (text) of deduplicated tables that have no retention of their own.  It reads pg_trigger: once a batch. */
extern List *scopes_kept_for_good(void);
extern bool scope_is_listed(const List *scopes, const text *scope);

/* When something finished at that time may be purged. */
static inline TimestampTz
retention_end(TimestampTz finished_at, TimestampTz issued_at, int64 retention)
{
	return Max(finished_at, issued_at) + retention;
}

/* Raises 22023 for an infinite time, or one more than an hour ahead. */
extern TimestampTz check_issued_at(TimestampTz issued_at, const char *name);

/* The same for an argument.  NULL gives UNDATED. */
extern TimestampTz arg_issued_at(FunctionCallInfo fcinfo, int n, const char *name);

/*
 * Raises OB003 if the request is dated and no later than the scope's horizon.
 * Call it after the probe that did not find the key, never before.
 */
extern void horizon_check(const text *scope, const text *key, TimestampTz issued_at);

/*
 * A purge calls this before it reads a retention, and does nothing if it is
 * false.  Until the transaction ends no retention changes and no other purge
 * moves a horizon.  It never waits.
 */
extern bool retention_begin_purge(void);

/* Waits for a purge that is under way, and keeps the next from starting until this transaction ends. */
extern void retention_hold_off_purge(void);

/* The same, and it keeps other changes of a retention out too. */
extern void retention_begin_change(void);

/* Call it in the transaction that purges something with that issued_at.  It runs a statement: once a batch. */
extern void horizon_raise(const text *scope, TimestampTz issued_at);

#endif
