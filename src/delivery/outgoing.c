/*
 * outgoing.c
 *	  A batch while it is being filled, and its rows of type outbox.message.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "core/arrays.h"
#include "core/durability.h"
#include "delivery/outgoing.h"
#include "delivery/process.h"

#define MAX_BATCH_BYTES ((Size) 64 * 1024 * 1024)

typedef struct Ranked
{
	int64 rank;
	int index;
} Ranked;

static inline Size
column_size(const EventRow *event, int column)
{
	const struct varlena *value = (const struct varlena *) DatumGetPointer(event->values[column]);

	if (event->nulls[column])
		return 0;
	if (VARATT_IS_EXTERNAL(value) || VARATT_IS_COMPRESSED(value))
		return toast_raw_datum_size(event->values[column]) - VARHDRSZ;
	return VARSIZE_ANY_EXHDR(value);
}

static inline void
make_row(Outgoing *outgoing, const EventRow *event, int32 attempts)
{
	static const int source[] = {
		[MESSAGE_ID] = EVENT_ID,
		[MESSAGE_TOPIC] = EVENT_TOPIC,
		[MESSAGE_KEY] = EVENT_KEY,
		[MESSAGE_TYPE] = EVENT_TYPE,
		[MESSAGE_PAYLOAD] = EVENT_PAYLOAD,
		[MESSAGE_PAYLOAD_BYTES] = EVENT_PAYLOAD_BYTES,
		[MESSAGE_HEADERS] = EVENT_HEADERS,
		[MESSAGE_VERSION] = EVENT_VERSION,
	};
	int published_at = event->nulls[EVENT_PUBLISHED_AT] ? EVENT_STORED_AT : EVENT_PUBLISHED_AT;
	int index = outgoing->batch.count;
	Message message = {0};

	for (size_t column = 0; column < lengthof(source); column++)
	{
		message.values[column] = event->values[source[column]];
		message.nulls[column] = event->nulls[source[column]];
	}
	message.values[MESSAGE_PUBLISHED_AT] = event->values[published_at];
	message.values[MESSAGE_ATTEMPT] = Int32GetDatum(attempts + 1);
	message.values[MESSAGE_DELIVERY_ID] = PointerGetDatum(outgoing->delivery_id);
	message.nulls[MESSAGE_DELIVERY_ID] = outgoing->delivery_id == NULL;
	if (outgoing->sorts)
	{
		outgoing->rows = array_make_room(outgoing->rows, index, &outgoing->row_capacity, sizeof(HeapTuple));
		outgoing->rows[index] = heap_form_tuple(outgoing->message_type, message.values, message.nulls);
	}
	else
		tuplestore_putvalues(outgoing->messages, outgoing->message_type, message.values, message.nulls);
}

bool
outgoing_add(Outgoing *outgoing, const EventRow *event, BatchItem item, int32 batch_limit)
{
	Size size = column_size(event, EVENT_PAYLOAD) + column_size(event, EVENT_PAYLOAD_BYTES) +
				column_size(event, EVENT_HEADERS);
	int count = outgoing->batch.count;

	if (count > 0)
	{
		outgoing->full |= outgoing->bytes + size > MAX_BATCH_BYTES;
		if (outgoing->full || (batch_limit > 0) != (outgoing->batch_limit > 0) ||
			(batch_limit > 0 && count >= batch_limit))
			return false;
	}
	if (outgoing->delivery_id != NULL)
		durability_flush_row(event->tuple->t_data);
	if (outgoing->messages != NULL)
		make_row(outgoing, event, item.attempts);
	item.position = event_position(event);
	item.key_hash = event_key_hash(event);
	item.id_hash = batch_hash_id(DatumGetUUIDP(event->values[EVENT_ID]));
	batch_append(&outgoing->batch, item);
	outgoing->bytes += size;
	outgoing->batch_limit = count == 0 ? batch_limit : Min(batch_limit, outgoing->batch_limit);
	outgoing->full = count + 1 == outgoing->max_events || count + 1 == outgoing->batch_limit;
	return true;
}

static int
compare_ranks(const void *a, const void *b)
{
	const Ranked *left = a;
	const Ranked *right = b;

	if (left->rank != right->rank)
		return left->rank < right->rank ? -1 : 1;
	return left->index - right->index;
}

static bool
is_in_order(const Batch *batch)
{
	for (int i = 1; i < batch->count; i++)
	{
		if (batch->items[i].position < batch->items[i - 1].position)
			return false;
	}
	return true;
}

/* An event's rank is the highest position that its key has had so far. */
static void
sort_batch(Outgoing *outgoing)
{
	int count = outgoing->batch.count;
	const BatchItem *items = outgoing->batch.items;
	HeapTuple *rows = outgoing->rows;
	Ranked *ranked = palloc(sizeof(Ranked) * count);

	for (int i = 0; i < count; i++)
		ranked[i] = (Ranked){items[i].key_hash, i};
	qsort(ranked, count, sizeof(Ranked), compare_ranks);
	for (int i = 0; i < count; i++)
	{
		const BatchItem *item = &items[ranked[i].index];
		bool follows = i > 0 && items[ranked[i - 1].index].key_hash == item->key_hash;

		ranked[i].rank = Max(item->position, follows ? ranked[i - 1].rank : 0);
	}
	qsort(ranked, count, sizeof(Ranked), compare_ranks);

	outgoing->batch = (Batch){0};
	outgoing->rows = palloc(sizeof(HeapTuple) * count);
	for (int i = 0; i < count; i++)
	{
		batch_append(&outgoing->batch, items[ranked[i].index]);
		outgoing->rows[i] = rows[ranked[i].index];
	}
}

void
outgoing_finish(Outgoing *outgoing)
{
	if (outgoing->rows == NULL)
		return;
	if (!is_in_order(&outgoing->batch))
		sort_batch(outgoing);
	for (int i = 0; i < outgoing->batch.count; i++)
		tuplestore_puttuple(outgoing->messages, outgoing->rows[i]);
}
