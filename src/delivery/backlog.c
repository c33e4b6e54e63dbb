/*
 * backlog.c
 *	  Counting what a subscription is owed, for the views.
 */
#include "postgres.h"

#include "core/access.h"
#include "core/names.h"
#include "delivery/lane.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

typedef struct Backlog
{
	Lane **lanes;
	int32 nlanes;
	TimestampTz now;
	int64 unread;
	int64 leased;
	int64 delayed;
	TimestampTz due_since;
} Backlog;

static void
note_due(Backlog *backlog, const EventRow *event)
{
	backlog->due_since = Min(backlog->due_since, Max(event_stored_at(event), event_deliver_at(event)));
}

static void
count_leased(Backlog *backlog, const Batch *leased)
{
	LogFetcher fetcher = {0};

	for (int i = 0; i < leased->count; i++)
	{
		const EventRow *event = leased->items[i].state == ITEM_OPEN ? log_fetch(&fetcher, leased->items[i].position) : NULL;

		if (event == NULL)
			continue;
		backlog->leased++;
		note_due(backlog, event);
	}
	log_fetcher_end(&fetcher);
}

/* The cursor is thrown away, so it does not matter which missing positions may yet be filled. */
static void
count_unread(Backlog *backlog, const Cursor *cursor, LogFilter filter, int64 last)
{
	LogReader *reader = reader_begin(cursor, &(ReadOptions){GetActiveSnapshot(), {last, last}, filter});
	const EventRow *event;

	for (; (event = reader_peek(reader, UNBOUNDED)) != NULL; reader_advance(reader))
	{
		const Lane *lane = backlog->lanes[event_key_hash(event) % backlog->nlanes];

		if (!cursor_covers(&lane->cursor, event_position(event), event_leader(event)))
			continue;
		if (event_deliver_at(event) > backlog->now)
			backlog->delayed++;
		else
		{
			backlog->unread++;
			note_due(backlog, event);
		}
	}
	(void) reader_end(reader);
}

static void
count_backlog(Backlog *backlog, const Subscription *subscription)
{
	Cursor slowest = {.high_water = PG_INT64_MAX};

	backlog->nlanes = subscription->nlanes;
	backlog->lanes = palloc(sizeof(Lane *) * subscription->nlanes);
	for (int32 number = 0; number < subscription->nlanes; number++)
	{
		backlog->lanes[number] = lane_read(subscription, number, GetActiveSnapshot());
		slowest.high_water = Min(slowest.high_water, backlog->lanes[number]->cursor.high_water);
	}

	/* One pass serves all lanes, but for what each has pending below the slowest. */
	count_unread(backlog, &slowest, subscription_filter(subscription, EVERY_LANE), position_last());
	for (int32 number = 0; number < subscription->nlanes; number++)
	{
		const Lane *lane = backlog->lanes[number];

		if (lane->cursor.pending.count > 0)
			count_unread(backlog, &lane->cursor, subscription_filter(subscription, number), slowest.high_water);
		count_leased(backlog, &lane->leased);
	}
}

PG_FUNCTION_INFO_V1(outbox_backlog);
Datum
outbox_backlog(PG_FUNCTION_ARGS)
{
	Backlog backlog = {.now = GetCurrentTimestamp(), .due_since = DT_NOEND};
	const Subscription *subscription;
	TupleDesc result_type;
	Datum values[4];
	bool nulls[4] = {0};

	access_require(CAP_MONITOR, NULL);
	subscription = subscription_by_id(PG_GETARG_INT32(0), GetActiveSnapshot());
	if (subscription != NULL)
		count_backlog(&backlog, subscription);

	values[0] = Int64GetDatum(backlog.unread);
	values[1] = Int64GetDatum(backlog.leased);
	values[2] = Int64GetDatum(backlog.delayed);
	values[3] = TimestampTzGetDatum(backlog.due_since);
	nulls[3] = backlog.due_since == DT_NOEND;
	if (get_call_result_type(fcinfo, NULL, &result_type) != TYPEFUNC_COMPOSITE)
		elog(ERROR, "return type must be a row type");
	return HeapTupleGetDatum(heap_form_tuple(result_type, values, nulls));
}

PG_FUNCTION_INFO_V1(outbox_matches);
Datum
outbox_matches(PG_FUNCTION_ARGS)
{
	access_require(CAP_MONITOR, NULL);
	PG_RETURN_BOOL(name_matches(PG_GETARG_TEXT_PP(0), PG_GETARG_TEXT_PP(1)));
}
