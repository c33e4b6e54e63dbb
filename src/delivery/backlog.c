/*
 * backlog.c
 *	  Counting what subscriptions are owed, for the views.
 *
 * The view calls outbox._backlog() for each subscription.  The first call counts for its subscription alone, since a
 * query often wants only one.  The second counts for all of them in one pass over the log, for the later calls.
 */
#include "postgres.h"

#include "core/access.h"
#include "core/names.h"
#include "delivery/former_lanes.h"
#include "delivery/passed.h"
#include "delivery/subscribers.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

typedef struct Tally
{
	int64 due;
	int64 delayed;
	TimestampTz due_since;
} Tally;

#define EMPTY_TALLY ((Tally){0, 0, DT_NOEND})

typedef struct Backlog
{
	int32 subscription;
	Tally tally;
	int64 leased;
	int64 held;
	int64 retrying;
	int64 dead;
	TimestampTz last_active;
} Backlog;

/*
 * Once the pass is beyond all of a subscriber's cursors, every further event of the topic is unread for it.  Those
 * events are tallied once for all such subscribers, which are the first "sharing" of the topic's list.
 */
typedef struct TopicCount
{
	int sharing;
	Tally shared;
	int64 slowest; /* the lowest high water among the others */
} TopicCount;

typedef struct Count
{
	Subscribers *subscribers;
	Backlog *backlogs; /* in the same order */
	Backlog *current;
	TimestampTz now;
	List *topics;
	LogFetcher fetcher;
} Count;

/* What one query has counted. */
typedef struct Counted
{
	int calls;
	Backlog *backlogs; /* in order of id */
	int count;
} Counted;

static inline void
tally_event(Tally *tally, const EventRow *event, TimestampTz now)
{
	if (event_deliver_at(event) > now)
		tally->delayed++;
	else
	{
		tally->due++;
		tally->due_since = Min(tally->due_since, Max(event_stored_at(event), event_deliver_at(event)));
	}
}

static void
share_out(Count *count, const TopicSubscribers *topic)
{
	TopicCount *state = topic->state;

	for (int i = 0; i < state->sharing; i++)
	{
		Tally *tally = &count->backlogs[((const Subscriber *) list_nth(topic->subscribers, i))->index].tally;

		tally->due += state->shared.due;
		tally->delayed += state->shared.delayed;
		tally->due_since = Min(tally->due_since, state->shared.due_since);
	}
	state->shared = EMPTY_TALLY;
}

static int64
slowest_high_water(const Subscriber *subscriber)
{
	int64 slowest = PG_INT64_MAX;

	for (int32 number = 0; number < subscriber->lanes.subscription->nlanes; number++)
		slowest = Min(slowest, subscriber->lanes.lanes[number]->cursor.high_water);
	return slowest;
}

/* Lets those subscribers share the topic's tally whose cursors are all below that position. */
static void
widen_sharing(Count *count, TopicSubscribers *topic, int64 position)
{
	TopicCount *state = topic->state;
	int total = list_length(topic->subscribers);

	share_out(count, topic);
	while (state->sharing < total &&
		   ((const Subscriber *) list_nth(topic->subscribers, state->sharing))->unread_above < position)
		state->sharing++;
	state->slowest = PG_INT64_MAX;
	for (int i = state->sharing; i < total; i++)
	{
		int64 high_water = slowest_high_water(list_nth(topic->subscribers, i));

		state->slowest = Min(state->slowest, high_water);
	}
}

static void
count_event(Count *count, const EventRow *event)
{
	TopicSubscribers *topic = subscribers_of(count->subscribers, event);
	int total = list_length(topic->subscribers);
	int64 position = event_position(event);
	TopicCount *state = topic->state;

	if (state == NULL)
	{
		state = topic->state = palloc0(sizeof(TopicCount));
		count->topics = lappend(count->topics, topic);
		widen_sharing(count, topic, position);
	}
	else if (state->sharing < total &&
			 ((const Subscriber *) list_nth(topic->subscribers, state->sharing))->unread_above < position)
		widen_sharing(count, topic, position);

	tally_event(&state->shared, event, count->now);
	for (int i = state->sharing; position > state->slowest && i < total; i++)
	{
		const Subscriber *subscriber = list_nth(topic->subscribers, i);
		const Lane *lane = subscriber_lane(subscriber, event);

		if (position > lane->cursor.high_water && !lane_had_read(lane, event))
			tally_event(&count->backlogs[subscriber->index].tally, event, count->now);
	}
}

