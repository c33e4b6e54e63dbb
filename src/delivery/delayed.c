/*
 * delayed.c
 *	  Events that a lane's cursor has passed before their deliver_at.
 */
#include "postgres.h"

#include "core/arrays.h"
#include "delivery/columns.h"
#include "delivery/delayed.h"
#include "delivery/packed.h"
#include "utils/timestamp.h"

enum
{
	DELAYED_SUBSCRIPTION,
	DELAYED_LANE,
	DELAYED_DUE_AT,
	DELAYED_POSITION,
	DELAYED_EVENTS
};

static TableDef delayed_table = {"delayed", "int4 int4 timestamptz int8 bytea", {"delayed_pkey"}};

/* Long enough to share the cost of a row, and short enough to write again each time that one event falls due. */
#define RUN_LENGTH 64

/* Added events are sorted and stored this many at a time. */
#define SORT_LENGTH (256 * RUN_LENGTH)

typedef struct Run
{
	pairingheap_node node; /* first, so that a node leads to its run */
	DelayedEvent *events;
	int count;
	int next;
} Run;

static inline int
compare_events(const DelayedEvent *a, const DelayedEvent *b)
{
	if (a->deliver_at != b->deliver_at)
		return a->deliver_at < b->deliver_at ? -1 : 1;
	return (a->position > b->position) - (a->position < b->position);
}

#define ST_SORT sort_events
#define ST_ELEMENT_TYPE DelayedEvent
#define ST_COMPARE(a, b) compare_events(a, b)
#define ST_SCOPE static
#define ST_DEFINE
#include "lib/sort_template.h"

static const DelayedEvent *
next_of(const pairingheap_node *node)
{
	const Run *run = (const Run *) node;

	return &run->events[run->next];
}

/* A pairing heap gives its greatest first. */
static int
compare_runs(const pairingheap_node *a, const pairingheap_node *b, void *arg)
{
	return compare_events(next_of(b), next_of(a));
}

static const DelayedEvent *
first_in_memory(const DelayedEvents *delayed)
{
	return delayed->runs == NULL ||
				   pairingheap_is_empty(delayed->runs)
			   ? NULL
			   : next_of(pairingheap_first(delayed->runs));
}

/* Could the row at the lane's mark be due, and come before all that is in memory? */
static bool
mark_comes_first(const DelayedEvents *delayed, TimestampTz now)
{
	DelayedEvent mark = {delayed->lane->next_delayed.at, delayed->lane->next_delayed.position};
	const DelayedEvent *first = first_in_memory(delayed);

	return mark.deliver_at <= now && (first == NULL || compare_events(&mark, first) <= 0);
}

/* Makes the lane's mark exact.  If that row comes first, it is moved into memory and the mark is put just after it. */
static void
load_next_run(DelayedEvents *delayed, TimestampTz now)
{
	Lane *lane = delayed->lane;
	TimestampTz was_due = lane->next_delayed.at;
	Store store;
	StoreScan scan;

	store_open(&store, &delayed_table, lane_is_dry_run(lane) ? AccessShareLock : RowExclusiveLock);
	if (lane_scan_due(lane, lane->next_delayed, &scan, &store, 0))
		lane->next_delayed = (DueMark){column_int8(&scan, DELAYED_DUE_AT, 0), column_int8(&scan, DELAYED_POSITION, 0)};
	else
		lane->next_delayed = (DueMark){DT_NOEND};
	lane->changed |= lane->next_delayed.at != was_due;
	if (mark_comes_first(delayed, now))
	{
		Run *run = palloc0(sizeof(Run));

		run->events = unpack_numbers(scan.values[DELAYED_EVENTS], PACKED_WIDTH(DelayedEvent), &run->count);
		if (delayed->runs == NULL)
			delayed->runs = pairingheap_allocate(compare_runs, NULL);
		pairingheap_add(delayed->runs, &run->node);
		if (!lane_is_dry_run(lane))
			store_delete(&store, &scan.tuple->t_self);
		lane->next_delayed.position++;
		lane->changed = true;
	}
	store_scan_end(&scan);
	store_close(&store);
}

const DelayedEvent *
delayed_peek(DelayedEvents *delayed, TimestampTz now)
{
	const DelayedEvent *first;

	while (mark_comes_first(delayed, now))
		load_next_run(delayed, now);
	first = first_in_memory(delayed);
	return first != NULL && first->deliver_at <= now ? first : NULL;
}

void
delayed_advance(DelayedEvents *delayed)
{
	Run *run = (Run *) pairingheap_remove_first(delayed->runs);

	if (++run->next < run->count)
		pairingheap_add(delayed->runs, &run->node);
	else
		pfree(run->events);
}

