/*
 * key_gate.c
 *	  Deciding whether an event's key is free, and storing the event if it is not.
 */
#include "postgres.h"

#include "core/arrays.h"
#include "core/names.h"
#include "core/testing.h"
#include "delivery/key_gate.h"
#include "delivery/lease.h"
#include "delivery/parked.h"
#include "utils/memutils.h"

/* The waiting list is written with every batch, so one key, and all together, may have only this many entries. */
#define MAX_WAITING_OF_KEY 16
#define MAX_WAITING 2048

/* This bounds the memory of a read, and the writing that it leaves to its end. */
#define MAX_KNOWN_QUEUES 2048

typedef struct BusyKey
{
	uint32 key_hash;
	uint16 waiting;	 /* its entries on the waiting list */
	bool overflowed; /* its events go straight to their queue */
	char status;	 /* simplehash's */
} BusyKey;

#define SH_PREFIX busy
#define SH_ELEMENT_TYPE BusyKey
#define SH_KEY_TYPE uint32
#define SH_KEY key_hash
#define SH_HASH_KEY(table, key) ((key) ^ (key) >> 16)
#define SH_EQUAL(table, a, b) ((a) == (b))
#define SH_SCOPE static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

typedef struct QueueKey
{
	const text *key;
	uint32 key_hash;
} QueueKey;

typedef struct KnownQueue
{
	QueueKey id;
	bool exists;
	int64 *added; /* positions that are yet to be written */
	int nadded;
	int capacity;
} KnownQueue;

void
key_gate_close(KeyGate *gate, uint32 key_hash)
{
	BusyKey *busy;
	bool known;

	if (gate->busy == NULL)
		gate->busy = busy_create(CurrentMemoryContext, 16, NULL);
	busy = busy_insert(gate->busy, key_hash, &known);
	if (!known)
	{
		busy->waiting = 0;
		busy->overflowed = false;
	}
}

KeyGate
key_gate_begin(Lane *lane, const List *leases)
{
	KeyGate gate = {.lane = lane};
	uint32 nitems = 0;
	const ListCell *cell;

	if (leases == NIL || TEST_DISABLED("busy_keys"))
		return gate;
	foreach(cell, leases)
		nitems += ((const Lease *) lfirst(cell))->batch.count;
	gate.busy = busy_create(CurrentMemoryContext, nitems * 2, NULL);
	foreach(cell, leases)
	{
		const Batch *batch = &((const Lease *) lfirst(cell))->batch;

		for (int i = 0; i < batch->count; i++)
		{
			if (batch->items[i].state == ITEM_OPEN)
				key_gate_close(&gate, batch->items[i].key_hash);
		}
	}
	return gate;
}

bool
key_gate_is_busy(const KeyGate *gate, uint32 key_hash)
{
	return gate->busy != NULL && busy_lookup(gate->busy, key_hash) != NULL;
}

static uint32
hash_queue_key(const void *id, Size size)
{
	uint32 key_hash = ((const QueueKey *) id)->key_hash;

	return key_hash ^ key_hash >> 16;
}

static int
queue_keys_differ(const void *a, const void *b, Size size)
{
	return !text_equal(((const QueueKey *) a)->key, ((const QueueKey *) b)->key);
}

static void
write_added(KeyGate *gate, KnownQueue *queue)
{
	Parked run = {queue->added, queue->nadded, queue->id.key_hash, .not_before = GetCurrentTimestamp()};

	if (run.count > 0)
		parked_append(gate->lane, &run, queue->id.key);
	queue->nadded = 0;
}

void
key_gate_flush(KeyGate *gate)
{
	HASH_SEQ_STATUS scan;
	KnownQueue *queue;

	if (gate->queues == NULL || lane_is_dry_run(gate->lane))
		return;
	hash_seq_init(&scan, gate->queues);
	while ((queue = hash_seq_search(&scan)) != NULL)
		write_added(gate, queue);
	MemoryContextDelete(gate->memory);
	gate->queues = NULL;
}

