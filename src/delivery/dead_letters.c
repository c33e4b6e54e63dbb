/*
 * dead_letters.c
 *	  Operator commands for dead letters.
 */
#include "postgres.h"

#include "core/args.h"
#include "core/errors.h"
#include "core/ids.h"
#include "core/intervention.h"
#include "core/names.h"
#include "core/retention.h"
#include "core/sql.h"
#include "core/version.h"
#include "delivery/dead_letters.h"
#include "delivery/operator_command.h"
#include "delivery/parked.h"
#include "utils/snapmgr.h"

typedef void (*DeadLetterAction)(Lane *lane, Parked *letter, TimestampTz now);

/* The columns of find_letters(). */
enum
{
	LETTER_LANE,
	LETTER_POSITION,
	LETTER_ID,
	LETTER_FIRST_FAILED_AT
};

#define ALL_LETTERS SQL_ARG(UUIDARRAYOID, 0, true)

/*
 * Only a command can end a dead letter, so the lock on the subscription's name keeps this list true.  It is in the
 * order for locking lanes, and last event first, so that the front of a key's queue stays easy to find.
 */
static SqlResult *
find_letters(const Subscription *subscription, SqlArg ids)
{
	return sql_run_latest("SELECT p.lane, position, e.id, coalesce(p.first_failed_at, p.failed_at)"
						  " FROM outbox.parked p JOIN outbox.event e USING (position)"
						  " WHERE p.subscription = $1 AND p.due_at = 'infinity'"
						  " AND ($2 IS NULL OR e.id IN (SELECT unnest($2))) ORDER BY 1, 2 DESC",
						  SQL_INT4(subscription->id), ids);
}

static void
act_on_letters(const Subscription *subscription, const SqlResult *letters, DeadLetterAction action)
{
	LaneSet lanes = lane_set_empty(subscription);
	TimestampTz now = GetCurrentTimestamp();

	for (uint64 i = 0; i < letters->count; i++)
	{
		Lane *lane = lane_set_get(&lanes, sql_int4(letters, i, LETTER_LANE) % subscription->nlanes, true);
		Parked letter;

		if (parked_get(subscription->id, sql_int8(letters, i, LETTER_POSITION), SnapshotSelf, &letter))
			action(lane, &letter, now);
	}
	lane_set_save(&lanes);
}

/* It keeps its place in its queue, and the time when it first failed. */
static void
revive_letter(Lane *lane, Parked *letter, TimestampTz now)
{
	Parked revived = *letter;

	revived.not_before = now;
	revived.attempts = revived.batch_limit = 0;
	revived.failure = (Failure){.first_failed_at = letter->failure.first_failed_at};
	parked_revise(lane, &revived, letter);
}

static void
discard_letter(Lane *lane, Parked *letter, TimestampTz now)
{
	parked_remove(lane, letter);
}

static void
free_key(Lane *lane, Parked *letter, TimestampTz now)
{
	if (letter->held_key == NULL)
		return;
	parked_remove(lane, letter);
	parked_add_loose(lane, letter);
}

void
free_dead_keys(const Subscription *subscription)
{
	act_on_letters(subscription, find_letters(subscription, ALL_LETTERS), free_key);
}

/* The id of an event that is not dead, or no longer, is no error, so that a command can be repeated. */
static void
require_known(const Subscription *subscription, SqlArg ids)
{
	SqlResult *alive = sql_run_latest("SELECT array_agg(id) FROM (SELECT unnest($2) EXCEPT"
									  " SELECT e.id FROM outbox.parked p JOIN outbox.event e USING (position)"
									  " WHERE p.subscription = $1 AND p.due_at = 'infinity') AS alive (id)",
									  SQL_INT4(subscription->id), ids);
	SqlResult *unknown;

	if (sql_isnull(alive, 0, 0))
		return;
	unknown = sql_run_latest("SELECT unnest($1) EXCEPT SELECT id FROM outbox.event WHERE id IN (SELECT "
							 "unnest($1)) LIMIT 1",
							 SQL_ARG(UUIDARRAYOID, sql_datum(alive, 0, 0), false));
	if (unknown->count > 0)
		ereport(ERROR,
				(errcode(ERRCODE_UNDEFINED_OBJECT),
				 errmsg("event %s does not exist", uuid_to_cstring(sql_uuid(unknown, 0, 0))),
				 errhint("Take the ids from outbox.dead_letters.")));
}

