/*
 * amend.c
 *	  Replacing an event's payload.
 *
 * The row is updated first.  From then on no read hands the event out (see event_is_changing()), so it is enough to
 * wait for the reads that are under way, and then look for a lease.
 */
#include "postgres.h"

#include "core/access.h"
#include "core/args.h"
#include "core/errors.h"
#include "core/ids.h"
#include "core/intervention.h"
#include "core/utf8.h"
#include "delivery/operator_command.h"
#include "repair/place.h"

/* One id can be published on several topics.  Those events are mended together only if they are copies. */
static void
require_one_payload(const pg_uuid_t *id, const FoundEvents *events)
{
	if (events->count > 1 &&
		sql_run_latest("SELECT DISTINCT payload, payload_bytes FROM outbox.event WHERE position = ANY ($1)",
					   found_positions(events))
				->count > 1)
		ereport(ERROR,
				(errcode(ERRCODE_OUTBOX_WRONG_STATE),
				 errmsg("id %s belongs to %d events, and their payloads differ", uuid_to_cstring(id), events->count),
				 errhint("See them with outbox.trace(). Discard the bad one in its subscriptions, and publish it again "
						 "under a new id.")));
}

/* It keeps no lock unless it had to end a lease, so the workers go on while the caller's transaction is open. */
static void
require_no_worker_has(const Subscription *owed, const FoundEvents *events)
{
	const Subscription *subscription;
	LaneSet lanes;

	(void) subscription_share(owed->name, true);
	subscription = subscription_by_id(owed->id, NULL);
	if (subscription == NULL)
		return;
	lanes = lock_lanes_of(subscription, events);
	(void) require_not_leased(&lanes, events, "amended");
	save_or_unlock_lanes(&lanes);
}

/* Exactly one of the payloads is not (Datum) 0. */
static void
amend(FunctionCallInfo fcinfo, const char *function, Datum payload, Datum payload_bytes)
{
	Datum id = arg_required(fcinfo, 0, "id");
	const text *reason = arg_reason(fcinfo, 2);
	FoundEvents events;
	ListCell *cell;

	access_require(CAP_ADMIN, NULL);
	require_writable(function);
	utf8_require_jsonb(payload, "payload");
	hold_off_purging();
	events = require_by_ids(&id, 1);
	require_one_payload(DatumGetUUIDP(id), &events);

	/* Another transaction may have erased or withdrawn it since, and then the second search raises the error. */
	if (sql_run_latest("UPDATE outbox.event SET payload = $2, payload_bytes = $3 WHERE position = ANY ($1)",
					   found_positions(&events), SQL_JSONB(payload), SQL_BYTEA(DatumGetPointer(payload_bytes)))
			->count == 0)
		(void) require_by_ids(&id, 1);
	foreach(cell, subscriptions_owed(&events))
		require_no_worker_has(lfirst(cell), &events);
	intervention_record(function, uuid_to_cstring(DatumGetUUIDP(id)), reason, NULL);
}

PG_FUNCTION_INFO_V1(outbox_amend);
Datum
outbox_amend(PG_FUNCTION_ARGS)
{
	amend(fcinfo, "amend", arg_payload(fcinfo, 1, "payload"), (Datum) 0);
	PG_RETURN_VOID();
}

PG_FUNCTION_INFO_V1(outbox_amend_bytes);
Datum
outbox_amend_bytes(PG_FUNCTION_ARGS)
{
	amend(fcinfo, "amend_bytes", (Datum) 0, arg_bytes(fcinfo, 1, "payload"));
	PG_RETURN_VOID();
}
