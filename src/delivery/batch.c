/*
 * batch.c
 *	  Events that were handed to a worker, and what became of each.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "core/arrays.h"
#include "core/names.h"
#include "delivery/batch.h"
#include "delivery/operator_command.h"
#include "events/log.h"
#include "lib/qunique.h"
#include "utils/memutils.h"

typedef struct IdEntry
{
	pg_uuid_t id;
	int item;
} IdEntry;

typedef struct KeyEntry
{
	const text *key;
	int item;
} KeyEntry;

typedef struct HashEntry
{
	uint32 hash;
	int item;
} HashEntry;

uint32
batch_hash_id(const pg_uuid_t *id)
{
	return hash_bytes(id->data, UUID_LEN) | 1;
}

void
batch_append(Batch *batch, BatchItem item)
{
	if (batch->count == batch->capacity)
		batch->items = array_make_room(batch->items, batch->count, &batch->capacity, sizeof(BatchItem));
	batch->items[batch->count++] = item;
}

void
batch_forget_details(Batch *batch)
{
	if (batch->description != NULL)
		MemoryContextDelete(batch->description->memory);
	batch->description = NULL;
}

void
batch_truncate(Batch *batch, int count)
{
	batch->count = count;
	if (batch->description != NULL && batch->description->count > count)
		batch_forget_details(batch);
}

void
batch_settle(Batch *batch, int item, ItemState state)
{
	Assert(batch->items[item].state == ITEM_OPEN);
	if (batch->on_settle != NULL)
		batch->on_settle(batch, item);
	batch->items[item].state = state;
}

bool
batch_has(const Batch *batch, ItemState state)
{
	for (int i = 0; i < batch->count; i++)
	{
		if (batch->items[i].state == state)
			return true;
	}
	return false;
}

static uint32
hash_key(const void *entry, Size size)
{
	return hash_bytes((const unsigned char *) TEXT_BYTES(((const KeyEntry *) entry)->key));
}

static int
keys_differ(const void *a, const void *b, Size size)
{
	return !text_equal(((const KeyEntry *) a)->key, ((const KeyEntry *) b)->key);
}

static Description *
create_description(MemoryContext parent, int nitems)
{
	MemoryContext memory = AllocSetContextCreate(parent, "outbox batch", ALLOCSET_DEFAULT_SIZES);
	Description *description = MemoryContextAllocZero(memory, sizeof(Description));
	HASHCTL ids = {.keysize = sizeof(pg_uuid_t), .entrysize = sizeof(IdEntry), .hcxt = memory};
	HASHCTL keys = {.keysize = sizeof(text *), .entrysize = sizeof(KeyEntry), .hcxt = memory};

	keys.hash = hash_key;
	keys.match = keys_differ;
	description->memory = memory;
	description->last_with_id = hash_create("outbox batch ids", nitems, &ids, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	description->last_of_key = hash_create("outbox batch keys", nitems, &keys,
										   HASH_ELEM | HASH_FUNCTION | HASH_COMPARE | HASH_CONTEXT);
	return description;
}

static HTAB *
create_items_by_hash(MemoryContext memory)
{
	HASHCTL control = {.keysize = sizeof(uint32), .entrysize = sizeof(HashEntry), .hcxt = memory};

	return hash_create("outbox batch hashes", 64, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
}

static void
describe_gone(Description *description, int item, uint32 id_hash)
{
	HashEntry *with_hash;
	bool seen;

	if (description->last_gone == NULL)
		description->last_gone = create_items_by_hash(description->memory);
	with_hash = hash_search(description->last_gone, &id_hash, HASH_ENTER, &seen);
	if (seen)
		description->items[item].previous_with_id = with_hash->item;
	with_hash->item = item;
	description->items[item].is_gone = true;
}

static void
describe_next(Description *description, const EventRow *event, uint32 id_hash)
{
	int item = description->count;
	ItemDetail *detail;
	IdEntry *with_id;
	KeyEntry *of_key;
	bool seen;

	description->items = array_make_room(description->items, item, &description->capacity, sizeof(ItemDetail));
	detail = &description->items[description->count++];
	*detail = (ItemDetail){.previous_with_id = NO_ITEM, .previous_of_key = NO_ITEM, .next_of_key = NO_ITEM};

	if (event == NULL)
	{
		describe_gone(description, item, id_hash);
		return;
	}
	detail->id = *DatumGetUUIDP(event->values[EVENT_ID]);
	with_id = hash_search(description->last_with_id, &detail->id, HASH_ENTER, &seen);
	if (seen)
		detail->previous_with_id = with_id->item;
	with_id->item = item;

	if (event->nulls[EVENT_KEY])
		return;
	detail->key = DatumGetTextPCopy(event->values[EVENT_KEY]);
	of_key = hash_search(description->last_of_key, (const void *) &detail->key, HASH_ENTER, &seen);
	if (seen)
	{
		detail->previous_of_key = of_key->item;
		description->items[of_key->item].next_of_key = item;
	}
	of_key->item = item;
}

/*
 * A key's events in other topics outlive an erasure.  A worker that fails an erased event expects them to go back with
 * it, and may then ack the rest of its batch.  Only the key's hash is left to find them by.
 */
