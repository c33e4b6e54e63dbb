/*
 * ack.c
 *	  A worker's answers: ack, nack, release and extend.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "core/args.h"
#include "core/errors.h"
#include "core/ids.h"
#include "core/names.h"
#include "delivery/consume.h"
#include "delivery/delivery.h"
#include "utils/array.h"
#include "utils/timestamp.h"

#define arg_delivery_id(fcinfo) DatumGetUUIDP(arg_required(fcinfo, 0, "delivery_id"))

/* Only a hash is left of an erased event's id.  This selects the open items that have it, and says whether any has. */
static bool
select_erased(const Delivery *delivery, const pg_uuid_t *id, Selection *selection)
{
	const Batch *batch = delivery->batch;
	bool found = false;

	if (!batch_lacks_events(batch))
		return false;
	for (int item = batch_find_gone(batch, batch_hash_id(id)); item >= delivery->first;
		 item = batch_detail(batch, item)->previous_with_id)
	{
		if (item >= delivery->end)
			continue;
		found = true;
		if (batch->items[item].state != ITEM_OPEN)
			continue;
		batch_detail(batch, item)->id = *id;
		selection_add(selection, item);
	}
	return found;
}

/*
 * In a lease of release 0.1.0 not even the hash may be left, and then an unknown id stands for the next such item that
 * is open.  The search goes round from "next", and leaves that after the item.  It says whether there is any such item.
 */
static bool
select_nameless(const Delivery *delivery, int *next, const pg_uuid_t *id, Selection *selection)
{
	if (!batch_lacks_events(delivery->batch) || batch_find_gone(delivery->batch, 0) == NO_ITEM)
		return false;
	for (int left = delivery->end - delivery->first; left > 0; left--)
	{
		int item = *next;
		const BatchItem *candidate = &delivery->batch->items[item];

		*next = item + 1 < delivery->end ? item + 1 : delivery->first;
		if (candidate->id_hash == 0 && candidate->state == ITEM_OPEN)
		{
			batch_detail(delivery->batch, item)->id = *id;
			selection_add(selection, item);
			break;
		}
	}
	return true;
}

/* The items that have those ids, whatever their state, in order. */
static Selection
select_by_ids(const Delivery *delivery, const Datum *ids, int nids)
{
	Batch *batch = delivery->batch;
	Selection selection = {0};
	int next_nameless = delivery->first;

	if (delivery->first == delivery->end || nids == 0)
		return selection;
	batch_describe(batch);
	for (int i = 0; i < nids; i++)
	{
		int before = selection.count;

		CHECK_FOR_INTERRUPTS();
		for (int item = batch_find(batch, DatumGetUUIDP(ids[i])); item >= delivery->first;
			 item = batch_detail(batch, item)->previous_with_id)
		{
			if (item < delivery->end)
				selection_add(&selection, item);
		}
		if (select_erased(delivery, DatumGetUUIDP(ids[i]), &selection) || selection.count > before ||
			delivery->finished)
			continue;
		if (!select_nameless(delivery, &next_nameless, DatumGetUUIDP(ids[i]), &selection))
			ereport(ERROR,
					(errcode(ERRCODE_UNDEFINED_OBJECT),
					 errmsg("event %s is not in delivery %s", uuid_to_cstring(DatumGetUUIDP(ids[i])),
							uuid_to_cstring(delivery->id)),
					 errhint("Pass ids from the rows that came with this delivery_id.")));
	}
	selection_sort(&selection);
	return selection;
}

static void
keep_open(const Batch *batch, Selection *selection)
{
	int kept = 0;

	for (int i = 0; i < selection->count; i++)
	{
		if (batch->items[selection->items[i]].state == ITEM_OPEN)
			selection->items[kept++] = selection->items[i];
	}
	selection->count = kept;
}

static void
require_in_order(const Delivery *delivery, const Selection *selection)
{
	const Batch *batch = delivery->batch;

	for (int i = 0; i < selection->count; i++)
	{
		ItemState state = batch->items[selection->items[i]].state;
		const ItemDetail *detail = batch_detail(batch, selection->items[i]);
		int previous = detail->previous_of_key;

		if (state == ITEM_BEHIND)
			ereport(ERROR,
					(errcode(ERRCODE_OUTBOX_WRONG_STATE),
					 errmsg("event %s cannot be acknowledged", uuid_to_cstring(&detail->id)),
					 errdetail("It was handed back behind an earlier event of key %s.", quoted(detail->key)),
					 errhint("Skip every id that a nack or release returns: those events come again.")));
		if (state == ITEM_OPEN && previous != NO_ITEM && batch->items[previous].state == ITEM_OPEN &&
			!selection_has(selection, previous))
			ereport(ERROR,
					(errcode(ERRCODE_OUTBOX_WRONG_STATE),
					 errmsg("event %s cannot be acknowledged", uuid_to_cstring(&detail->id)),
					 errdetail("The earlier event %s of key %s is still open.",
							   uuid_to_cstring(&batch_detail(batch, previous)->id), quoted(detail->key)),
					 errhint("Acknowledge the events of a key in order, or together.")));
	}
}

