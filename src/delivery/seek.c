/*
 * seek.c
 *	  Moving a subscription to another place in the log.
 */
#include "postgres.h"

#include "core/args.h"
#include "core/errors.h"
#include "core/intervention.h"
#include "delivery/consumed.h"
#include "delivery/hand_back.h"
#include "delivery/orders.h"
#include "delivery/parked.h"
#include "events/horizon.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

static void
require_retained(TimestampTz since)
{
	TimestampTz purged_through = horizon_read().stored_at;

	if (since != DT_NOBEGIN && since <= purged_through)
		ereport(ERROR,
				(errcode(ERRCODE_OUTBOX_PURGED),
				 errmsg("events since %s have been purged", pstrdup(timestamptz_to_str(since))),
				 errdetail("The youngest event purged was stored at %s.", pstrdup(timestamptz_to_str(purged_through))),
				 errhint("Seek to a later time, or to '-infinity' for all that is retained.")));
}

/* What is parked and will be read again is forgotten.  What is parked before that is still owed. */
static void
move_lane(Lane *lane, Cursor cursor)
{
	const int64 *positions;
	int count;
	Parked parked;

	if (lane_is_leased(lane))
		lease_void(lane);
	lane_clear_lease(lane);
	consumed_void(lane->subscription->id, lane->number);

	positions = parked_positions(lane, false, &count);
	for (int i = 0; i < count && positions[i] > cursor.high_water; i++)
	{
		if (parked_get(lane, positions[i], &parked))
			parked_remove(lane, &parked);
	}
	(void) parked_first(lane, &parked);
	lane->cursor = cursor;
	lane_save(lane);
}

PG_FUNCTION_INFO_V1(outbox_seek);
Datum
outbox_seek(PG_FUNCTION_ARGS)
{
	const text *name = arg_name(fcinfo, 0, "subscription");
	TimestampTz since = DatumGetTimestampTz(arg_required(fcinfo, 1, "since"));
	const Subscription *subscription;
	Lane **lanes;
	Cursor cursor;

	order_begin(name, "seek");
	subscription = subscription_require(name);
	hold_off_purging();
	require_retained(since);

	/* All lanes first, so that the cursor is no older than anything that they have parked. */
	lanes = palloc(sizeof(Lane *) * subscription->nlanes);
	for (int32 number = 0; number < subscription->nlanes; number++)
		lanes[number] = lane_acquire(subscription, number);
	cursor = since == DT_NOBEGIN ? (Cursor){0} : cursor_since(since);
	for (int32 number = 0; number < subscription->nlanes; number++)
		move_lane(lanes[number], cursor);

	intervention_record("seek", text_to_cstring(name), NULL, psprintf("since %s", timestamptz_to_str(since)));
	PG_RETURN_VOID();
}
