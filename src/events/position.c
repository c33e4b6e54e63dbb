/*
 * position.c
 *	  Handing out positions in the log, and knowing which can still be filled.
 *
 * A position with no index entry belongs to an event that was rolled back, or
 * to a publisher that has taken the position and not yet stored its event.  The
 * gate tells the two apart; point 5 in cursor.c explains how.
 *
 * Everything rests on positions being handed out in rising order, so a sequence
 * that somebody has set back or altered is refused.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_sequence.h"
#include "core/access.h"
#include "core/invalidation.h"
#include "core/sequence.h"
#include "core/testing.h"
#include "events/horizon.h"
#include "events/log.h"
#include "events/position.h"
#include "storage/lock.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

/* A publisher is in the gate for microseconds, so asking again often finds it gone. */
#define GATE_CHECKS 3

/* Rows that logical replication adds leave no trace on the sequence, so a publisher looks for them this often. */
#define LOG_CHECK_INTERVAL_MS 10

static Oid sequence_oid = InvalidOid;
static Oid log_oid = InvalidOid;
static LOCKTAG gate;
static bool resolved = false;

/* What this backend knows as a publisher. */
static bool sequence_checked = false;
static int64 highest_used;
static TimestampTz log_checked_at; /* when the transaction that last ran check_log() began, or 0 */

/* And as a reader: "awaited" is settled once all of "inside" have left the gate. */
static int64 settled;
static int64 awaited;
static VirtualTransactionId *inside = NULL;
static int ninside;

/* After TRUNCATE the old positions may be used again, so a change to the log makes this backend start afresh too. */
static void
forget_sequence(Oid relid)
{
	if (!OidIsValid(relid) || relid == sequence_oid || relid == log_oid)
	{
		resolved = false;
		sequence_checked = false;
	}
}

static void
resolve_sequence(void)
{
	if (resolved)
		return;
	if (inside == NULL)
	{
		inside = MemoryContextAlloc(TopMemoryContext, sizeof(VirtualTransactionId) * MaxBackends);
		watch_relations(forget_sequence);
	}
	SET_LOCKTAG_RELATION(gate, MyDatabaseId, store_lookup("_gate"));
	sequence_oid = store_lookup("event_position");
	log_oid = store_lookup(event_table.name);
	settled = awaited = ninside = 0;
	highest_used = -1;
	log_checked_at = 0;
	resolved = true;
}

/* What is wrong with the sequence's settings, or NULL. */
static const char *
settings_problem(void)
{
	HeapTuple tuple = SearchSysCache1(SEQRELID, ObjectIdGetDatum(sequence_oid));
	Form_pg_sequence settings;
	bool in_order;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for sequence %u", sequence_oid);
	settings = (Form_pg_sequence) GETSTRUCT(tuple);
	in_order = settings->seqcache == 1 && settings->seqincrement > 0 && !settings->seqcycle;
	ReleaseSysCache(tuple);
	if (!in_order)
		return "It must have CACHE 1, a positive increment and NO CYCLE.";
	if (get_rel_persistence(sequence_oid) != RELPERSISTENCE_PERMANENT)
		return "It must be logged.";
	return NULL;
}

static char *
describe_lag(int64 in_use)
{
	return psprintf("It has gone back, or was left behind: position %lld is already in use.", (long long) in_use);
}

static void
report_tampering(const char *problem)
{
	ereport(ERROR,
			(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			 errmsg("sequence outbox.event_position would lose events"),
			 errdetail_internal("%s", problem),
			 errhint("The event_sequence row of outbox.health says how to repair it.")));
}

/* Raises an error if the log has a position that the sequence has yet to give out. */
static void
check_log(Store *log)
{
	log_checked_at = 0;
	if (highest_used < 0)
		highest_used = horizon_read().position;
	highest_used = log_highest_position(log, highest_used);
	position_check_reached(highest_used);
	log_checked_at = GetCurrentTransactionStartTimestamp();
}

/*
 * Checking the log costs a third as much as a publish, so a busy publisher mostly leaves it out.
 * It still notices at once a sequence that was set back, since that has no values in reserve.
 * A publisher that fails the check takes no value, and so the next one checks too.
 */
int64
position_take(Store *log)
{
	TimestampTz began_at = GetCurrentTransactionStartTimestamp();
	int64 position;

	resolve_sequence();
	if (began_at < log_checked_at || began_at > TimestampTzPlusMilliseconds(log_checked_at, LOG_CHECK_INTERVAL_MS))
		check_log(log);

	(void) LockAcquire(&gate, RowExclusiveLock, false, false);
	if (!sequence_next_in_reserve(sequence_oid, &position))
	{
		check_log(log);
		position = sequence_next(sequence_oid);
	}

	/* Check only now, because the lock that was just taken keeps ALTER SEQUENCE out. */
	if (!sequence_checked)
	{
		const char *problem = settings_problem();

		if (problem != NULL)
			report_tampering(problem);
		sequence_checked = true;
	}
	if (position <= highest_used)
		report_tampering(describe_lag(highest_used));
	highest_used = position;
	return position;
}

void
gate_leave(void)
{
	(void) LockRelease(&gate, RowExclusiveLock, false);
}

int64
position_last(void)
{
	resolve_sequence();
	return sequence_last(sequence_oid);
}

void
position_check_reached(int64 position)
{
	if (position_last() < position)
		report_tampering(describe_lag(position));
}

/* Keeps in "inside" only those who are among the holders. */
static void
note_who_left(const VirtualTransactionId *holders, int nholders)
{
	int kept = 0;

	for (int i = 0; i < ninside; i++)
	{
		for (int j = 0; j < nholders; j++)
		{
			if (VirtualTransactionIdEquals(inside[i], holders[j]))
			{
				inside[kept++] = inside[i];
				break;
			}
		}
	}
	ninside = kept;
}

LogExtent
log_extent(void)
{
	int64 last = position_last();

	if (TEST_DISABLED("gate"))
		return (LogExtent){last, last};

	/* setval() sends no invalidation. */
	if (last < awaited)
		settled = awaited = ninside = 0;

	for (int check = 0; check < GATE_CHECKS && settled < last; check++)
	{
		int nholders;
		VirtualTransactionId *holders = GetLockConflicts(&gate, ExclusiveLock, &nholders);

		note_who_left(holders, nholders);
		if (ninside == 0)
		{
			settled = nholders == 0 ? last : Max(settled, awaited);
			awaited = last;
			ninside = Min(nholders, MaxBackends);
			memcpy(inside, holders, sizeof(VirtualTransactionId) * ninside);
		}
		pfree(holders);
	}
	return (LogExtent){last, Min(settled, last)};
}

int64
position_settled(void)
{
	return resolved ? settled : 0;
}

PG_FUNCTION_INFO_V1(outbox_sequence_problem);
Datum
outbox_sequence_problem(PG_FUNCTION_ARGS)
{
	const char *problem;
	Store log;
	int64 in_use;

	access_require(CAP_MONITOR, NULL);
	resolve_sequence();
	store_open(&log, &event_table, AccessShareLock);
	in_use = log_highest_position(&log, horizon_read().position);
	store_close(&log);

	problem = settings_problem();
	if (problem == NULL && position_last() < in_use)
		problem = describe_lag(in_use);
	if (problem == NULL)
		PG_RETURN_NULL();
	PG_RETURN_TEXT_P(cstring_to_text(problem));
}
