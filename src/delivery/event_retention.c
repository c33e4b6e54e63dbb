/*
 * event_retention.c
 *	  How long each topic's events are kept, and how far back each is still whole.
 */
#include "postgres.h"

#include "core/access.h"
#include "core/args.h"
#include "core/names.h"
#include "core/sql.h"
#include "delivery/event_retention.h"
#include "delivery/operator_command.h"
#include "events/horizon.h"
#include "lib/qunique.h"
#include "utils/array.h"

#define DEFAULT_RETENTION (3 * USECS_PER_DAY)

static int64
keep_in(const SqlResult *rows, uint64 row)
{
	return interval_microseconds(DatumGetIntervalP(sql_datum(rows, row, 0)));
}

static int
compare_durations(const void *a, const void *b)
{
	return (*(const int64 *) a > *(const int64 *) b) - (*(const int64 *) a < *(const int64 *) b);
}

Retentions
retentions_load(void)
{
	const SqlResult *policy = sql_run_latest("SELECT keep FROM outbox.event_policy");
	const SqlResult *rules = sql_run_latest("SELECT keep, topics FROM outbox.topic_retention");
	int count = (int) rules->count;
	Datum *patterns = palloc(sizeof(Datum) * count);
	Retentions retentions = {.fallback = policy->count == 0 ? DEFAULT_RETENTION : keep_in(policy, 0)};

	retentions.of_pattern = palloc(sizeof(int64) * count);
	retentions.distinct = palloc(sizeof(int64) * (count + 1));
	for (int i = 0; i < count; i++)
	{
		patterns[i] = sql_datum(rules, i, 1);
		retentions.of_pattern[i] = retentions.distinct[i] = keep_in(rules, i);
	}
	retentions.patterns = topic_set_create(patterns, count);
	retentions.distinct[count] = retentions.fallback;
	qsort(retentions.distinct, count + 1, sizeof(int64), compare_durations);
	retentions.ndistinct = (int) qunique(retentions.distinct, count + 1, sizeof(int64), compare_durations);
	return retentions;
}

int64
retention_of_topic(const Retentions *retentions, const text *topic, bool *is_own)
{
	const List *matching = topic_set_find(retentions->patterns, topic);
	int64 longest = 0;
	const ListCell *cell;

	foreach(cell, matching)
		longest = Max(longest, retentions->of_pattern[lfirst_int(cell)]);
	*is_own = matching != NIL;
	return *is_own ? longest : retentions->fallback;
}

void
topic_horizons_raise(Datum *topics, Datum *stored_at, int count)
{
	ArrayType *times = construct_array(stored_at, count, TIMESTAMPTZOID, sizeof(TimestampTz), FLOAT8PASSBYVAL,
									   TYPALIGN_DOUBLE);

	sql_run("INSERT INTO outbox.topic_horizon AS known SELECT * FROM unnest($1, $2)"
			" ON CONFLICT (topic) DO UPDATE SET stored_at = greatest(known.stored_at, excluded.stored_at)",
			sql_pointer_arg(TEXTARRAYOID, construct_array(topics, count, TEXTOID, -1, false, TYPALIGN_INT)),
			sql_pointer_arg(TIMESTAMPTZARRAYOID, times));
}

TimestampTz
subscription_horizon(const Subscription *subscription)
{
	const SqlResult *purged = sql_run_latest("SELECT topic, stored_at FROM outbox.topic_horizon");
	TopicSet *topics = topic_set_create(subscription->topics, subscription->ntopics);
	TimestampTz horizon = horizon_read().stored_at;

	for (uint64 i = 0; i < purged->count; i++)
	{
		if (topic_set_matches(topics, sql_text(purged, i, 0)))
			horizon = Max(horizon, sql_time(purged, i, 1));
	}
	return horizon;
}

/* Returns whether the pattern is '*'.  It waits for a purge that still goes by the old retentions. */
static bool
change_begins(const text *topics, const char *function)
{
	access_require(CAP_ADMIN, NULL);
	require_writable(function);
	hold_off_purging();
	return strcmp(text_to_cstring(topics), "*") == 0;
}

/* A topic may now belong to a sweep that has passed its events, so every sweep starts again. */
static void
change_ends(const SqlResult *changed)
{
	if (changed->count > 0)
		sql_run_latest("DELETE FROM outbox.event_sweep");
}

PG_FUNCTION_INFO_V1(outbox_set_event_retention);
Datum
outbox_set_event_retention(PG_FUNCTION_ARGS)
{
	SqlArg keep = SQL_ARG(INTERVALOID, PG_GETARG_DATUM(0), false);
	const text *topics;

	(void) arg_duration(fcinfo, 0, "keep");

	/* Until the extension is updated, the function has one argument, and change_begins() says to update. */
	topics = PG_NARGS() > 1 ? arg_name(fcinfo, 1, "topics") : cstring_to_text("*");
	if (change_begins(topics, "set_event_retention"))
		change_ends(sql_run("INSERT INTO outbox.event_policy AS known VALUES (true, $1)"
							" ON CONFLICT (singleton) DO UPDATE SET keep = $1 WHERE known.keep <> $1",
							keep));
	else
		change_ends(sql_run("INSERT INTO outbox.topic_retention AS known VALUES ($2, $1)"
							" ON CONFLICT (topics) DO UPDATE SET keep = $1 WHERE known.keep <> $1",
							keep, SQL_TEXT(topics)));
	PG_RETURN_VOID();
}

PG_FUNCTION_INFO_V1(outbox_reset_event_retention);
Datum
outbox_reset_event_retention(PG_FUNCTION_ARGS)
{
	const text *topics = arg_name(fcinfo, 0, "topics");

	if (change_begins(topics, "reset_event_retention"))
		change_ends(sql_run("DELETE FROM outbox.event_policy"));
	else
		change_ends(sql_run("DELETE FROM outbox.topic_retention WHERE topics = $1", SQL_TEXT(topics)));
	PG_RETURN_VOID();
}
