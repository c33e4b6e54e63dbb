/*
 * fill.c
 *	  Choosing the events of one batch from one lane.
 *
 * A batch is filled from these sources, in this order:
 *
 *	1. parked rows whose due_at has come, until retries have had their share
 *	2. the queues on the lane's list of heads
 *	3. the waiting list
 *	4. delayed events whose time has come
 *	5. the log
 *	6. the first source again, if there is still room
 *
 * A key's events stand in the same order: first its queue, then the waiting list, then the log.  An event from sources
 * 3 to 5 passes the key gate, which stores it behind the others if its key is busy or has a queue.  Once a source has
 * been cut short, no later one is read.  So no event overtakes an earlier one of its key.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "delivery/delayed.h"
#include "delivery/fill.h"
#include "delivery/former_lanes.h"
#include "delivery/key_gate.h"
#include "delivery/parked.h"
#include "utils/snapmgr.h"

/* While fresh events wait, this many are handed out for each retry. */
#define FRESH_FOR_EACH_RETRY 3

/* A read that has something to return looks no further than this many index entries. */
#define SCAN_BOUND 250000

#define ENTRIES_BETWEEN_CLOCKS 16384
#define EVENTS_BETWEEN_CLOCKS 256

typedef struct Filler
{
	Fill *fill;
	Lane *lane;
	Outgoing *outgoing;
	TimestampTz now;
	KeyGate gate;
	DelayedEvents delayed;
	LogFetcher fetcher;
	uint32 steps;
} Filler;

static inline bool
has_room(const Filler *filler)
{
	return !filler->outgoing->full && !filler->fill->stopped_early;
}

static void
look_at_clock(Filler *filler)
{
	filler->fill->stopped_early |= GetCurrentTimestamp() >= filler->fill->deadline;
}

/* Counts one event or row that was dealt with and not returned. */
static inline void
count_passed(Filler *filler)
{
	filler->fill->stopped_early |= ++filler->fill->passed >= filler->fill->bound;
	filler->lane->changed = true;
	if (++filler->steps % EVENTS_BETWEEN_CLOCKS == 0)
		look_at_clock(filler);
}

/* A lease must not show this transaction's own amendment either, since that may yet be rolled back. */
static inline bool
is_changing(const Filler *filler, const EventRow *event)
{
	bool was_amended = (event->tuple->t_data->t_infomask & HEAP_UPDATED) != 0;

	if (!event_is_changing(event) && !(was_amended && filler->fill->committed_only && event_is_own(event->tuple)))
		return false;
	filler->fill->met_changing++;
	return true;
}

/* Another worker may have stored the event after this statement began, and a consumer must see what came with it. */
static bool
may_return(const Filler *filler, const EventRow *event)
{
	TransactionId publisher = HeapTupleHeaderGetXmin(event->tuple->t_data);

	if (is_changing(filler, event))
		return false;
	if (event_is_own(event->tuple))
		return !filler->fill->committed_only;
	return filler->fill->for_lease || !TransactionIdIsNormal(publisher) ||
		   !XidInMVCCSnapshot(publisher, filler->fill->snapshot);
}

/* Returns how many of the row's events, from its first, are taken or no longer exist. */
static int
take_from_row(Filler *filler, const Parked *row)
{
	BatchItem item = {.attempts = row->attempts};
	int taken = 0;

	if (row->failure.first_failed_at != 0 && filler->fill->for_lease)
		item.has_parked_row = true;
	else if (row->failure.first_failed_at != 0)
		item.failure = memcpy(palloc(sizeof(Failure)), &row->failure, sizeof(Failure));

	for (; taken < row->count && row->not_before <= filler->now && has_room(filler); taken++)
	{
		const EventRow *event = log_fetch(&filler->fetcher, row->positions[taken]);

		if (event == NULL)
			count_passed(filler);
		else if (!may_return(filler, event) || !outgoing_add(filler->outgoing, event, item, row->batch_limit))
			break;
	}
	return taken;
}

