/*
 * consumed.c
 *	  The batches that this transaction has consumed.
 */
#include "postgres.h"

#include "access/xact.h"
#include "core/arrays.h"
#include "core/ids.h"
#include "delivery/consumed.h"
#include "fmgr.h"
#include "nodes/pg_list.h"
#include "utils/memutils.h"

typedef struct ConsumedLane
{
	Batch batch; /* first, so that a Batch leads to its lane */
	int32 subscription;
	int32 number;
	int void_below;
} ConsumedLane;

typedef enum ChangeKind
{
	CHANGE_ADDED,	/* value: how many deliveries there were */
	CHANGE_SETTLED, /* value: the item */
	CHANGE_VOIDED	/* value: the former void_below */
} ChangeKind;

/* What a subtransaction's rollback must undo. */
typedef struct Change
{
	int level;
	ChangeKind kind;
	ConsumedLane *lane;
	int value;
} Change;

/* All in TopTransactionContext. */
static struct
{
	List *lanes;
	Consumed *deliveries;
	int ndeliveries;
	int delivery_capacity;
	Change *changes;
	int nchanges;
	int change_capacity;
} state;

static void
note_change(ChangeKind kind, ConsumedLane *lane, int value)
{
	MemoryContext caller;

	if (!IsSubTransaction())
		return;
	caller = MemoryContextSwitchTo(TopTransactionContext);
	state.changes = array_make_room(state.changes, state.nchanges, &state.change_capacity, sizeof(Change));
	state.changes[state.nchanges++] = (Change){GetCurrentTransactionNestLevel(), kind, lane, value};
	MemoryContextSwitchTo(caller);
}

static void
note_settled(Batch *batch, int item)
{
	note_change(CHANGE_SETTLED, (ConsumedLane *) batch, item);
}

static void
undo(const Change *change)
{
	switch (change->kind)
	{
		case CHANGE_ADDED:
			state.ndeliveries = change->value;
			batch_truncate(&change->lane->batch, state.deliveries[change->value].first);
			break;
		case CHANGE_SETTLED:
			change->lane->batch.items[change->value].state = ITEM_OPEN;
			break;
		case CHANGE_VOIDED:
			change->lane->void_below = change->value;
			break;
	}
}

static void
subtransaction_ends(SubXactEvent event, SubTransactionId id, SubTransactionId parent_id, void *arg)
{
	int level = GetCurrentTransactionNestLevel();

	if (event == SUBXACT_EVENT_ABORT_SUB)
	{
		while (state.nchanges > 0 && state.changes[state.nchanges - 1].level >= level)
			undo(&state.changes[--state.nchanges]);
	}
	else if (event == SUBXACT_EVENT_COMMIT_SUB)
	{
		for (int i = state.nchanges - 1; i >= 0 && state.changes[i].level >= level; i--)
			state.changes[i].level = level - 1;
	}
}

static void
transaction_ends(XactEvent event, void *arg)
{
	if (event == XACT_EVENT_COMMIT || event == XACT_EVENT_ABORT || event == XACT_EVENT_PREPARE)
		memset(&state, 0, sizeof(state));
}

static ConsumedLane *
find_lane(int32 subscription, int32 number)
{
	ListCell *cell;

	foreach(cell, state.lanes)
	{
		ConsumedLane *lane = lfirst(cell);

		if (lane->subscription == subscription && lane->number == number)
			return lane;
	}
	return NULL;
}

static ConsumedLane *
add_lane(int32 subscription, int32 number, int nitems)
{
	static bool listening = false;
	ConsumedLane *lane = palloc(sizeof(ConsumedLane));

	if (!listening)
	{
		RegisterXactCallback(transaction_ends, NULL);
		RegisterSubXactCallback(subtransaction_ends, NULL);
		listening = true;
	}
	*lane = (ConsumedLane){.subscription = subscription, .number = number};
	lane->batch = (Batch){.items = palloc(sizeof(BatchItem) * nitems), .capacity = nitems, .on_settle = note_settled};
	state.lanes = lappend(state.lanes, lane);
	return lane;
}

static const Failure *
copy_failure(const Failure *failure)
{
	Failure *copy = palloc(sizeof(Failure));

	*copy = *failure;
	if (failure->error != NULL)
		copy->error = DatumGetTextPCopy(PointerGetDatum(failure->error));
	return copy;
}

void
consumed_add(int32 subscription, int32 number, const pg_uuid_t *delivery_id, const Batch *batch)
{
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);
	ConsumedLane *lane = find_lane(subscription, number);
	int first;

	if (lane == NULL)
		lane = add_lane(subscription, number, batch->count);
	first = lane->batch.count;
	state.deliveries = array_make_room(state.deliveries, state.ndeliveries, &state.delivery_capacity, sizeof(Consumed));
	state.deliveries[state.ndeliveries] = (Consumed){*delivery_id, &lane->batch, first, first + batch->count};
	note_change(CHANGE_ADDED, lane, state.ndeliveries);
	state.ndeliveries++;
	for (int i = 0; i < batch->count; i++)
	{
		BatchItem item = batch->items[i];

		if (item.failure != NULL)
			item.failure = copy_failure(item.failure);
		batch_append(&lane->batch, item);
	}
	MemoryContextSwitchTo(caller);
}

bool
consumed_find(const pg_uuid_t *delivery_id, Consumed *consumed)
{
	for (int i = state.ndeliveries - 1; i >= 0; i--)
	{
		if (uuid_equal(&state.deliveries[i].delivery_id, delivery_id))
		{
			*consumed = state.deliveries[i];
			return true;
		}
	}
	return false;
}

void
consumed_void(int32 subscription, int32 number)
{
	ConsumedLane *lane = find_lane(subscription, number);

	if (lane == NULL)
		return;
	note_change(CHANGE_VOIDED, lane, lane->void_below);
	lane->void_below = lane->batch.count;
}

bool
consumed_is_void(const Consumed *consumed)
{
	return consumed->first < ((const ConsumedLane *) consumed->batch)->void_below;
}
