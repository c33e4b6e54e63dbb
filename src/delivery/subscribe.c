/*
 * subscribe.c
 *	  Creating, changing and removing subscriptions.
 */
#include "postgres.h"

#include "core/access.h"
#include "core/args.h"
#include "core/lock.h"
#include "core/names.h"
#include "core/sequence.h"
#include "core/sql.h"
#include "core/testing.h"
#include "delivery/orders.h"
#include "utils/array.h"
#include "utils/snapmgr.h"

#define MAX_TOPICS 1000

static const char *const start_choices[] = {"earliest", "now", NULL};
static const char *const on_dead_choices[] = {"hold", "continue", NULL};

typedef struct Settings
{
	const text *name;
	SqlArg topics;
	bool starts_now;
	int32 lanes;
	int32 max_attempts;
	int64 backoff;
	int64 max_backoff;
	bool dead_holds_key;
	int32 id; /* once it is being created */
} Settings;

/* The patterns in $2, as a set. */
#define TOPIC_SET "ARRAY(SELECT DISTINCT topic COLLATE \"C\" FROM unnest($2) AS topic ORDER BY 1)"

#define SETTINGS_AS_JSON \
	"jsonb_build_object('topics', " TOPIC_SET ", 'start', CASE WHEN $3 THEN 'now' ELSE 'earliest' END, 'lanes', $4," \
	" 'max_attempts', $5, 'backoff', trim_scale(extract(epoch FROM $6)), 'max_backoff', trim_scale(extract(epoch FROM $7))," \
	" 'on_dead', CASE WHEN $8 THEN 'hold' ELSE 'continue' END)"

static SqlResult *
run_with_settings(const char *query, const Settings *settings)
{
	return sql_run_latest(query, SQL_TEXT(settings->name), settings->topics, SQL_BOOL(settings->starts_now),
						  SQL_INT4(settings->lanes), SQL_INT4(settings->max_attempts), SQL_DURATION(settings->backoff),
						  SQL_DURATION(settings->max_backoff), SQL_BOOL(settings->dead_holds_key),
						  SQL_INT4(settings->id));
}

void
order_begin(const text *subscription, const char *function)
{
	access_require(CAP_ADMIN, NULL);
	require_writable(function);
	lock_acquire(LOCK_SPACE_SUBSCRIPTION, lock_id(subscription, NULL), ExclusiveLock);
}

void
hold_off_purging(void)
{
	if (!TEST_DISABLED("retention_lock"))
		lock_acquire(LOCK_SPACE_RETENTION, 0, ShareLock);
}

static void
create_subscription(Settings *settings)
{
	Cursor cursor = {0};
	const Subscription *subscription;

	hold_off_purging();
	if (settings->starts_now)
		cursor = cursor_since(DT_NOEND);
	settings->id = (int32) sequence_next(store_lookup("subscription_id"));
	run_with_settings("INSERT INTO outbox.subscription VALUES ($9, $1, " TOPIC_SET ","
					  " $4, $5, $6, $7, $8, false, clock_timestamp(), " SETTINGS_AS_JSON ")",
					  settings);
	subscription = subscription_find(settings->name);
	for (int32 number = 0; number < settings->lanes; number++)
		lane_create(subscription, number, cursor);
}

static void
require_same_settings(const Settings *settings)
{
	SqlResult *other = run_with_settings("SELECT key, value::text FROM outbox.subscription, jsonb_each(created_with)"
										 " WHERE name = $1 AND value <> " SETTINGS_AS_JSON " -> key ORDER BY key",
										 settings);

	if (other->count > 0)
		ereport(ERROR,
				(errcode(ERRCODE_DUPLICATE_OBJECT),
				 errmsg("subscription %s already exists with other settings", quoted(settings->name)),
				 errdetail("It was created with %s = %s.", sql_cstring(other, 0, 0), sql_cstring(other, 0, 1)),
				 errhint("Repeat the call that created it, and make changes with outbox.alter_subscription().")));
}

void
subscribe_internal(const text *name, const text *topic_pattern)
{
	Datum pattern = PointerGetDatum(topic_pattern);
	Settings settings = {name, .lanes = 1, .max_attempts = PG_INT32_MAX, .backoff = USECS_PER_SEC, .max_backoff = USECS_PER_HOUR};

	/* If the lock is taken, somebody else is creating it. */
	if (subscription_find(name) != NULL || !lock_try(LOCK_SPACE_SUBSCRIPTION, lock_id(name, NULL), ExclusiveLock) ||
		subscription_find(name) != NULL)
		return;
	settings.topics = sql_pointer_arg(TEXTARRAYOID, construct_array(&pattern, 1, TEXTOID, -1, false, TYPALIGN_INT));
	create_subscription(&settings);
}

static SqlArg
arg_topics(FunctionCallInfo fcinfo, int n)
{
	int count;
	const Datum *topics = arg_array(fcinfo, n, "topics", &count);

	if (count == 0)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("topics must not be empty"),
				 errhint("Give at least one pattern. '{*}' matches every topic.")));
	if (count > MAX_TOPICS)
		ereport(ERROR,
				(errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				 errmsg("topics has %d patterns, and the limit is %d", count, MAX_TOPICS),
				 errhint("Let a * stand for what differs between them.")));
	for (int i = 0; i < count; i++)
		(void) check_text(topics[i], "a pattern in topics", MAX_NAME_BYTES);
	return SQL_ARG(TEXTARRAYOID, PG_GETARG_DATUM(n), false);
}

