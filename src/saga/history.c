/*
 * history.c
 *	  The record of what happened to a saga, which outbox.saga_history shows.
 */
#include "postgres.h"

#include "saga/history.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

enum
{
	LOG_SAGA_ID,
	LOG_AT,
	LOG_NUMBER,
	LOG_EVENT,
	LOG_POSITION,
	LOG_UNDOING,
	LOG_ATTEMPT,
	LOG_COMMAND_ID,
	LOG_ERROR,
	LOG_REFUSAL
};

static TableDef log_table = {
	"saga_log",
	"uuid timestamptz int4 text int4 bool int4 text text jsonb",
	{"saga_log_pkey"}};

static const char *const event_names[] = {
	"started", "sent", "succeeded", "failed", "timed_out", "signalled", "cancelled", "stuck", "resumed", "finished"};

void
history_add(Saga *saga, HistoryEvent event, const Step *step, const Failure *failure)
{
	Row *row = palloc0(sizeof(Row));

	memset(row->nulls, true, sizeof(row->nulls));
	row_set(row, LOG_SAGA_ID, UUIDPGetDatum(&saga->id), false);

	/* The events of one move are a microsecond apart, so that ORDER BY at gives their order. */
	row_set(row, LOG_AT, TimestampTzGetDatum(saga->now + list_length(saga->new_history)), false);
	row_set(row, LOG_EVENT, CStringGetTextDatum(event_names[event]), false);
	if (step != NULL)
	{
		row_set(row, LOG_POSITION, Int32GetDatum(step->position + 1), false);
		row_set(row, LOG_UNDOING, BoolGetDatum(step_is_undoing(step)), false);
		row_set(row, LOG_ATTEMPT, Int32GetDatum(step->attempts), step->attempts == 0);
		if (event == HISTORY_SENT)
			row_set_pointer(row, LOG_COMMAND_ID, step->command_id);
	}
	if (failure != NULL)
	{
		row_set_pointer(row, LOG_ERROR, failure->message);
		row_set_pointer(row, LOG_REFUSAL, DatumGetPointer(failure->refusal));
	}
	saga->new_history = lappend(saga->new_history, row);
}

void
history_save(Saga *saga)
{
	Store log;
	ListCell *cell;

	if (saga->new_history == NIL)
		return;
	store_open(&log, &log_table, RowExclusiveLock);
	foreach(cell, saga->new_history)
	{
		Row *row = lfirst(cell);

		row->store = &log;
		row_set(row, LOG_NUMBER, Int32GetDatum(++saga->history_length), false);
		row_write(row);
	}
	store_close(&log);
}