static KnownQueue *
find_queue(KeyGate *gate, const text *key, uint32 key_hash)
{
	QueueKey id = {key, key_hash};
	KnownQueue *queue = gate->queues == NULL ? NULL : hash_search(gate->queues, &id, HASH_FIND, NULL);

	if (queue != NULL)
		return queue;
	if (gate->queues != NULL && hash_get_num_entries(gate->queues) >= MAX_KNOWN_QUEUES)
		key_gate_flush(gate);
	if (gate->queues == NULL)
	{
		HASHCTL control = {.keysize = sizeof(QueueKey), .entrysize = sizeof(KnownQueue)};

		control.hash = hash_queue_key;
		control.match = queue_keys_differ;
		control.hcxt = gate->memory = AllocSetContextCreate(CurrentMemoryContext, "outbox keys",
															ALLOCSET_DEFAULT_SIZES);
		gate->queues = hash_create("outbox queues", 64, &control,
								   HASH_ELEM | HASH_FUNCTION | HASH_COMPARE | HASH_CONTEXT);
	}
	id.key = memcpy(MemoryContextAlloc(gate->memory, VARSIZE_ANY(key)), key, VARSIZE_ANY(key));
	queue = hash_search(gate->queues, &id, HASH_ENTER, NULL);
	*queue = (KnownQueue){.id = id, .exists = parked_holds_key(gate->lane, key, key_hash)};
	return queue;
}

static void
add_to_queue(KeyGate *gate, KnownQueue *queue, int64 position)
{
	if (queue->nadded == queue->capacity)
	{
		MemoryContext caller = MemoryContextSwitchTo(gate->memory);

		queue->added = array_make_room(queue->added, queue->nadded, &queue->capacity, sizeof(int64));
		MemoryContextSwitchTo(caller);
	}
	queue->added[queue->nadded++] = position;
	queue->exists = true;
	if (queue->nadded == MAX_RUN)
		write_added(gate, queue);
}

static void
park(KeyGate *gate, const EventRow *event)
{
	int64 position = event_position(event);
	uint32 key_hash = event_key_hash(event);

	if (event->nulls[EVENT_KEY])
		parked_add_loose(gate->lane, &(Parked){&position, 1, key_hash, .not_before = GetCurrentTimestamp()});
	else
		add_to_queue(gate, find_queue(gate, event_key(event), key_hash), position);
}

/* Moves the waiting events of one key, or with NULL of all, to their queues. */
static void
overflow(KeyGate *gate, const BusyKey *only)
{
	EventRefs *waiting = &gate->lane->waiting;
	LogFetcher fetcher = {0};
	int kept = 0;

	for (int i = 0; i < waiting->count; i++)
	{
		EventRef ref = waiting->items[i];
		const EventRow *event;

		if (only != NULL && ref.key_hash != only->key_hash)
		{
			waiting->items[kept++] = ref;
			continue;
		}
		busy_lookup(gate->busy, (uint32) ref.key_hash)->overflowed = true;
		event = log_fetch(&fetcher, ref.position);
		if (event != NULL)
			park(gate, event);
	}
	log_fetcher_end(&fetcher);
	waiting->count = kept;
	gate->lane->changed = true;
}

void
key_gate_defer(KeyGate *gate, EventRef ref, const EventRow *event)
{
	BusyKey *busy = busy_lookup(gate->busy, (uint32) ref.key_hash);

	if (lane_is_dry_run(gate->lane))
		return;
	if (busy->overflowed && event != NULL)
	{
		park(gate, event);
		return;
	}
	event_refs_append(&gate->lane->waiting, ref.position, (uint32) ref.key_hash);
	if (busy->overflowed || ++busy->waiting > MAX_WAITING_OF_KEY)
		overflow(gate, busy);
	else if (gate->lane->waiting.count > MAX_WAITING)
		overflow(gate, NULL);
}

bool
key_gate_stops(KeyGate *gate, const EventRow *event)
{
	uint32 key_hash = event_key_hash(event);
	KnownQueue *queue;

	if (key_gate_is_busy(gate, key_hash))
	{
		key_gate_defer(gate, (EventRef){event_position(event), key_hash}, event);
		return true;
	}
	if (event->nulls[EVENT_KEY] || !parked_may_hold(gate->lane, key_hash))
		return false;
	queue = find_queue(gate, event_key(event), key_hash);
	if (!queue->exists)
		return false;
	add_to_queue(gate, queue, event_position(event));
	return true;
}

void
key_gate_queue_taken(KeyGate *gate, const text *key, uint32 key_hash)
{
	if (lane_is_dry_run(gate->lane))
		find_queue(gate, key, key_hash)->exists = false;
}