/* The cursors are thrown away, so it does not matter which missing positions may yet be filled. */
static LogReader *
begin_pass(const Cursor *cursor, LogFilter filter, int64 last)
{
	return reader_begin(cursor, &(ReadOptions){GetActiveSnapshot(), {last, last}, filter});
}

/* One pass counts what lies above the lanes' high waters. */
static void
count_unread(Count *count)
{
	const Subscribers *subscribers = count->subscribers;
	Cursor slowest = {.high_water = PG_INT64_MAX};
	LogFilter filter = {0};
	LogReader *reader;
	const EventRow *event;
	ListCell *cell;

	for (int i = 0; i < subscribers->count; i++)
	{
		int64 high_water = slowest_high_water(&subscribers->all[i]);

		slowest.high_water = Min(slowest.high_water, high_water);
	}
	if (subscribers->count == 1)
		filter = subscription_filter(subscribers->all[0].lanes.subscription, EVERY_LANE);
	reader = begin_pass(&slowest, filter, position_last());
	for (; (event = reader_peek(reader, UNBOUNDED)) != NULL; reader_advance(reader))
		count_event(count, event);
	(void) reader_end(reader);
	foreach(cell, count->topics)
		share_out(count, lfirst(cell));
}

static void
count_pending(Count *count, const Lane *lane)
{
	LogReader *reader = begin_pass(&lane->cursor, subscription_filter(lane->subscription, lane->number),
								   lane->cursor.high_water);
	const EventRow *event;

	for (; (event = reader_peek(reader, UNBOUNDED)) != NULL; reader_advance(reader))
	{
		if (!lane_had_read(lane, event))
			tally_event(&count->current->tally, event, count->now);
	}
	(void) reader_end(reader);
}

static void
count_passed(const PassedEvent *passed, void *arg)
{
	Count *count = arg;
	Backlog *backlog = count->current;
	const EventRow *event;

	if (passed->place == PASSED_ANSWERED)
		return;

	/* A withdrawn event's position stays in its run until its time. */
	if (passed->place == PASSED_DELAYED && log_fetch(&count->fetcher, passed->position) == NULL)
		return;
	backlog->leased += passed->place == PASSED_LEASED;
	backlog->held += passed->is_held;
	backlog->dead += passed->not_before == DT_NOEND;
	backlog->retrying += passed->has_failed && passed->not_before != DT_NOEND;
	if (passed->not_before > count->now)
		backlog->tally.delayed += !passed->has_failed;
	else if (passed->place == PASSED_DELAYED || passed->follows_in_run)
	{
		backlog->tally.due++;
		if (passed->place == PASSED_DELAYED)
			backlog->tally.due_since = Min(backlog->tally.due_since, passed->not_before);
	}
	else if ((event = log_fetch(&count->fetcher, passed->position)) != NULL)
		tally_event(&backlog->tally, event, count->now);
}

