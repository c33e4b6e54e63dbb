/*
 * subscribe.c
 *	  Creating, changing and removing subscriptions.
 */
#include "postgres.h"

#include "core/access.h"
#include "core/args.h"
#include "core/citus.h"
#include "core/errors.h"
#include "core/ids.h"
#include "core/lock.h"
#include "core/names.h"
#include "core/sequence.h"
#include "core/sql.h"
#include "core/version.h"
#include "delivery/change_lanes.h"
#include "delivery/consumed.h"
#include "delivery/dead_letters.h"
#include "delivery/lane.h"
#include "delivery/operator_command.h"
#include "delivery/subscribe.h"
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
	int32 max_leases; /* 0 for no limit */
} Settings;

/* The patterns in $2, as a set. */
#define TOPIC_SET "ARRAY(SELECT DISTINCT topic COLLATE \"C\" FROM unnest($2) AS topic ORDER BY 1)"

#define SETTINGS_AS_JSON \
	"jsonb_build_object('topics', " TOPIC_SET ", 'start', CASE WHEN $3 THEN 'now' ELSE 'earliest' END, 'lanes', $4," \
	" 'max_attempts', $5, 'backoff', trim_scale(extract(epoch FROM $6))," \
	" 'max_backoff', trim_scale(extract(epoch FROM $7))," \
	" 'on_dead', CASE WHEN $8 THEN 'hold' ELSE 'continue' END, 'max_leases', nullif($9, 0))"

#define SETTINGS_ARGS(settings) \
	SQL_TEXT((settings)->name), (settings)->topics, SQL_BOOL((settings)->starts_now), SQL_INT4((settings)->lanes), \
		SQL_INT4((settings)->max_attempts), SQL_DURATION((settings)->backoff), SQL_DURATION((settings)->max_backoff), \
		SQL_BOOL((settings)->dead_holds_key), SQL_INT4((settings)->max_leases)

/* Deletes all that is stored for a subscription, but for its own row. */
static void
delete_state(int32 id)
{
	sql_run_latest("WITH lane AS (DELETE FROM outbox.lane WHERE subscription = $1),"
				   " former AS (DELETE FROM outbox.former_lane WHERE subscription = $1),"
				   " discarded AS (DELETE FROM outbox.discarded WHERE subscription = $1),"
				   " parked AS (DELETE FROM outbox.parked WHERE subscription = $1),"
				   " delayed AS (DELETE FROM outbox.delayed WHERE subscription = $1),"
				   " lease AS (DELETE FROM outbox.lease WHERE subscription = $1 RETURNING delivery_id)"
				   " DELETE FROM outbox.lease_progress WHERE delivery_id IN (TABLE lease)",
				   SQL_INT4(id));
}

static void
create_lanes(const Subscription *subscription, Cursor cursor)
{
	for (int32 number = 0; number < subscription->nlanes; number++)
		lane_save(lane_make(subscription, number, cursor, 0));
}

/* A restore of data alone can have set the sequence back, or left rows of a subscription that it could not create. */
static int32
choose_id(void)
{
	for (;;)
	{
		int32 id = (int32) sequence_next(store_lookup("subscription_id"));
		SqlResult *used = sql_run_latest("SELECT FROM outbox.subscription WHERE id = $1"
										 " UNION ALL SELECT FROM outbox.lane WHERE subscription = $1"
										 " UNION ALL SELECT FROM outbox.former_subscription WHERE id = $1 LIMIT 1",
										 SQL_INT4(id));

		if (used->count == 0)
			return id;
	}
}

/* If the name was used before, its consumers may have had any retained event, and this counts as a rewind. */
static void
create_subscription(const Settings *settings)
{
	Lane start = {0};
	int64 stamp;

	rewind_begin();
	if (settings->starts_now)
		start.cursor = cursor_since(DT_NOEND);
	random_bytes(&stamp, sizeof(stamp));
	sql_run_latest("INSERT INTO outbox.subscription SELECT $10, $1, " TOPIC_SET ", $4, $5, $6, $7, $8, false,"
				   " clock_timestamp(), " SETTINGS_AS_JSON ", $9, coalesce(max(rewinds) + 1, 0), $11,"
				   " CASE WHEN count(*) = 0 THEN $12 END FROM outbox.former_subscription WHERE name = $1",
				   SETTINGS_ARGS(settings), SQL_INT4(choose_id()), SQL_INT8(stamp | 1),
				   SQL_INT8(lane_read_through(&start)));
	create_lanes(subscription_find(settings->name), start.cursor);
}