static void
link_gone_items(Batch *batch)
{
	HTAB *next_of_hash = create_items_by_hash(CurrentMemoryContext);

	for (int item = batch->count - 1; item >= 0; item--)
	{
		ItemDetail *detail = batch_detail(batch, item);
		HashEntry *next = hash_search(next_of_hash, &batch->items[item].key_hash,
									  detail->key != NULL ? HASH_ENTER : HASH_FIND, NULL);

		if (detail->key != NULL)
			next->item = item;
		detail->next_survivor = detail->is_gone && next != NULL ? next->item : NO_ITEM;
	}
	hash_destroy(next_of_hash);
}

void
batch_describe(Batch *batch)
{
	LogFetcher fetcher = {0};

	if (batch->description == NULL)
		batch->description = create_description(GetMemoryChunkContext(batch->items), batch->count);
	if (batch->description->count == batch->count)
		return;
	while (batch->description->count < batch->count)
	{
		const BatchItem *item = &batch->items[batch->description->count];
		const EventRow *event = log_fetch(&fetcher, item->position);
		MemoryContext caller = MemoryContextSwitchTo(batch->description->memory);

		describe_next(batch->description, event, item->id_hash);
		MemoryContextSwitchTo(caller);
	}
	log_fetcher_end(&fetcher);
	if (batch_lacks_events(batch))
	{
		link_gone_items(batch);
		batch->description->is_tentative = is_holding_off_purging();
	}
}

int
batch_find(const Batch *batch, const pg_uuid_t *id)
{
	const IdEntry *entry = hash_search(batch->description->last_with_id, id, HASH_FIND, NULL);

	return entry == NULL ? NO_ITEM : entry->item;
}

int
batch_find_gone(const Batch *batch, uint32 id_hash)
{
	const HashEntry *entry = hash_search(batch->description->last_gone, &id_hash, HASH_FIND, NULL);

	return entry == NULL ? NO_ITEM : entry->item;
}

Selection
batch_select_open(const Batch *batch, int first, int end)
{
	Selection open = {.items = palloc(sizeof(int) * (end - first)), .capacity = end - first};

	for (int i = first; i < end; i++)
	{
		if (batch->items[i].state == ITEM_OPEN)
			open.items[open.count++] = i;
	}
	return open;
}

void
selection_add(Selection *selection, int item)
{
	selection->items = array_make_room(selection->items, selection->count, &selection->capacity, sizeof(int));
	selection->items[selection->count++] = item;
}

static int
compare_items(const void *a, const void *b)
{
	return *(const int *) a - *(const int *) b;
}

void
selection_sort(Selection *selection)
{
	if (selection->count < 2)
		return;
	qsort(selection->items, selection->count, sizeof(int), compare_items);
	selection->count = (int) qunique(selection->items, selection->count, sizeof(int), compare_items);
}

bool
selection_has(const Selection *selection, int item)
{
	return selection->count > 0 &&
		   bsearch(&item, selection->items, selection->count, sizeof(int), compare_items) != NULL;
}
