/*
 * failure.c
 *	  Letting each item of a maintenance task fail alone, and visibly.
 */
#include "postgres.h"

#include "commands/failure.h"
#include "core/backoff.h"
#include "core/names.h"
#include "core/store.h"
#include "core/transaction.h"

#define FIRST_PAUSE USECS_PER_SEC
#define LONGEST_PAUSE (16 * USECS_PER_SEC)

/* The rows of "items" that one subtransaction works through. */
typedef struct ItemRange
{
	const SqlResult *items;
	uint64 first;
	uint64 end;
	ItemWork work;
	void *arg;
	int count;
} ItemRange;

void
failure_record(const char *task, const text *item, const ErrorData *error, int64 longest_pause)
{
	SqlResult *known = sql_run("SELECT attempts FROM outbox.failed_item WHERE task = $1 AND item = $2",
							   SQL_CSTRING(task), SQL_TEXT(item));
	int attempts = known->count == 0 ? 1 : sql_int4(known, 0, 0) + 1;

	sql_run("INSERT INTO outbox.failed_item VALUES ($1, $2, clock_timestamp(), $3, clock_timestamp() + $4, $5, $6)"
			" ON CONFLICT (task, item) DO UPDATE"
			" SET attempts = $3, retry_at = excluded.retry_at, error_code = $5, error = $6",
			SQL_CSTRING(task), SQL_TEXT(item), SQL_INT4(attempts),
			SQL_DURATION(backoff_delay(FIRST_PAUSE, longest_pause, attempts)),
			SQL_CSTRING(unpack_sql_state(error->sqlerrcode)), SQL_CSTRING(error->message));
	if (attempts == 1)
		ereport(WARNING,
				(errcode(error->sqlerrcode),
				 errmsg("outbox maintenance task \"%s\" failed for %s: %s", task, quoted(item), error->message),
				 errhint("The task goes on with its other work, and will try this again.")));
}

void
failure_clear(const char *task, const text *item)
{
	sql_run("DELETE FROM outbox.failed_item WHERE task = $1 AND item = $2", SQL_CSTRING(task), SQL_TEXT(item));
}

void
failures_forget_stale(void)
{
	sql_run("DELETE FROM outbox.failed_item WHERE retry_at < clock_timestamp() - interval '10 min'");
}

static void
run_range(void *arg)
{
	ItemRange *range = arg;

	range->count = 0;
	for (uint64 row = range->first; row < range->end; row++)
	{
		CHECK_FOR_INTERRUPTS();
		range->count += range->work(range->items, row, range->arg);
	}
}

/*
 * Failures are rare, and a transaction with many subtransactions slows every
 * snapshot down.  So all the items share one, and a range that fails is halved
 * until the item at fault is alone.
 */
static int
run_or_halve(const char *task, ItemRange range, bool has_failures)
{
	ErrorData *error = try_in_subtransaction(run_range, &range);
	ItemRange second = range;
	int count;

	if (error == NULL)
	{
		for (uint64 row = range.first; row < range.end && has_failures; row++)
			failure_clear(task, sql_text(range.items, row, 0));
		return range.count;
	}
	if (range.end - range.first == 1)
	{
		failure_record(task, sql_text(range.items, range.first, 0), error, LONGEST_PAUSE);
		return 0;
	}
	range.end = second.first = (range.first + range.end) / 2;
	count = run_or_halve(task, range, has_failures);
	return count + run_or_halve(task, second, has_failures);
}

int
run_each_alone(const char *task, const SqlResult *items, ItemWork work, void *arg)
{
	ItemRange all = {.items = items, .end = items->count, .work = work, .arg = arg};
	bool has_failures;

	if (items->count == 0)
		return 0;
	has_failures = !store_has_no_pages("failed_item") &&
				   sql_run("SELECT item FROM outbox.failed_item WHERE task = $1 LIMIT 1", SQL_CSTRING(task))->count > 0;
	return run_or_halve(task, all, has_failures);
}
