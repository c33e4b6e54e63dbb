/*
 * barrier.h
 *	  The barrier: what a participant does with a call that may be late or repeated.
 *
 * A TCC branch and a saga step are both a piece of work that is done and may
 * then be undone.  The calls for it come in any order, any number of times.  The
 * participant keeps the work's state in a row, which it writes in the same
 * transaction as its own data, and the barrier turns that state into a verdict.
 *
 * TCC and sagas remember different things about their work, so each has tables
 * of its own.  Each reads its row under the key lock of (scope, id).
 */
#ifndef OUTBOX_COMMANDS_BARRIER_H
#define OUTBOX_COMMANDS_BARRIER_H

#include "core/lock.h"
#include "core/store.h"
#include "datatype/timestamp.h"

typedef enum BarrierCall
{
	BARRIER_DO,		/* a Try, or a step's action */
	BARRIER_UNDO,	/* a Cancel, or a step's compensation */
	BARRIER_CONFIRM /* TCC only */
} BarrierCall;

typedef enum BarrierState
{
	STATE_DONE,
	STATE_FAILED, /* a step's action that had no effect */
	STATE_UNDONE,
	STATE_CONFIRMED,
	STATE_UNKNOWN
} BarrierState;

typedef enum Verdict
{
	VERDICT_APPLY,	/* the participant must change its data now */
	VERDICT_REPEAT, /* it has done so before */
	VERDICT_EMPTY,	/* there is nothing to undo */
	VERDICT_REFUSED /* the work has gone the other way */
} Verdict;

/* What a call is answered, and the state in which it leaves the work. */
typedef struct BarrierRule
{
	Verdict verdict;
	BarrierState next;
} BarrierRule;

/*
 * Judges a call by the state that the caller has just read under the key lock.
 * Raises OB003 for unknown work that is old enough to have been purged.  If the
 * state is to change, the transaction will be flushed when it commits.
 */
extern BarrierRule barrier_judge(BarrierCall call, BarrierState state, const text *scope, const text *id,
								 TimestampTz issued_at);

/* The verdict as SQL callers see it. */
extern text *verdict_to_text(Verdict verdict);

/* A table of finished work, as barrier_purge() needs to know it. */
typedef struct BarrierTable
{
	TableDef *def;
	LockSpace space;
	int age_index; /* on the scope, and the time from which a row is kept */
	int id_column;
	int issued_at_column;
} BarrierTable;

/* Does the work of ScopePurge.purge for such a table, and raises the scope's horizon past what it deleted. */
extern int barrier_purge(const BarrierTable *table, const text *scope, TimestampTz cutoff, int limit);

#endif