/* Takes as much as it can of the queue that has this head.  False, with nothing changed, if that is nothing. */
static bool
take_queue(Filler *filler, Parked row)
{
	Lane *lane = filler->lane;

	for (bool is_first = true;; is_first = false)
	{
		int before = filler->outgoing->batch.count;
		int taken = take_from_row(filler, &row);
		Parked next;

		if (taken == 0 && is_first)
			return false;
		if (filler->outgoing->batch.count > before && filler->outgoing->batch.items[before].has_parked_row)
			parked_keep_while_leased(lane, &row);
		else if (taken > 0)
			parked_delete(lane, &row);

		if (taken < row.count)
		{
			row.positions += taken;
			row.count -= taken;
			row.place += taken;
			parked_make_head(lane, &row);
			return true;
		}
		if (!parked_next_in_queue(lane, &row, &next))
			break;
		row = next;
	}
	if (row.held_key != NULL)
		key_gate_queue_taken(&filler->gate, row.held_key, row.key_hash);
	return true;
}

/* A row outside any queue may have a key, if it was redriven.  Unless that is free, it joins the key's queue. */
static bool
join_queue_if_key_is_out(Filler *filler, Parked *row)
{
	const EventRow *event = log_fetch(&filler->fetcher, row->positions[0]);
	const text *key = event == NULL ? NULL : event_key(event);

	if (key == NULL ||
		(!key_gate_is_busy(&filler->gate, row->key_hash) && !parked_holds_key(filler->lane, key, row->key_hash)))
		return false;
	parked_delete(filler->lane, row);
	parked_append(filler->lane, row, key);
	return true;
}

/* Sources 1 and 6.  Returns how many events it took as retries, which is soon after "share" if more are due. */
static int64
take_due(Filler *filler, int64 share)
{
	Lane *lane = filler->lane;
	int64 retries = 0;
	Parked row;

	while (lane->next_parked.at <= filler->now && parked_first_due(lane, &row) && row.not_before <= filler->now &&
		   has_room(filler))
	{
		DueMark after = {row.not_before, row.positions[0] + 1};
		int before = filler->outgoing->batch.count;

		if (row.held_key != NULL && key_gate_is_busy(&filler->gate, row.key_hash))
			parked_list_head(lane, &row);
		else if (row.held_key != NULL || !join_queue_if_key_is_out(filler, &row))
		{
			int64 met_changing = filler->fill->met_changing;

			if (parked_comes_again(&row) && retries >= share)
				break;
			if (!take_queue(filler, row))
			{
				if (filler->fill->met_changing == met_changing)
					break;

				/* It goes behind the rows that are due, so that they do not wait for that transaction too. */
				parked_time_head(lane, &row);
			}
			if (parked_comes_again(&row))
				retries += filler->outgoing->batch.count - before;
		}
		if (filler->outgoing->batch.count == before)
			count_passed(filler);
		if (lane_is_dry_run(lane))
			lane->next_parked = after;
	}
	return retries;
}

/* Source 2.  A queue that is not emptied goes to the end of the list, so that all have their turn. */
static void
take_heads(Filler *filler)
{
	Lane *lane = filler->lane;
	EventRefs heads = lane->heads;
	EventRefs kept = {0};

	lane->heads = (EventRefs){0};
	for (int i = 0; i < heads.count; i++)
	{
		EventRef head = heads.items[i];
		bool is_free = !key_gate_is_busy(&filler->gate, (uint32) head.key_hash);
		Parked row;

		if (!is_free || (!has_room(filler) && kept.count < MAX_LISTED_HEADS))
			event_refs_append(&kept, head.position, (uint32) head.key_hash);
		else if (!parked_get(lane->subscription->id, head.position, lane->snapshot, &row))
			continue;
		else if (!has_room(filler))
			parked_time_head(lane, &row);
		else if (!take_queue(filler, row))
			parked_make_head(lane, &row);
	}
	for (int i = 0; i < lane->heads.count; i++)
		event_refs_append(&kept, lane->heads.items[i].position, (uint32) lane->heads.items[i].key_hash);
	lane->heads = kept;
}

/* Takes or stores an event that an earlier read has passed.  False if the batch turns out to be full. */
static bool
offer_again(Filler *filler, int64 position)
{
	const EventRow *event = log_fetch(&filler->fetcher, position);

	if (event != NULL && !may_return(filler, event))
		key_gate_close(&filler->gate, event_key_hash(event));
	if (event != NULL && !key_gate_stops(&filler->gate, event))
		return outgoing_add(filler->outgoing, event, (BatchItem){0}, 0);
	count_passed(filler);
	return true;
}

/* Source 3. */
static void
take_waiting(Filler *filler)
{
	Lane *lane = filler->lane;
	EventRefs waiting = lane->waiting;
	int i = 0;

	lane->waiting = (EventRefs){0};
	for (; i < waiting.count && has_room(filler); i++)
	{
		if (key_gate_is_busy(&filler->gate, (uint32) waiting.items[i].key_hash))
			key_gate_defer(&filler->gate, waiting.items[i], NULL);
		else if (!offer_again(filler, waiting.items[i].position))
			break;
	}
	for (; i < waiting.count; i++)
		event_refs_append(&lane->waiting, waiting.items[i].position, (uint32) waiting.items[i].key_hash);
}

