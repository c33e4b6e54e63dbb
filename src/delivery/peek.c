/*
 * peek.c
 *	  Showing what is due next, without taking it.
 */
#include "postgres.h"

#include "core/access.h"
#include "core/args.h"
#include "delivery/fill.h"
#include "delivery/lease.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

/* The next read would end this lease, and its events would come again. */
static void
show_expired(Fill *fill, const Batch *batch)
{
	LogFetcher fetcher = {0};

	for (int i = 0; i < batch->count && !fill->outgoing->full; i++)
	{
		const BatchItem *item = &batch->items[i];
		const EventRow *event = NULL;

		if (item->state == ITEM_OPEN && lane_of_hash(fill->lane->subscription, item->key_hash) == fill->lane->number)
			event = log_fetch(&fetcher, item->position);
		if (event != NULL)
			(void) outgoing_add(fill->outgoing, event, (BatchItem){.attempts = item->attempts + 1}, 0);
	}
	log_fetcher_end(&fetcher);
}

static void
peek_at_lane(Fill *fill)
{
	TimestampTz now = GetCurrentTimestamp();
	List *live = NIL;
	ListCell *cell;

	lane_require_own(fill->lane);
	foreach(cell, leases_of_lane(fill->lane))
	{
		Lease *lease = lfirst(cell);

		if (lease->until > now)
			live = lappend(live, lease);
		else
			show_expired(fill, &lease->batch);
	}
	fill->leases = live;
	fill_batch(fill);
}

PG_FUNCTION_INFO_V1(outbox_peek);
Datum
outbox_peek(PG_FUNCTION_ARGS)
{
	const text *name = arg_name(fcinfo, 0, "subscription");
	Outgoing outgoing = {.max_events = arg_positive(fcinfo, 1, "max_events"), .sorts = true};
	Snapshot snapshot = GetActiveSnapshot();
	const Subscription *subscription;
	ReturnSetInfo *result;
	int64 last;

	access_require(CAP_CONSUME, name);
	subscription = subscription_require(name, snapshot);
	result = compat_materialize(fcinfo);
	outgoing.messages = result->setResult;
	outgoing.message_type = result->setDesc;

	/* The cursors are thrown away, so it does not matter which missing positions may yet be filled. */
	last = position_last();
	for (int32 number = 0; number < subscription->nlanes && !outgoing.full; number++)
	{
		Fill fill = {.outgoing = &outgoing, .snapshot = snapshot, .extent = {last, last}};

		fill.lane = lane_read(subscription, number, snapshot);
		fill.deadline = DT_NOEND;
		fill.bound = UNBOUNDED;
		peek_at_lane(&fill);
	}
	outgoing_finish(&outgoing);
	return (Datum) 0;
}
