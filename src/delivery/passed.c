/*
 * passed.c
 *	  The events that a subscription's cursors have passed and that it is still owed, wherever they are kept.
 */
#include "postgres.h"

#include "delivery/delayed.h"
#include "delivery/key_gate.h"
#include "delivery/lease.h"
#include "delivery/parked.h"
#include "delivery/passed.h"
#include "utils/snapmgr.h"

typedef struct Walk
{
	PassedVisitor visit;
	void *arg;
	const Lane *lane;
	KeyGate gate;
} Walk;

static bool
is_head(const Lane *lane, const Parked *row)
{
	for (int i = 0; !row->has_due_at && i < lane->heads.count; i++)
	{
		if (lane->heads.items[i].position == row->positions[0])
			return true;
	}
	return row->has_due_at;
}

static void
visit_parked(const Parked *row, void *arg)
{
	Walk *walk = arg;
	PassedEvent event = {.place = PASSED_PARKED, .not_before = row->not_before, .has_failed = parked_is_retry(row)};

	if (parked_is_leased(row))
		return;
	event.is_held = row->not_before != DEAD &&
					(!is_head(walk->lane, row) || key_gate_is_busy(&walk->gate, row->key_hash));
	for (int i = 0; i < row->count; i++)
	{
		event.position = row->positions[i];
		walk->visit(&event, walk->arg);
		event.is_held = event.follows_in_run = true;
	}
}

static void
visit_delayed(const DelayedEvent *delayed, void *arg)
{
	Walk *walk = arg;

	walk->visit(&(PassedEvent){delayed->position, PASSED_DELAYED, delayed->deliver_at}, walk->arg);
}

void
passed_walk(const LaneSet *lanes, PassedVisitor visit, void *arg)
{
	List *leases = leases_of_lanes(lanes->lanes, lanes->subscription->nlanes);
	Walk walk = {visit, arg, .gate = key_gate_begin(NULL, leases)};
	ListCell *cell;

	foreach(cell, leases)
	{
		const Lease *lease = lfirst(cell);
		int count = lease_is_open(lease) ? lease->batch.count : 0;

		for (const BatchItem *item = lease->batch.items; item < lease->batch.items + count; item++)
		{
			PassedPlace place = item->state == ITEM_OPEN ? PASSED_LEASED : PASSED_ANSWERED;

			visit(&(PassedEvent){item->position, place, DT_NOBEGIN}, arg);
		}
	}
	for (int32 number = 0; number < lanes->subscription->nlanes; number++)
	{
		const Lane *lane = walk.lane = lanes->lanes[number];

		if (lane == NULL)
			continue;
		for (int i = 0; i < lane->waiting.count; i++)
		{
			EventRef ref = lane->waiting.items[i];

			visit(&(PassedEvent){ref.position, PASSED_WAITING, DT_NOBEGIN,
								 key_gate_is_busy(&walk.gate, (uint32) ref.key_hash)},
				  arg);
		}
		parked_walk(lane, visit_parked, &walk);
		delayed_walk(lane, visit_delayed, &walk);
	}
}

typedef struct Removal
{
	bool (*test)(int64 position, void *arg);
	void *arg;
	EventRefs rows;
} Removal;

static void
note_row_to_change(const Parked *row, void *arg)
{
	Removal *removal = arg;

	for (int i = 0; i < row->count; i++)
	{
		if (removal->test(row->positions[i], removal->arg))
		{
			event_refs_append(&removal->rows, row->positions[0], row->key_hash);
			return;
		}
	}
}

static int
compare_descending(const void *a, const void *b)
{
	int64 left = ((const EventRef *) a)->position;
	int64 right = ((const EventRef *) b)->position;

	return (left < right) - (left > right);
}

static void
remove_from_row(Lane *lane, Parked *row, const Removal *removal)
{
	Parked rest = *row;

	rest.positions = palloc(sizeof(int64) * row->count);
	rest.count = 0;
	for (int i = 0; i < row->count; i++)
	{
		if (!removal->test(row->positions[i], removal->arg))
			rest.positions[rest.count++] = row->positions[i];
	}
	if (rest.count == 0)
		parked_remove(lane, row);
	else
		parked_revise(lane, &rest, row);
}

static void
remove_parked_if(Lane *lane, bool (*test)(int64 position, void *arg), void *arg)
{
	Removal removal = {test, arg};
	Parked row;

	parked_walk(lane, note_row_to_change, &removal);

	/* Last first, so that a queue does not get a new head for each row. */
	if (removal.rows.count > 1)
		qsort(removal.rows.items, removal.rows.count, sizeof(EventRef), compare_descending);
	for (int i = 0; i < removal.rows.count; i++)
	{
		if (parked_get(lane->subscription->id, removal.rows.items[i].position, SnapshotSelf, &row))
			remove_from_row(lane, &row, &removal);
	}
	(void) parked_first_due(lane, &row);
}

void
passed_remove_if(Lane *lane, bool (*test)(int64 position, void *arg), void *arg)
{
	int kept = 0;

	for (int i = 0; i < lane->waiting.count; i++)
	{
		if (!test(lane->waiting.items[i].position, arg))
			lane->waiting.items[kept++] = lane->waiting.items[i];
	}
	lane->changed |= kept < lane->waiting.count;
	lane->waiting.count = kept;
	remove_parked_if(lane, test, arg);
	delayed_remove_if(lane, test, arg);
}