void (*lease_acked_whole_hook)(const pg_uuid_t *delivery_id);

PG_FUNCTION_INFO_V1(outbox_ack);
Datum
outbox_ack(PG_FUNCTION_ARGS)
{
	Delivery delivery = delivery_open(arg_delivery_id(fcinfo), "ack", false);
	Selection open = batch_select_open(delivery.batch, delivery.first, delivery.end);

	if (open.count > 0 && delivery.lease != NULL && delivery.lease->rows_hidden)
		ereport(ERROR,
				(errcode(ERRCODE_OUTBOX_WRONG_STATE),
				 errmsg("delivery %s cannot be acknowledged as a whole", uuid_to_cstring(delivery.id)),
				 errdetail("The query that called outbox.lease() did not return all of its events."),
				 errhint("Pass the ids of the events that were handled, and release the rest. "
						 "To take fewer events, use max_events instead of LIMIT or WHERE.")));
	if (open.count > 0 && delivery.lease != NULL)
		lease_acked_whole_hook(delivery.id);
	delivery_ack(&delivery, &open);
	PG_RETURN_INT32(open.count);
}

PG_FUNCTION_INFO_V1(outbox_ack_some);
Datum
outbox_ack_some(PG_FUNCTION_ARGS)
{
	const pg_uuid_t *id = arg_delivery_id(fcinfo);
	int nids;
	const Datum *ids = arg_array(fcinfo, 1, "ids", &nids);
	Delivery delivery = delivery_open(id, "ack", true);
	Selection selection = select_by_ids(&delivery, ids, nids);

	require_in_order(&delivery, &selection);
	keep_open(delivery.batch, &selection);
	delivery_ack(&delivery, &selection);
	PG_RETURN_INT32(selection.count);
}

static Datum
ids_of(const Batch *batch, const Selection *selection)
{
	Datum *ids = palloc(sizeof(Datum) * selection->count);

	for (int i = 0; i < selection->count; i++)
		ids[i] = UUIDPGetDatum(&batch_detail(batch, selection->items[i])->id);
	return PointerGetDatum(construct_array(ids, selection->count, UUIDOID, UUID_LEN, false, TYPALIGN_CHAR));
}

/* nack, and release with ids, which have the same arguments.  "how" has the delay for a NULL retry_in. */
static Datum
hand_back_by_ids(FunctionCallInfo fcinfo, const char *function, HandBack how)
{
	const pg_uuid_t *id = arg_delivery_id(fcinfo);
	int nids;
	const Datum *ids = arg_array(fcinfo, 1, "ids", &nids);
	Delivery delivery;
	Selection selection;

	if (!PG_ARGISNULL(2))
	{
		const text *error = PG_GETARG_TEXT_PP(2);

		how.error = clip_error(TEXT_BYTES(error));
	}
	if (!PG_ARGISNULL(3))
		how.delay = arg_delay(fcinfo, 3, "retry_in");
	delivery = delivery_open(id, function, true);
	selection = select_by_ids(&delivery, ids, nids);
	keep_open(delivery.batch, &selection);
	delivery_hand_back(&delivery, &selection, how);
	return ids_of(delivery.batch, &selection);
}

PG_FUNCTION_INFO_V1(outbox_nack);
Datum
outbox_nack(PG_FUNCTION_ARGS)
{
	return hand_back_by_ids(fcinfo, "nack", (HandBack){.failed = true, .delay = AFTER_BACKOFF});
}

PG_FUNCTION_INFO_V1(outbox_release_some);
Datum
outbox_release_some(PG_FUNCTION_ARGS)
{
	return hand_back_by_ids(fcinfo, "release", (HandBack){.by_id = true});
}

PG_FUNCTION_INFO_V1(outbox_release);
Datum
outbox_release(PG_FUNCTION_ARGS)
{
	Delivery delivery = delivery_open(arg_delivery_id(fcinfo), "release", false);
	Selection open = batch_select_open(delivery.batch, delivery.first, delivery.end);

	delivery_hand_back(&delivery, &open, (HandBack){0});
	PG_RETURN_INT32(open.count);
}

PG_FUNCTION_INFO_V1(outbox_extend);
Datum
outbox_extend(PG_FUNCTION_ARGS)
{
	const pg_uuid_t *id = arg_delivery_id(fcinfo);
	int64 duration = arg_duration(fcinfo, 1, "duration");
	Delivery delivery = delivery_open(id, "extend", false);
	TimestampTz until = GetCurrentTimestamp() + duration;

	if (!delivery.is_lease || delivery.finished)
		ereport(ERROR,
				(errcode(ERRCODE_OUTBOX_WRONG_STATE),
				 errmsg("delivery %s has no lease to extend", uuid_to_cstring(id)),
				 delivery.is_lease ? errdetail("All its events were acknowledged or handed back.")
								   : errdetail("It came from outbox.consume(), and lasts as long as that transaction."),
				 errhint("Extend only a lease that has open events.")));
	lease_extend(delivery.lease, until);
	PG_RETURN_TIMESTAMPTZ(until);
}
