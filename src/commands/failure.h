/*
 * failure.h
 *	  Letting each item of a maintenance task fail alone, and visibly.
 *
 * An item is whatever a task works through: a transaction, a branch, a reply or
 * a scope.  One that raises an error gets a row in outbox.failed_item, which
 * health reports, and is left alone for a while.  The other items go on.
 */
#ifndef OUTBOX_FAILURE_H
#define OUTBOX_FAILURE_H

#include "core/sql.h"

/* An SQL condition that is true unless the item, a text expression, is waiting after a failure. */
#define ITEM_MAY_RUN(task, item) \
	item " NOT IN (SELECT item FROM outbox.failed_item WHERE task = " task " AND retry_at > clock_timestamp())"

/* Does the work for one row of "items", and returns a count of the caller's choosing. */
typedef int (*ItemWork)(const SqlResult *items, uint64 row, void *arg);

/*
 * Does the work for each row of "items", whose first column is the item's name,
 * and returns the sum of the counts.  Only a cancel is raised.  The work may be
 * rolled back and run again, so all of its effects must be transactional.
 */
extern int run_each_alone(const char *task, const SqlResult *items, ItemWork work, void *arg);

/*
 * For a task that catches its own errors: records that an item failed, or that
 * it has now worked.  "longest_pause" is the most microseconds between two tries.
 */
extern void failure_record(const char *task, const text *item, const ErrorData *error, int64 longest_pause);
extern void failure_clear(const char *task, const text *item);

/* Deletes the failures of items that no task has come back to, because they were settled in some other way. */
extern void failures_forget_stale(void);

#endif