/* Has the log still an event up to that position that matches both sets of patterns? */
static bool
retains_event_for_both(Datum topics, Datum other_topics, int64 through)
{
	ReadOptions options = {RegisterSnapshot(GetLatestSnapshot()), {through, through}};
	LogFilter other = {0};
	Datum *patterns;
	LogReader *reader;
	const EventRow *event;

	deconstruct_array(DatumGetArrayTypeP(topics), TEXTOID, -1, false, TYPALIGN_INT, &patterns, NULL,
					  &options.filter.npatterns);
	options.filter.patterns = patterns;
	deconstruct_array(DatumGetArrayTypeP(other_topics), TEXTOID, -1, false, TYPALIGN_INT, &patterns, NULL,
					  &other.npatterns);
	other.patterns = patterns;
	reader = reader_begin(&(Cursor){0}, &options);
	while ((event = reader_peek(reader, UNBOUNDED)) != NULL &&
		   !filter_wants_topic(&other, DatumGetTextPP(event->values[EVENT_TOPIC])))
		reader_advance(reader);
	(void) reader_end(reader);
	UnregisterSnapshot(options.snapshot);
	return event != NULL;
}

/* The default start would give a name that was unsubscribed the events that it has had. */
static void
require_no_replay(const Settings *settings)
{
	SqlResult *former = sql_run_latest("SELECT topics, read_through FROM outbox.former_subscription WHERE name = $1",
									   SQL_TEXT(settings->name));

	for (uint64 i = 0; i < former->count; i++)
	{
		/* A Citus coordinator cannot see what its workers retain. */
		if (citus_role() == CITUS_COORDINATOR ||
			retains_event_for_both(settings->topics.value, sql_datum(former, i, 0), sql_int8(former, i, 1)))
			ereport(ERROR,
					(errcode(ERRCODE_OUTBOX_WRONG_STATE),
					 errmsg("subscription %s needs an explicit start", quoted(settings->name)),
					 errdetail("A subscription of that name was removed, and events that it has read are "
							   "still retained."),
					 errhint("Pass start => 'now' to skip all retained events, or start => 'earliest' to "
							 "get them again.")));
	}
}

void
subscriptions_reset(void)
{
	ListCell *cell;

	foreach(cell, subscription_list(NULL))
	{
		const Subscription *subscription = lfirst(cell);

		exclude_workers(subscription->name);
		delete_state(subscription->id);
		for (int32 number = 0; number < subscription->nlanes; number++)
			consumed_void(subscription->id, number);
		create_lanes(subscription, (Cursor){0});
		alert_waiters(subscription);
	}
}

static void
require_same_settings(const Settings *settings)
{
	SqlResult *other = sql_run_latest("SELECT key, value::text FROM outbox.subscription, jsonb_each(created_with)"
									  " WHERE name = $1 AND value <> " SETTINGS_AS_JSON " -> key ORDER BY key",
									  SETTINGS_ARGS(settings));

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
	Settings settings = {name, .lanes = 1, .max_attempts = PG_INT32_MAX, .backoff = USECS_PER_SEC,
						 .max_backoff = USECS_PER_HOUR};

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
				 errhint("One lane for each transaction that consumes at once is enough. Leases need only one.")));
	return lanes;
}

/* NULL and 0 are both no limit. */
static int32
arg_max_leases(FunctionCallInfo fcinfo, int n)
{
	int32 max_leases = PG_ARGISNULL(n) ? 0 : PG_GETARG_INT32(n);

	if (max_leases < 0)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("max_leases must not be negative"),
				 errhint("Give the most leases that may be open at once, or 0 for no limit.")));
	return max_leases;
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
	settings.starts_now = !PG_ARGISNULL(2) && arg_choice(fcinfo, 2, "start", start_choices) == 1;
	settings.lanes = arg_lanes(fcinfo, 3);
	settings.max_attempts = arg_positive(fcinfo, 4, "max_attempts");
	settings.backoff = arg_delay(fcinfo, 5, "backoff");
	settings.max_backoff = arg_delay(fcinfo, 6, "max_backoff");
	settings.dead_holds_key = arg_choice(fcinfo, 7, "on_dead", on_dead_choices) == 0;
	require_updated_extension();
	settings.max_leases = arg_max_leases(fcinfo, 8);
	operator_command_begin(settings.name, "subscribe");

	if (subscription_find(settings.name) != NULL)
		require_same_settings(&settings);
	else
	{
		if (PG_ARGISNULL(2))
			require_no_replay(&settings);
		create_subscription(&settings);
	}
	PG_RETURN_VOID();
}

