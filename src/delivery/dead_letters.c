/*
 * dead_letters.c
 *	  An operator's orders for dead letters.
 */
#include "postgres.h"

#include "core/args.h"
#include "core/ids.h"
#include "core/intervention.h"
#include "core/names.h"
#include "core/sql.h"
#include "delivery/orders.h"
#include "delivery/parked.h"

typedef void (*DeadLetterAction)(Lane *lane, Parked *letter, TimestampTz now);

static void
discard_letter(Lane *lane, Parked *letter, TimestampTz now)
{
	parked_remove(lane, letter);
}

void
free_dead_keys(Lane *lane)
{
	int count;
	const int64 *positions = parked_positions(lane, true, &count);
	Parked letter;

	for (int i = 0; i < count; i++)
	{
		if (parked_get(lane, positions[i], &letter) && letter.held_key != NULL)
		{
			parked_remove(lane, &letter);
			parked_add_loose(lane, &letter);
		}
	}
}

/* The id of an event that is not dead, or no longer, is no error, so that an order can be repeated. */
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
	unknown = sql_run_latest("SELECT unnest($1) EXCEPT SELECT id FROM outbox.event WHERE id IN (SELECT unnest($1)) LIMIT 1",
							 SQL_ARG(UUIDARRAYOID, sql_datum(alive, 0, 0), false));
	if (unknown->count > 0)
		ereport(ERROR,
				(errcode(ERRCODE_UNDEFINED_OBJECT),
				 errmsg("event %s does not exist", uuid_to_cstring(sql_uuid(unknown, 0, 0))),
				 errhint("Take the ids from outbox.dead_letters.")));
}

/* Acts on the dead letters that the call names, or on all if it has no ids. */
static Datum
order_for_letters(FunctionCallInfo fcinfo, const char *function, DeadLetterAction action)
{
	const text *name = arg_name(fcinfo, 0, "subscription");
	SqlArg ids = SQL_ARG(UUIDARRAYOID, 0, true);
	TimestampTz now = GetCurrentTimestamp();
	const Subscription *subscription;
	SqlResult *letters;
	StringInfoData named;
	Lane *lane = NULL;
	int64 count = 0;
	int nids;

	if (PG_NARGS() > 1)
	{
		(void) arg_array(fcinfo, 1, "ids", &nids);
		ids = SQL_ARG(UUIDARRAYOID, PG_GETARG_DATUM(1), false);
	}
	order_begin(name, function);
	subscription = subscription_require(name);
	if (!ids.isnull)
		require_known(subscription, ids);

	/*
	 * Only an order can end a dead letter, so the lock on the name keeps this
	 * list true.  Last first, so that the front of a key's queue stays easy to find.
	 */
	letters = sql_run_latest("SELECT p.lane, position, e.id FROM outbox.parked p JOIN outbox.event e USING (position)"
							 " WHERE p.subscription = $1 AND p.due_at = 'infinity'"
							 " AND ($2 IS NULL OR e.id IN (SELECT unnest($2))) ORDER BY 1, 2 DESC",
							 SQL_INT4(subscription->id), ids);
	initStringInfo(&named);
	for (uint64 i = 0; i < letters->count; i++)
	{
		Parked letter;

		if (lane == NULL)
			lane = lane_acquire(subscription, sql_int4(letters, i, 0));
		if (parked_get(lane, sql_int8(letters, i, 1), &letter))
		{
			action(lane, &letter, now);
			count++;
		}
		if (!ids.isnull)
			appendStringInfo(&named, " %s", uuid_to_cstring(sql_uuid(letters, i, 2)));
		if (i + 1 == letters->count || sql_int4(letters, i + 1, 0) != lane->number)
		{
			lane_save(lane);
			lane = NULL;
		}
	}
	if (count > 0)
		intervention_record(function, text_to_cstring(name), NULL,
							ids.isnull ? psprintf("all dead letters: %lld", (long long) count) : psprintf("ids%s", named.data));
	PG_RETURN_INT64(count);
}

PG_FUNCTION_INFO_V1(outbox_redrive);
Datum
outbox_redrive(PG_FUNCTION_ARGS)
{
	return order_for_letters(fcinfo, "redrive", parked_revive);
}

PG_FUNCTION_INFO_V1(outbox_discard);
Datum
outbox_discard(PG_FUNCTION_ARGS)
{
	return order_for_letters(fcinfo, "discard", discard_letter);
}
