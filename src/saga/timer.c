/*
 * timer.c
 *	  The timers of steps, by which maintenance and replies find their sagas.
 */
#include "postgres.h"

#include "core/ids.h"
#include "core/task.h"
#include "saga/timer.h"
#include "utils/fmgroids.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

enum
{
	TIMER_SAGA_ID,
	TIMER_DUE_AT,
	TIMER_COMMAND_ID,
	TIMER_POSITION,
	TIMER_IS_CALL
};

/* Indexes */
#define BY_SAGA_ID 0
#define BY_DUE_AT 1
#define BY_COMMAND_ID 2

static TableDef timer_table = {
	"saga_timer",
	"uuid timestamptz text int4 bool",
	{"saga_timer_pkey", "saga_timer_due", "saga_timer_command"}};

void
timers_load(Saga *saga)
{
	Store timers;
	StoreScan scan;
	ScanKeyData by_id;

	store_key_uuid(&by_id, 0, &saga->id);
	store_open(&timers, &timer_table, RowExclusiveLock);
	store_scan_begin(&scan, &timers, BY_SAGA_ID, SnapshotSelf, &by_id, 1);
	while (store_scan_next(&scan, ForwardScanDirection))
	{
		int stored = DatumGetInt32(scan.values[TIMER_POSITION]);
		Step *step;

		if (stored < 0 || stored > saga->nsteps)
			elog(ERROR, "saga %s has a timer for a step that its definition lacks", uuid_to_cstring(&saga->id));

		/* A timer that 0.1.0 wrote has no position, and belongs to the saga's current step. */
		step = &saga->steps[stored == 0 ? saga->position : stored - 1];
		step->timer_tid = scan.tuple->t_self;
		step->due_at = DatumGetTimestampTz(scan.values[TIMER_DUE_AT]);
	}
	store_scan_end(&scan);
	store_close(&timers);
}

static void
save_timer(Store *timers, const Saga *saga, Step *step)
{
	const Operation *operation = step_operation(step);
	const text *command_id = operation->topic != NULL ? step->command_id : NULL;
	Row row = {.store = timers, .exists = ItemPointerIsValid(&step->timer_tid), .tid = step->timer_tid};

	if (step->due_at == DT_NOEND && command_id == NULL)
	{
		if (row.exists)
			store_delete(timers, &step->timer_tid);
		return;
	}
	row_set_pointer(&row, TIMER_SAGA_ID, &saga->id);
	row_set(&row, TIMER_DUE_AT, TimestampTzGetDatum(step->due_at), false);
	row_set_pointer(&row, TIMER_COMMAND_ID, command_id);
	row_set(&row, TIMER_POSITION, Int32GetDatum(step->position + 1), false);
	row_set(&row, TIMER_IS_CALL, BoolGetDatum(operation->function != NULL), false);
	row_write(&row);
	if (step->due_at != DT_NOEND)
		task_wake(operation->function != NULL ? WORK_SAGA_FUNCTIONS : WORK_SAGA_TIMERS, step->due_at);
}

void
timers_save(Saga *saga)
{
	Store timers;

	store_open(&timers, &timer_table, RowExclusiveLock);
	for (int i = 0; i < saga->nsteps; i++)
	{
		if (saga->steps[i].changed)
			save_timer(&timers, saga, &saga->steps[i]);
	}
	store_close(&timers);
}

bool
timer_find_command(const text *command_id, pg_uuid_t *saga_id)
{
	Store timers;
	StoreScan scan;
	ScanKeyData key;
	bool found;

	store_key_text(&key, 0, command_id);
	store_open(&timers, &timer_table, AccessShareLock);
	store_scan_begin(&scan, &timers, BY_COMMAND_ID, NULL, &key, 1);
	found = store_scan_next(&scan, ForwardScanDirection);
	if (found)
		*saga_id = *DatumGetUUIDP(scan.values[TIMER_SAGA_ID]);
	store_scan_end(&scan);
	store_close(&timers);
	return found;
}

static bool
comes_after(const DueTimer *a, const DueTimer *b)
{
	int by_saga = memcmp(&a->saga_id, &b->saga_id, UUID_LEN);

	if (a->due_at != b->due_at)
		return a->due_at > b->due_at;
	return by_saga != 0 ? by_saga > 0 : a->position > b->position;
}

int
timers_due(TimerQueue queue, const DueTimer *after, TimestampTz until, DueTimer *found, int limit)
{
	Store timers;
	StoreScan scan;
	ScanKeyData keys[3];
	int count = 0;

	ScanKeyInit(&keys[0], 1, BTEqualStrategyNumber, F_BOOLEQ, BoolGetDatum(queue == QUEUE_CALLS));
	store_key_time(&keys[1], 1, BTGreaterEqualStrategyNumber, after->due_at);
	store_key_time(&keys[2], 1, BTLessEqualStrategyNumber, until);
	store_open(&timers, &timer_table, AccessShareLock);
	store_scan_begin(&scan, &timers, BY_DUE_AT, NULL, keys, lengthof(keys));
	while (count < limit && store_scan_next(&scan, ForwardScanDirection))
	{
		DueTimer timer = {DatumGetTimestampTz(scan.values[TIMER_DUE_AT]),
						  *DatumGetUUIDP(scan.values[TIMER_SAGA_ID]),
						  DatumGetInt32(scan.values[TIMER_POSITION])};

		if (comes_after(&timer, after))
			found[count++] = timer;
	}
	store_scan_end(&scan);
	store_close(&timers);
	return count;
}

TimestampTz
timers_next_due(TimerQueue queue)
{
	DueTimer first;

	return timers_due(queue, &(DueTimer){.due_at = DT_NOBEGIN}, DT_NOEND, &first, 1) == 1 ? first.due_at : DT_NOEND;
}
