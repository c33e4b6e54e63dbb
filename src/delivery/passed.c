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
	event.is_held = row->not_before != DEAD && (!is_head(walk->lane, row) || key_gate_is_busy(&walk->gate, row->key_hash));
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
			visit(&(PassedEvent){item->position, item->state == ITEM_OPEN ? PASSED_LEASED : PASSED_ANSWERED, DT_NOBEGIN}, arg);
	}
	for (int32 number = 0; number < lanes->subscription->nlanes; number++)
	{
		const Lane *lane = walk.lane = lanes->lanes[number];

		for (int i = 0; i < lane->waiting.count; i++)
		{
			EventRef ref = lane->waiting.items[i];

			visit(&(PassedEvent){ref.position, PASSED_WAITING, DT_NOBEGIN, key_gate_is_busy(&walk.gate, (uint32) ref.key_hash)}, arg);
		}
		parked_walk(lane, visit_parked, &walk);
		delayed_walk(lane, visit_delayed, &walk);
	}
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
	parked_remove_if(lane, test, arg);
	delayed_remove_if(lane, test, arg);
}