static int32
arg_lanes(FunctionCallInfo fcinfo, int n)
{
	int32 lanes = arg_positive(fcinfo, n, "lanes");

	if (lanes > MAX_LANES)
		ereport(ERROR,
				(errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				 errmsg("lanes is %d, and the limit is %d", lanes, MAX_LANES),
				 errhint("One lane for each worker is enough.")));
	return lanes;
}

PG_FUNCTION_INFO_V1(outbox_subscribe);
Datum
outbox_subscribe(PG_FUNCTION_ARGS)
{
	Settings settings = {.name = arg_name(fcinfo, 0, "name")};

	if (text_has_prefix(settings.name, RESERVED_PREFIX))
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("name %s is reserved", quoted(settings.name)),
				 errhint("Choose a name that does not begin with \"%s\".", RESERVED_PREFIX)));
	settings.topics = arg_topics(fcinfo, 1);
	settings.starts_now = arg_choice(fcinfo, 2, "start", start_choices) == 1;
	settings.lanes = arg_lanes(fcinfo, 3);
	settings.max_attempts = arg_positive(fcinfo, 4, "max_attempts");
	settings.backoff = arg_delay(fcinfo, 5, "backoff");
	settings.max_backoff = arg_delay(fcinfo, 6, "max_backoff");
	settings.dead_holds_key = arg_choice(fcinfo, 7, "on_dead", on_dead_choices) == 0;
	order_begin(settings.name, "subscribe");

	if (subscription_find(settings.name) == NULL)
		create_subscription(&settings);
	else
		require_same_settings(&settings);
	PG_RETURN_VOID();
}

PG_FUNCTION_INFO_V1(outbox_alter_subscription);
Datum
outbox_alter_subscription(PG_FUNCTION_ARGS)
{
	const text *name = arg_name(fcinfo, 0, "name");
	SqlArg topics = PG_ARGISNULL(1) ? SQL_ARG(TEXTARRAYOID, 0, true) : arg_topics(fcinfo, 1);
	SqlArg max_attempts = PG_ARGISNULL(2) ? SQL_ARG(INT4OID, 0, true) : SQL_INT4(arg_positive(fcinfo, 2, "max_attempts"));
	SqlArg backoff = PG_ARGISNULL(3) ? SQL_ARG(INTERVALOID, 0, true) : SQL_DURATION(arg_delay(fcinfo, 3, "backoff"));
	SqlArg max_backoff = PG_ARGISNULL(4) ? SQL_ARG(INTERVALOID, 0, true) : SQL_DURATION(arg_delay(fcinfo, 4, "max_backoff"));
	SqlArg holds = PG_ARGISNULL(5) ? SQL_ARG(BOOLOID, 0, true) : SQL_BOOL(arg_choice(fcinfo, 5, "on_dead", on_dead_choices) == 0);
	const Subscription *before;
	bool frees_keys;

	order_begin(name, "alter_subscription");
	before = subscription_require(name);
	if (!topics.isnull)
		hold_off_purging();
	sql_run_latest("UPDATE outbox.subscription SET topics = CASE WHEN $2 IS NULL THEN topics ELSE " TOPIC_SET " END,"
				   " max_attempts = coalesce($3, max_attempts), backoff = coalesce($4, backoff),"
				   " max_backoff = coalesce($5, max_backoff), dead_holds_key = coalesce($6, dead_holds_key),"
				   " paused = coalesce($7, paused) WHERE name = $1",
				   SQL_TEXT(name), topics, max_attempts, backoff, max_backoff, holds,
				   SQL_ARG(BOOLOID, PG_GETARG_DATUM(6), PG_ARGISNULL(6)));

	/* Until this commits, no read may pass an event under the old topics, nor a nack go by the old on_dead. */
	frees_keys = before->dead_holds_key && !holds.isnull && !DatumGetBool(holds.value);
	for (int32 number = 0; (frees_keys || !topics.isnull) && number < before->nlanes; number++)
	{
		Lane *lane = lane_acquire(before, number);

		if (frees_keys)
			free_dead_keys(lane);
		lane_save(lane);
	}
	PG_RETURN_VOID();
}

PG_FUNCTION_INFO_V1(outbox_unsubscribe);
Datum
outbox_unsubscribe(PG_FUNCTION_ARGS)
{
	const text *name = arg_name(fcinfo, 0, "name");
	const Subscription *subscription;

	order_begin(name, "unsubscribe");
	subscription = subscription_find(name);
	if (subscription == NULL || subscription->is_internal)
		PG_RETURN_VOID();
	for (int32 number = 0; number < subscription->nlanes; number++)
		lane_delete(lane_acquire(subscription, number));
	sql_run_latest("DELETE FROM outbox.parked WHERE subscription = $1", SQL_INT4(subscription->id));
	sql_run_latest("DELETE FROM outbox.subscription WHERE id = $1", SQL_INT4(subscription->id));
	PG_RETURN_VOID();
}