/* Source 4. */
static void
take_delayed(Filler *filler)
{
	const DelayedEvent *due;

	while (has_room(filler) && (due = delayed_peek(&filler->delayed, filler->now)) != NULL &&
		   offer_again(filler, due->position))
		delayed_advance(&filler->delayed);
}

/* Takes or stores the log's next event.  False if the batch turns out to be full. */
static inline bool
offer_fresh(Filler *filler, const EventRow *event)
{
	if (lane_had_read(filler->lane, event))
		return true;
	if (event_deliver_at(event) <= filler->now && is_changing(filler, event))
		key_gate_close(&filler->gate, event_key_hash(event));
	if (event_deliver_at(event) > filler->now)
		delayed_add(&filler->delayed, (DelayedEvent){event_deliver_at(event), event_position(event)});
	else if (!key_gate_stops(&filler->gate, event))
		return outgoing_add(filler->outgoing, event, (BatchItem){0}, 0);
	count_passed(filler);
	return true;
}

/* Source 5. */
static void
take_from_log(Filler *filler)
{
	Fill *fill = filler->fill;
	Lane *lane = filler->lane;
	ReadOptions options = {fill->snapshot, fill->extent, subscription_filter(lane->subscription, lane->number)};
	int64 pause_at = Min(fill->bound, ENTRIES_BETWEEN_CLOCKS);
	LogReader *reader;

	if (!has_room(filler) || cursor_is_past(&lane->cursor, fill->extent.last))
		return;
	options.committed_only = fill->committed_only;
	reader = reader_begin(&lane->cursor, &options);
	while (has_room(filler))
	{
		const EventRow *event = reader_peek(reader, pause_at);

		if (event != NULL)
		{
			if (offer_fresh(filler, event))
				reader_advance(reader);
		}
		else if (reader_examined(reader) < pause_at)
			break;
		else
		{
			fill->stopped_early = pause_at >= fill->bound ||
								  (filler->outgoing->batch.count > 0 && pause_at >= SCAN_BOUND);
			look_at_clock(filler);
			pause_at = Min(fill->bound, reader_examined(reader) + ENTRIES_BETWEEN_CLOCKS);
		}
	}
	fill->examined = reader_examined(reader);
	lane->cursor = reader_end(reader);
}

/* Sources 3 to 5, unless the batch is one of events from an expired lease. */
static void
take_fresh(Filler *filler)
{
	if (filler->outgoing->batch_limit > 0 || !has_room(filler))
		return;
	take_waiting(filler);
	take_delayed(filler);
	take_from_log(filler);
	delayed_flush(&filler->delayed);
	key_gate_flush(&filler->gate);
}

void
fill_batch(Fill *fill)
{
	Lane *lane = fill->lane;
	Outgoing *outgoing = fill->outgoing;
	Filler filler = {fill, lane, outgoing, GetCurrentTimestamp(), key_gate_begin(lane, fill->leases), {.lane = lane}};
	int64 share = (outgoing->max_events - lane->retry_debt + FRESH_FOR_EACH_RETRY) / (FRESH_FOR_EACH_RETRY + 1);
	int64 retries;

	outgoing->sorts |= lane->heads.count > 0 || lane->waiting.count > 0 || lane->next_parked.at <= filler.now ||
					   lane->next_delayed.at <= filler.now;
	retries = take_due(&filler, share);
	take_heads(&filler);
	take_fresh(&filler);

	/* A batch from an expired lease has no room for fresh events, however small it is. */
	if (outgoing->batch_limit > 0)
		lane->retry_debt += (int64) FRESH_FOR_EACH_RETRY * outgoing->max_events;
	else if (!has_room(&filler))
		lane->retry_debt = Max(0, lane->retry_debt + (FRESH_FOR_EACH_RETRY + 1) * retries - outgoing->batch.count);
	else
	{
		/* The clock is read again, so that the events which this read has put in queues are due too. */
		filler.now = GetCurrentTimestamp();
		lane->retry_debt = 0;
		if (outgoing->sorts)
			(void) take_due(&filler, PG_INT64_MAX);
	}
	log_fetcher_end(&filler.fetcher);
}