/* A failed attempt may have had its effect, and a consumer remembers that only for the default key retention. */
static void
require_remembered(const SqlResult *letters)
{
	TimestampTz forgotten_before = GetCurrentTimestamp() - retention_default();

	for (uint64 i = 0; i < letters->count; i++)
	{
		TimestampTz first_failed_at = sql_time(letters, i, LETTER_FIRST_FAILED_AT);

		if (first_failed_at < forgotten_before)
			ereport(ERROR,
					(errcode(ERRCODE_OUTBOX_PURGED),
					 errmsg("event %s could take effect twice", uuid_to_cstring(sql_uuid(letters, i, LETTER_ID))),
					 errdetail("It first failed at %s, and consumers remember an id only for the default "
							   "key retention.",
							   timestamptz_to_str(first_failed_at)),
					 errhint("If a repeat would do no harm, pass force => true. Otherwise discard the event.")));
	}
}

/*
 * The default of redrive's ids is an array that holds only the max UUID, which stands for all.  NULL cannot, since it
 * is what array_agg() gives for no rows.
 */
static bool
means_all(FunctionCallInfo fcinfo)
{
	pg_uuid_t max;
	int nids;
	const Datum *ids = arg_array(fcinfo, 1, "ids", &nids);

	memset(max.data, 0xFF, UUID_LEN);
	return PG_NARGS() > 2 && nids == 1 && uuid_equal(DatumGetUUIDP(ids[0]), &max);
}

/* Acts on the dead letters that the call names, or on all if it has no ids. */
static Datum
run_command(FunctionCallInfo fcinfo, const char *function, DeadLetterAction action, bool checks_age)
{
	const text *name = arg_name(fcinfo, 0, "subscription");
	SqlArg ids = ALL_LETTERS;
	const Subscription *subscription;
	SqlResult *letters;
	StringInfoData detail;

	if (PG_NARGS() > 1 && !means_all(fcinfo))
		ids = SQL_ARG(UUIDARRAYOID, PG_GETARG_DATUM(1), false);
	operator_command_begin(name, function);
	subscription = subscription_require(name, NULL);
	if (!ids.isnull)
		require_known(subscription, ids);
	letters = find_letters(subscription, ids);
	if (letters->count == 0)
		PG_RETURN_INT64(0);
	if (checks_age)
		require_remembered(letters);
	act_on_letters(subscription, letters, action);
	alert_waiters(subscription);

	initStringInfo(&detail);
	if (ids.isnull)
		appendStringInfo(&detail, "all dead letters: %llu", (unsigned long long) letters->count);
	for (uint64 i = 0; !ids.isnull && i < letters->count; i++)
		appendStringInfo(&detail, "%s %s", i == 0 ? "ids" : "", uuid_to_cstring(sql_uuid(letters, i, LETTER_ID)));
	intervention_record(function, text_to_cstring(name), NULL, detail.data);
	PG_RETURN_INT64((int64) letters->count);
}

PG_FUNCTION_INFO_V1(outbox_redrive);
Datum
outbox_redrive(PG_FUNCTION_ARGS)
{
	require_updated_extension();
	return run_command(fcinfo, "redrive", revive_letter, !DatumGetBool(arg_required(fcinfo, 2, "force")));
}

PG_FUNCTION_INFO_V1(outbox_discard);
Datum
outbox_discard(PG_FUNCTION_ARGS)
{
	return run_command(fcinfo, "discard", discard_letter, false);
}
