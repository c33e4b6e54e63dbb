/*
 * delivery.c
 *	  Finding a delivery, leased or consumed, in order to change it.
 */
#include "postgres.h"

#include "core/access.h"
#include "core/args.h"
#include "core/errors.h"
#include "core/ids.h"
#include "delivery/consumed.h"
#include "delivery/delivery.h"
#include "delivery/delivery_id.h"
#include "mb/pg_wchar.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

/* Of the lease last answered in part, so that a worker who acks one event at a time reads each once. */
static struct
{
	pg_uuid_t delivery_id;
	Description *description;
} remembered;

static void
remember_description(const Lane *lane, Description *description)
{
	Description *kept = lane_is_leased(lane) ? description : NULL;

	if (remembered.description != NULL && remembered.description != kept)
		MemoryContextDelete(remembered.description->memory);
	if (kept != NULL)
		MemoryContextSetParent(kept->memory, TopMemoryContext);
	remembered.delivery_id = lane->delivery_id;
	remembered.description = kept;
}

static Subscription *
require_subscription(const pg_uuid_t *id, DeliveryAddress *address)
{
	Subscription *subscription = delivery_id_parse(id, address) ? subscription_by_id(address->subscription, NULL) : NULL;

	if (subscription == NULL || address->lane >= subscription->nlanes)
		ereport(ERROR,
				(errcode(ERRCODE_UNDEFINED_OBJECT),
				 errmsg("delivery %s does not exist", uuid_to_cstring(id)),
				 errhint("Pass the delivery_id column that outbox.lease() or outbox.consume() returned, not an event's id. "
						 "It ends with its subscription.")));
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

static void
find_leased(Delivery *delivery)
{
	Lane *lane = delivery->lane;
	bool is_current = lane->leased.count > 0 && uuid_equal(&lane->delivery_id, delivery->id);

	if (!is_current && lease_was_lost(delivery->id))
		report_lost(delivery->id, "its lease expired and its events were taken again, or a seek voided it",
					"Drop the batch. If the work takes this long, lease for longer or call outbox.extend().");
	if (is_current && uuid_equal(&remembered.delivery_id, delivery->id))
		lane->leased.description = remembered.description;
	delivery->batch = &lane->leased;
	delivery->end = is_current ? lane->leased.count : 0;
	delivery->finished = !is_current || !lane_is_leased(lane);
}

Delivery
delivery_open(const pg_uuid_t *id, const char *function)
{
	static Batch nothing;
	Delivery delivery = {.id = id, .finished = true, .batch = &nothing};
	DeliveryAddress address;
	Subscription *subscription;
	Consumed consumed;

	if (function != NULL)
		access_require(CAP_CONSUME, NULL);
	subscription = require_subscription(id, &address);
	if (function != NULL)
	{
		access_require(CAP_CONSUME, subscription->name);
		require_writable(function);
	}

	delivery.is_lease = address.is_lease;
	if (address.is_lease)
	{
		delivery.lane = lane_acquire(subscription, address.lane);
		find_leased(&delivery);
	}
	else if (consumed_find(id, &consumed))
	{
		if (consumed_is_void(&consumed))
			report_lost(id, "this transaction called outbox.seek(), or leased from the same lane",
						"Hand consumed events back before that.");
		delivery = (Delivery){id, false, false, lane_acquire(subscription, address.lane), consumed.batch, consumed.first, consumed.end};
	}
	return delivery;
}

void
delivery_close(Delivery *delivery, bool changed)
{
	Lane *lane = delivery->lane;

	if (changed)
	{
		Description *description = lane->leased.description;

		lane->last_active = GetCurrentTimestamp();
		lane_save(lane);
		if (description != NULL)
			remember_description(lane, description);
	}
	else if (lane != NULL)
		lane_unlock(lane->subscription->id, lane->number);
}

const text *
clip_error(const char *message, int length)
{
	return cstring_to_text_with_len(message, pg_mbcliplen(message, length, MAX_REASON_BYTES));
}