static void
store_added(DelayedEvents *delayed)
{
	Lane *lane = delayed->lane;
	Store store;

	if (delayed->nadded == 0)
		return;
	sort_events(delayed->added, delayed->nadded);
	due_mark_lower(&lane->next_delayed, delayed->added[0].deliver_at, delayed->added[0].position);
	for (int i = 0; i < delayed->nadded && !lane_is_dry_run(lane); i += RUN_LENGTH)
	{
		const DelayedEvent *first = &delayed->added[i];
		NewRow row = {0};

		row.values[DELAYED_SUBSCRIPTION] = Int32GetDatum(lane->subscription->id);
		row.values[DELAYED_LANE] = Int32GetDatum(lane->number);
		row.values[DELAYED_DUE_AT] = TimestampTzGetDatum(first->deliver_at);
		row.values[DELAYED_POSITION] = Int64GetDatum(first->position);
		row.values[DELAYED_EVENTS] = pack_numbers(first, Min(RUN_LENGTH, delayed->nadded - i),
												  PACKED_WIDTH(DelayedEvent));
		store_open(&store, &delayed_table, RowExclusiveLock);
		(void) store_insert(&store, row.values, row.nulls);
		store_close(&store);
		pfree(DatumGetPointer(row.values[DELAYED_EVENTS]));
	}
	delayed->nadded = 0;
	lane->changed = true;
}

void
delayed_add(DelayedEvents *delayed, DelayedEvent event)
{
	if (delayed->nadded == delayed->capacity)
		delayed->added = array_make_room(delayed->added, delayed->nadded, &delayed->capacity, sizeof(DelayedEvent));
	delayed->added[delayed->nadded++] = event;
	if (delayed->nadded == SORT_LENGTH)
		store_added(delayed);
}

void
delayed_flush(DelayedEvents *delayed)
{
	while (first_in_memory(delayed) != NULL)
	{
		const Run *run = (const Run *) pairingheap_remove_first(delayed->runs);

		for (int i = run->next; i < run->count; i++)
			delayed_add(delayed, run->events[i]);
	}
	store_added(delayed);
}

static void
begin_lane_scan(const Lane *lane, Store *store, StoreScan *scan, LOCKMODE lockmode)
{
	ScanKeyData keys[2];

	store_key_int4(&keys[0], 0, BTEqualStrategyNumber, lane->subscription->id);
	store_key_int4(&keys[1], 1, BTEqualStrategyNumber, lane->number);
	store_open(store, &delayed_table, lockmode);
	store_scan_begin(scan, store, 0, lane_is_dry_run(lane) ? lane->snapshot : NULL, keys, lengthof(keys));
}

void
delayed_walk(const Lane *lane, void (*visit)(const DelayedEvent *event, void *arg), void *arg)
{
	Store store;
	StoreScan scan;

	if (lane->next_delayed.at == DT_NOEND)
		return;
	begin_lane_scan(lane, &store, &scan, AccessShareLock);
	while (store_scan_next(&scan, ForwardScanDirection))
	{
		int count;
		DelayedEvent *events = unpack_numbers(scan.values[DELAYED_EVENTS], PACKED_WIDTH(DelayedEvent), &count);

		for (int i = 0; i < count; i++)
			visit(&events[i], arg);
		pfree(events);
	}
	store_scan_end(&scan);
	store_close(&store);
}

void
delayed_remove_if(Lane *lane, bool (*test)(int64 position, void *arg), void *arg)
{
	DelayedEvents survivors = {.lane = lane};
	Store store;
	StoreScan scan;

	if (lane->next_delayed.at == DT_NOEND)
		return;

	/* The scan's snapshot does not show the rows that are written again. */
	begin_lane_scan(lane, &store, &scan, RowExclusiveLock);
	lane->next_delayed = (DueMark){DT_NOEND};
	lane->changed = true;
	while (store_scan_next(&scan, ForwardScanDirection))
	{
		int count;
		int kept = 0;
		DelayedEvent *events = unpack_numbers(scan.values[DELAYED_EVENTS], PACKED_WIDTH(DelayedEvent), &count);

		for (int i = 0; i < count; i++)
		{
			if (!test(events[i].position, arg))
				events[kept++] = events[i];
		}
		if (kept == count)
			due_mark_lower(&lane->next_delayed, events[0].deliver_at, events[0].position);
		else
		{
			store_delete(&store, &scan.tuple->t_self);
			for (int i = 0; i < kept; i++)
				delayed_add(&survivors, events[i]);
		}
		pfree(events);
	}
	store_scan_end(&scan);
	store_close(&store);
	delayed_flush(&survivors);
}
