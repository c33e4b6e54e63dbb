/*
 * inquiry.c
 *	  What a worker may ask about its subscription and its lease.
 */
#include "postgres.h"

#include "access/xact.h"
#include "core/access.h"
#include "core/args.h"
#include "core/sql.h"
#include "delivery/delivery.h"
#include "delivery/parked.h"
#include "utils/array.h"
#include "utils/snapmgr.h"

static Snapshot
register_latest_snapshot(void)
{
	CommandCounterIncrement();
	return RegisterSnapshot(GetLatestSnapshot());
}

PG_FUNCTION_INFO_V1(outbox_open_leases);
Datum
outbox_open_leases(PG_FUNCTION_ARGS)
{
	const text *name = arg_name(fcinfo, 0, "subscription");
	Snapshot snapshot;
	int open;

	access_require(CAP_CONSUME, name);
	snapshot = register_latest_snapshot();
	open = leases_count_open(subscription_require(name, snapshot), snapshot);
	UnregisterSnapshot(snapshot);
	PG_RETURN_INT32(open);
}

PG_FUNCTION_INFO_V1(outbox_rewinds);
Datum
outbox_rewinds(PG_FUNCTION_ARGS)
{
	const text *name = arg_name(fcinfo, 0, "subscription");

	access_require(CAP_CONSUME, name);
	PG_RETURN_INT64(subscription_require(name, NULL)->rewinds);
}

PG_FUNCTION_INFO_V1(outbox_topics);
Datum
outbox_topics(PG_FUNCTION_ARGS)
{
	const text *name = arg_name(fcinfo, 0, "subscription");
	const Subscription *subscription;

	access_require(CAP_CONSUME, name);
	subscription = subscription_require(name, NULL);
	PG_RETURN_ARRAYTYPE_P(construct_array(subscription->topics, subscription->ntopics, TEXTOID, -1, false,
										  TYPALIGN_INT));
}

PG_FUNCTION_INFO_V1(outbox_failed_events);
Datum
outbox_failed_events(PG_FUNCTION_ARGS)
{
	const text *name = arg_name(fcinfo, 0, "subscription");
	SqlResult *failed;

	access_require(CAP_CONSUME, name);
	failed = sql_run_latest("SELECT count(*) FROM outbox.parked WHERE subscription = $1 AND failed_at IS NOT NULL",
							SQL_INT4(subscription_require(name, NULL)->id));
	PG_RETURN_INT64(sql_int8(failed, 0, 0));
}

PG_FUNCTION_INFO_V1(outbox_lease_errors);
Datum
outbox_lease_errors(PG_FUNCTION_ARGS)
{
	const pg_uuid_t *id = DatumGetUUIDP(arg_required(fcinfo, 0, "delivery_id"));
	const Subscription *subscription = delivery_subscription(id, true);
	ReturnSetInfo *result = compat_materialize(fcinfo);
	Snapshot snapshot = register_latest_snapshot();
	const Lease *lease = lease_read(id, snapshot);
	LogFetcher fetcher = {0};

	for (int i = 0; lease != NULL && i < lease->batch.count; i++)
	{
		const BatchItem *item = &lease->batch.items[i];
		const EventRow *event;
		Parked row;

		if (item->state == ITEM_OPEN && item->has_parked_row &&
			parked_get(subscription->id, item->position, snapshot, &row) &&
			row.failure.failed_at != 0 && (event = log_fetch(&fetcher, item->position)) != NULL)
		{
			Datum values[] = {event->values[EVENT_ID], PointerGetDatum(row.failure.error),
							  TimestampTzGetDatum(row.failure.failed_at)};
			bool nulls[] = {false, row.failure.error == NULL, false};

			tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
		}
	}
	log_fetcher_end(&fetcher);
	UnregisterSnapshot(snapshot);
	return (Datum) 0;
}
