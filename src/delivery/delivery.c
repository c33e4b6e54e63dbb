/*
 * delivery.c
 *	  Finding a delivery, leased or consumed, and answering for its events.
 *
 * An answer locks in this order: its share of the subscription, the lease, and only to hand events back, their lanes.
 */
#include "postgres.h"

#include "core/access.h"
#include "core/args.h"
#include "core/durability.h"
#include "core/errors.h"
#include "core/ids.h"
#include "delivery/consumed.h"
#include "delivery/delivery.h"
#include "delivery/delivery_id.h"
#include "delivery/parked.h"
#include "mb/pg_wchar.h"
#include "utils/builtins.h"
#include "utils/snapmgr.h"

Subscription *
delivery_subscription(const pg_uuid_t *id, bool check)
{
	DeliveryAddress address;
	Subscription *subscription;

	if (check)
		access_require(CAP_CONSUME, NULL);
	subscription = delivery_id_parse(id, &address) ? subscription_by_id(address.subscription, NULL) : NULL;
	if (subscription == NULL)
		ereport(ERROR,
				(errcode(ERRCODE_UNDEFINED_OBJECT),
				 errmsg("delivery %s does not exist", uuid_to_cstring(id)),
				 errhint("Pass the delivery_id column that outbox.lease() or outbox.consume() returned, "
						 "not an event's id. It ends with its subscription.")));
	if (check)
		access_require(CAP_CONSUME, subscription->name);
	return subscription;
}

static void
report_lost(const pg_uuid_t *id, const char *why, const char *hint)
{
	ereport(ERROR,
			(errcode(ERRCODE_OUTBOX_LEASE_LOST),
			 errmsg("the delivery was lost"),
			 errdetail("Delivery %s ended when %s.", uuid_to_cstring(id), why),
			 errhint("%s", hint)));
}

/* If release 0.1.0 opened this lease and it is still in its lane's row, this moves it out. */
static void
convert_if_inline(const Subscription *subscription, int32 number, const pg_uuid_t *id)
{
	Snapshot snapshot = RegisterSnapshot(GetLatestSnapshot());
	const InlineLease *old = number < subscription->nlanes
								 ? lane_read(subscription, number, snapshot)->inline_lease
								 : NULL;

	UnregisterSnapshot(snapshot);
	if (old != NULL && uuid_equal(&old->id, id))
	{
		LaneSet lanes = lane_set_empty(subscription);

		lease_move_out_of_lane(lane_set_get(&lanes, number, true));
		lane_set_save(&lanes);
	}
}

static void
find_leased(Delivery *delivery, int32 lane, bool by_id)
{
	(void) subscription_share(delivery->subscription->name, true);
	delivery->lease = lease_lock(delivery->id, true, by_id);
	if (delivery->lease == NULL)
	{
		convert_if_inline(delivery_subscription(delivery->id, false), lane, delivery->id);
		delivery->lease = lease_lock(delivery->id, true, by_id);
	}

	/* A lease that expires in parts is still there, and is lost all the same. */
	if ((delivery->lease == NULL || delivery->lease->until <= GetCurrentTimestamp()) && lease_was_lost(delivery->id))
		report_lost(delivery->id, "its lease expired and its events were taken again, or a seek voided it",
					"Drop the batch. If the work takes this long, lease for longer or call outbox.extend().");
	if (delivery->lease != NULL)
	{
		delivery->batch = &delivery->lease->batch;
		delivery->end = delivery->batch->count;
		delivery->finished = !lease_is_open(delivery->lease);
	}
	else
		subscription_unshare(delivery->subscription->name);
}

Delivery
delivery_open(const pg_uuid_t *id, const char *function, bool by_id)
{
	static Batch nothing;
	Delivery delivery = {id, delivery_subscription(id, function != NULL), .finished = true, .batch = &nothing};
	DeliveryAddress address;
	Consumed consumed;

	if (function != NULL)
		require_writable(function);
	(void) delivery_id_parse(id, &address);
	delivery.is_lease = address.is_lease;
	if (address.is_lease)
		find_leased(&delivery, address.lane, by_id);
	else if (consumed_find(id, &consumed))
	{
		if (consumed_is_void(&consumed))
			report_lost(id, "this transaction called outbox.seek(), changed the lanes, or leased from the same lane",
						"Hand consumed events back before that.");
		if (consumed.batch->description != NULL && consumed.batch->description->is_tentative)
			batch_forget_details(consumed.batch);
		delivery.finished = false;
		delivery.batch = consumed.batch;
		delivery.first = consumed.first;
		delivery.end = consumed.end;
	}
	return delivery;
}

void
delivery_ack(Delivery *delivery, const Selection *selection)
{
	for (int i = 0; i < selection->count; i++)
	{
		const BatchItem *item = &delivery->batch->items[selection->items[i]];

		batch_settle(delivery->batch, selection->items[i], ITEM_DONE);
		if (item->has_parked_row)
			(void) parked_end_lease(delivery->subscription->id, item->position);
	}
	if (delivery->lease != NULL && selection->count > 0)
		lease_save(delivery->lease);
}

void
delivery_hand_back(Delivery *delivery, Selection *selection, HandBack how)
{
	LaneSet lanes;

	/*
	 * If a crash or a failover opened these events again, the worker's ack of the rest would cover them too.  A call
	 * that finds nothing to do may repeat one whose commit was cut short.
	 */
	if (delivery->lease != NULL)
		durability_commit_synchronously();
	if (selection->count == 0)
		return;

	/* Read again, since only now does the subscription's lock keep its lanes and on_dead still. */
	lanes = lane_set_empty(delivery_subscription(delivery->id, false));

	/* A release does not clear an event of the suspicion that it killed a worker. */
	if (delivery->lease != NULL && !how.failed && how.error == NULL)
		how.batch_limit = delivery->lease->batch_limit;
	hand_back(&lanes, delivery->batch, selection, &how);
	lane_set_save(&lanes);
	if (delivery->lease != NULL)
		lease_save(delivery->lease);
}

const text *
clip_error(const char *message, int length)
{
	return cstring_to_text_with_len(message, pg_mbcliplen(message, length, MAX_REASON_BYTES));
}
