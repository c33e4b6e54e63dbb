/*
 * barrier.c
 *	  The barrier: what a participant does with a call that may be late or repeated.
 */
#include "postgres.h"

#include "access/xact.h"
#include "commands/barrier.h"
#include "core/key_lock.h"
#include "core/testing.h"
#include "idempotency/retention.h"
#include "utils/builtins.h"

static const BarrierRule rules[][STATE_UNKNOWN + 1] = {
	[BARRIER_DO] = {
		[STATE_UNKNOWN] = {VERDICT_APPLY, STATE_DONE},
		[STATE_DONE] = {VERDICT_REPEAT, STATE_DONE},
		[STATE_FAILED] = {VERDICT_REPEAT, STATE_FAILED},
		[STATE_CONFIRMED] = {VERDICT_REPEAT, STATE_CONFIRMED},
		[STATE_UNDONE] = {VERDICT_REFUSED, STATE_UNDONE},
	},
	[BARRIER_UNDO] = {
		[STATE_UNKNOWN] = {VERDICT_EMPTY, STATE_UNDONE},
		[STATE_DONE] = {VERDICT_APPLY, STATE_UNDONE},
		[STATE_FAILED] = {VERDICT_EMPTY, STATE_UNDONE},
		[STATE_CONFIRMED] = {VERDICT_REFUSED, STATE_CONFIRMED},
		[STATE_UNDONE] = {VERDICT_REPEAT, STATE_UNDONE},
	},
	[BARRIER_CONFIRM] = {
		[STATE_UNKNOWN] = {VERDICT_REFUSED, STATE_UNKNOWN},
		[STATE_DONE] = {VERDICT_APPLY, STATE_CONFIRMED},
		[STATE_FAILED] = {VERDICT_REFUSED, STATE_FAILED},
		[STATE_CONFIRMED] = {VERDICT_REPEAT, STATE_CONFIRMED},
		[STATE_UNDONE] = {VERDICT_REFUSED, STATE_UNDONE},
	},
};

BarrierRule
barrier_judge(BarrierCall call, BarrierState state, const text *scope, const text *id, TimestampTz issued_at)
{
	BarrierRule rule = rules[call][state];

	if (state == STATE_UNKNOWN)
		horizon_check(scope, id, issued_at);

	/* The coordinator acts on the participant's answer, so a crash must not take back what was answered. */
	if (rule.next != state && !TEST_DISABLED("barrier_sync_commit"))
		ForceSyncCommit();
	return rule;
}

text *
verdict_to_text(Verdict verdict)
{
	static const char *const names[] = {"apply", "repeat", "empty", "refused"};

	return cstring_to_text(names[verdict]);
}

/* The horizon commits with the deletions, so a call that misses its row is sure to see the horizon. */
int
barrier_purge(const BarrierTable *table, const text *scope, TimestampTz cutoff, int limit)
{
	TimestampTz horizon = UNDATED;
	ScanKeyData keys[2];
	Store store;
	StoreScan scan;
	int count = 0;

	store_open(&store, table->def, RowExclusiveLock);
	store_key_text(&keys[0], 0, scope);
	store_key_time(&keys[1], 1, BTLessEqualStrategyNumber, cutoff);
	store_scan_begin(&scan, &store, table->age_index, NULL, keys, lengthof(keys));
	while (count < limit && store_scan_next(&scan, ForwardScanDirection))
	{
		uint64 lock = lock_id(scope, DatumGetTextPP(scan.values[table->id_column]));

		/* Whoever holds the lock may be about to update the row. */
		if (!key_lock_acquire(table->space, lock, false))
			continue;
		if (store_try_delete(&store, &scan.tuple->t_self))
		{
			if (!scan.nulls[table->issued_at_column])
				horizon = Max(horizon, DatumGetTimestampTz(scan.values[table->issued_at_column]));
			count++;
		}
		key_lock_release(table->space, lock);
	}
	store_scan_end(&scan);
	store_close(&store);
	horizon_raise(scope, horizon);
	if (count > 0)
		TEST_POINT("barrier_purged");
	return count;
}
