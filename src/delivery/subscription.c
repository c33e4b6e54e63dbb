/*
 * subscription.c
 *	  Reading a subscription's settings.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "core/args.h"
#include "core/lock.h"
#include "core/names.h"
#include "delivery/columns.h"
#include "delivery/subscription.h"
#include "utils/array.h"
#include "utils/timestamp.h"

enum
{
	SUBSCRIPTION_ID,
	SUBSCRIPTION_NAME,
	SUBSCRIPTION_TOPICS,
	SUBSCRIPTION_LANES,
	SUBSCRIPTION_MAX_ATTEMPTS,
	SUBSCRIPTION_BACKOFF,
	SUBSCRIPTION_MAX_BACKOFF,
	SUBSCRIPTION_DEAD_HOLDS_KEY,
	SUBSCRIPTION_PAUSED,
	SUBSCRIPTION_CREATED_AT,
	SUBSCRIPTION_CREATED_WITH,
	SUBSCRIPTION_MAX_LEASES,
	SUBSCRIPTION_REWINDS,
	SUBSCRIPTION_STAMP,
	SUBSCRIPTION_NEVER_READ_THROUGH
};

enum
{
	BY_ID,
	BY_NAME
};

static TableDef subscription_table = {
	"subscription",
	"int4 text _text int4 int4 interval interval bool bool timestamptz jsonb int4 int8 int8 int8",
	{"subscription_pkey", "subscription_name_key"}};

static Subscription *
decode(const StoreScan *scan)
{
	const Datum *values = scan->values;
	Subscription *subscription = palloc0(sizeof(Subscription));

	subscription->id = DatumGetInt32(values[SUBSCRIPTION_ID]);
	subscription->name = DatumGetTextPCopy(values[SUBSCRIPTION_NAME]);
	subscription->is_internal = text_has_prefix(subscription->name, RESERVED_PREFIX);
	deconstruct_array(DatumGetArrayTypePCopy(values[SUBSCRIPTION_TOPICS]), TEXTOID, -1, false, TYPALIGN_INT,
					  &subscription->topics, NULL, &subscription->ntopics);
	subscription->nlanes = DatumGetInt32(values[SUBSCRIPTION_LANES]);
	subscription->max_attempts = DatumGetInt32(values[SUBSCRIPTION_MAX_ATTEMPTS]);
	subscription->backoff = interval_microseconds(DatumGetIntervalP(values[SUBSCRIPTION_BACKOFF]));
	subscription->max_backoff = interval_microseconds(DatumGetIntervalP(values[SUBSCRIPTION_MAX_BACKOFF]));
	subscription->dead_holds_key = DatumGetBool(values[SUBSCRIPTION_DEAD_HOLDS_KEY]);
	subscription->paused = DatumGetBool(values[SUBSCRIPTION_PAUSED]);
	subscription->max_leases = DatumGetInt32(column_or(scan, SUBSCRIPTION_MAX_LEASES, values[SUBSCRIPTION_LANES]));
	subscription->rewinds = column_int8(scan, SUBSCRIPTION_REWINDS, 0);
	subscription->stamp = column_int8(scan, SUBSCRIPTION_STAMP, 0);
	subscription->never_read_through = column_int8(scan, SUBSCRIPTION_NEVER_READ_THROUGH, 0);
	subscription->version = HeapTupleHeaderGetRawXmin(scan->tuple->t_data);
	return subscription;
}

/* The one that has this key, or without a key all of them. */
static List *
search(int index, Snapshot snapshot, ScanKey key)
{
	List *found = NIL;
	Store store;
	StoreScan scan;

	store_open(&store, &subscription_table, AccessShareLock);
	store_scan_begin(&scan, &store, index, snapshot, key, key == NULL ? 0 : 1);
	while ((key == NULL || found == NIL) && store_scan_next(&scan, ForwardScanDirection))
		found = lappend(found, decode(&scan));
	store_scan_end(&scan);
	store_close(&store);
	return found;
}

static Subscription *
find_by_name(const text *name, Snapshot snapshot)
{
	ScanKeyData key;
	List *found;

	store_key_text(&key, 0, name);
	found = search(BY_NAME, snapshot, &key);
	return found == NIL ? NULL : linitial(found);
}

Subscription *
subscription_find(const text *name)
{
	return find_by_name(name, NULL);
}

Subscription *
subscription_by_id(int32 id, Snapshot snapshot)
{
	ScanKeyData key;
	List *found;

	store_key_int4(&key, 0, BTEqualStrategyNumber, id);
	found = search(BY_ID, snapshot, &key);
	return found == NIL ? NULL : linitial(found);
}

List *
subscription_list(Snapshot snapshot)
{
	return search(BY_ID, snapshot, NULL);
}

void
report_no_subscription(const text *name)
{
	ereport(ERROR,
			(errcode(ERRCODE_UNDEFINED_OBJECT),
			 errmsg("subscription %s does not exist", quoted(name)),
			 errhint("Create it with outbox.subscribe(). The view outbox.subscriptions lists those that exist.")));
}

Subscription *
subscription_require(const text *name, Snapshot snapshot)
{
	Subscription *subscription = find_by_name(name, snapshot);

	if (subscription == NULL || subscription->is_internal)
		report_no_subscription(name);
	return subscription;
}

bool
subscription_share(const text *name, bool wait)
{
	if (!wait)
		return lock_try(LOCK_SPACE_SUBSCRIPTION, lock_id(name, NULL), AccessShareLock);
	lock_acquire(LOCK_SPACE_SUBSCRIPTION, lock_id(name, NULL), AccessShareLock);
	return true;
}

void
subscription_unshare(const text *name)
{
	lock_release(LOCK_SPACE_SUBSCRIPTION, lock_id(name, NULL), AccessShareLock);
}