/* Fills one backlog for each subscription, in their order. */
static void
count_backlogs(const List *subscriptions, Backlog *backlogs)
{
	MemoryContext scratch = AllocSetContextCreate(CurrentMemoryContext, "outbox backlog", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	Count count = {subscribers_load(subscriptions, GetActiveSnapshot()), backlogs, .now = GetCurrentTimestamp()};

	for (int i = 0; i < count.subscribers->count; i++)
	{
		const LaneSet *lanes = &count.subscribers->all[i].lanes;

		count.current = &backlogs[i];
		*count.current = (Backlog){lanes->subscription->id, EMPTY_TALLY, .last_active = DT_NOBEGIN};
		for (int32 number = 0; number < lanes->subscription->nlanes; number++)
		{
			const Lane *lane = lanes->lanes[number];

			count.current->last_active = Max(count.current->last_active, lane->last_active);
			if (lane->cursor.pending.count > 0)
				count_pending(&count, lane);
		}
		passed_walk(lanes, count_passed, &count);
	}
	log_fetcher_end(&count.fetcher);
	count_unread(&count);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
}

/* The extension's own are left out: one that is never read would make the pass start at the beginning of the log. */
static void
count_for_all(Counted *counted, MemoryContext memory)
{
	List *subscriptions = subscription_list(GetActiveSnapshot());
	ListCell *cell;

	foreach(cell, subscriptions)
	{
		if (((const Subscription *) lfirst(cell))->is_internal)
			subscriptions = foreach_delete_current(subscriptions, cell);
	}
	counted->backlogs = MemoryContextAlloc(memory, sizeof(Backlog) * list_length(subscriptions));
	if (subscriptions != NIL)
		count_backlogs(subscriptions, counted->backlogs);
	counted->count = list_length(subscriptions);
}

static int
compare_with_id(const void *id, const void *backlog)
{
	int32 other = ((const Backlog *) backlog)->subscription;

	return (*(const int32 *) id > other) - (*(const int32 *) id < other);
}

static Backlog
backlog_of(FmgrInfo *call, int32 id)
{
	Backlog backlog = {id, EMPTY_TALLY, .last_active = DT_NOBEGIN};
	const Backlog *known = NULL;
	Subscription *subscription;
	Counted *counted;

	if (call->fn_extra == NULL)
		call->fn_extra = MemoryContextAllocZero(call->fn_mcxt, sizeof(Counted));
	counted = call->fn_extra;
	if (++counted->calls == 2)
		count_for_all(counted, call->fn_mcxt);
	if (counted->count > 0)
		known = bsearch(&id, counted->backlogs, counted->count, sizeof(Backlog), compare_with_id);
	if (known != NULL)
		return *known;
	subscription = subscription_by_id(id, GetActiveSnapshot());
	if (subscription != NULL)
		count_backlogs(list_make1(subscription), &backlog);
	return backlog;
}

static Datum
backlog_row(FunctionCallInfo fcinfo, Backlog backlog)
{
	Datum values[] = {
		Int64GetDatum(backlog.tally.due), Int64GetDatum(backlog.leased), Int64GetDatum(backlog.held),
		Int64GetDatum(backlog.tally.delayed), Int64GetDatum(backlog.retrying), Int64GetDatum(backlog.dead),
		TimestampTzGetDatum(backlog.tally.due_since),
		TimestampTzGetDatum(backlog.last_active)};
	bool nulls[lengthof(values)] = {0};
	TupleDesc result_type;

	nulls[lengthof(values) - 2] = backlog.tally.due_since == DT_NOEND;
	nulls[lengthof(values) - 1] = backlog.last_active == DT_NOBEGIN;
	if (get_call_result_type(fcinfo, NULL, &result_type) != TYPEFUNC_COMPOSITE)
		elog(ERROR, "return type must be a row type");
	return HeapTupleGetDatum(heap_form_tuple(result_type, values, nulls));
}

PG_FUNCTION_INFO_V1(outbox_backlog);
Datum
outbox_backlog(PG_FUNCTION_ARGS)
{
	access_require(CAP_MONITOR, NULL);
	return backlog_row(fcinfo, backlog_of(fcinfo->flinfo, PG_GETARG_INT32(0)));
}

PG_FUNCTION_INFO_V1(outbox_matches);
Datum
outbox_matches(PG_FUNCTION_ARGS)
{
	access_require(CAP_MONITOR, NULL);
	PG_RETURN_BOOL(name_matches(PG_GETARG_TEXT_PP(0), PG_GETARG_TEXT_PP(1)));
}