/* Purging keeps an event that no subscription ever matched, so it must know that this one did. */
static void
remember_dropped_topics(const Subscription *subscription, SqlArg topics)
{
	sql_run_latest("INSERT INTO outbox.former_subscription SELECT $3, NULL, topics, $4, $4, 0"
				   " FROM outbox.subscription WHERE id = $1 AND NOT topics <@ $2",
				   SQL_INT4(subscription->id), topics, SQL_INT4(choose_id()), SQL_INT8(position_last()));
}

PG_FUNCTION_INFO_V1(outbox_alter_subscription);
Datum
outbox_alter_subscription(PG_FUNCTION_ARGS)
{
	const text *name = arg_name(fcinfo, 0, "name");
	SqlArg topics = PG_ARGISNULL(1) ? SQL_ARG(TEXTARRAYOID, 0, true) : arg_topics(fcinfo, 1);
	SqlArg max_attempts = PG_ARGISNULL(2)
							  ? SQL_ARG(INT4OID, 0, true)
							  : SQL_INT4(arg_positive(fcinfo, 2, "max_attempts"));
	SqlArg backoff = PG_ARGISNULL(3) ? SQL_ARG(INTERVALOID, 0, true) : SQL_DURATION(arg_delay(fcinfo, 3, "backoff"));
	SqlArg max_backoff = PG_ARGISNULL(4)
							 ? SQL_ARG(INTERVALOID, 0, true)
							 : SQL_DURATION(arg_delay(fcinfo, 4, "max_backoff"));
	SqlArg holds = PG_ARGISNULL(5)
					   ? SQL_ARG(BOOLOID, 0, true)
					   : SQL_BOOL(arg_choice(fcinfo, 5, "on_dead", on_dead_choices) == 0);
	int32 lanes = arg_is_given(fcinfo, 7) ? arg_lanes(fcinfo, 7) : 0;
	SqlArg max_leases = arg_is_given(fcinfo, 8) ? SQL_INT4(arg_max_leases(fcinfo, 8)) : SQL_ARG(INT4OID, 0, true);
	const Subscription *before;
	bool frees_keys;
	bool changes_lanes;

	operator_command_begin(name, "alter_subscription");
	before = subscription_require(name, NULL);
	frees_keys = before->dead_holds_key && !holds.isnull && !DatumGetBool(holds.value);
	changes_lanes = lanes != 0 && lanes != before->nlanes;

	/* Until this commits, no read may pass an event under the old topics, nor a nack go by the old on_dead. */
	if (frees_keys || changes_lanes || !topics.isnull)
		exclude_workers(name);
	if (!topics.isnull)
	{
		rewind_begin();
		remember_dropped_topics(before, topics);
	}
	sql_run_latest("UPDATE outbox.subscription SET topics = CASE WHEN $2 IS NULL THEN topics ELSE " TOPIC_SET " END,"
				   " max_attempts = coalesce($3, max_attempts), backoff = coalesce($4, backoff),"
				   " max_backoff = coalesce($5, max_backoff), dead_holds_key = coalesce($6, dead_holds_key),"
				   " paused = coalesce($7, paused), max_leases = coalesce($8, max_leases) WHERE name = $1",
				   SQL_TEXT(name), topics, max_attempts, backoff, max_backoff, holds,
				   SQL_ARG(BOOLOID, PG_GETARG_DATUM(6), PG_ARGISNULL(6)), max_leases);
	if (frees_keys)
		free_dead_keys(before);
	if (changes_lanes)
		change_lanes(before, lanes);
	PG_RETURN_VOID();
}

PG_FUNCTION_INFO_V1(outbox_unsubscribe);
Datum
outbox_unsubscribe(PG_FUNCTION_ARGS)
{
	const text *name = arg_name(fcinfo, 0, "name");
	const Subscription *subscription;

	operator_command_begin(name, "unsubscribe");
	subscription = subscription_find(name);
	if (subscription == NULL || subscription->is_internal)
		PG_RETURN_VOID();
	exclude_workers(name);

	/* After a seek back, the cursors no longer show how far it has read. */
	sql_run_latest("WITH s AS (DELETE FROM outbox.subscription WHERE id = $1 RETURNING *)"
				   " INSERT INTO outbox.former_subscription SELECT id, name, topics, $2,"
				   " CASE WHEN rewinds > 0 THEN $2 ELSE (SELECT coalesce(max(greatest(high_water, former_through)), 0)"
				   " FROM outbox.lane WHERE subscription = $1)"
				   " END, coalesce(rewinds, 0) FROM s ON CONFLICT DO NOTHING",
				   SQL_INT4(subscription->id), SQL_INT8(position_last()));
	delete_state(subscription->id);
	PG_RETURN_VOID();
}
