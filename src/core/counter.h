/*
 * counter.h
 *	  A number for each name and key, which one transaction at a time may change.
 *
 * Its table has the columns revision, the number, the name and the key, and the
 * primary key (name, key, revision).  A counter that has no row is 0.
 */
#ifndef OUTBOX_COUNTER_H
#define OUTBOX_COUNTER_H

#include "core/lock.h"
#include "core/store.h"

enum
{
	COUNTER_REVISION,
	COUNTER_VALUE,
	COUNTER_NAME,
	COUNTER_KEY,
	COUNTER_COLUMNS
};

typedef struct Counter
{
	int64 value;

	Store store;
	const text *name;
	const text *key;
	LockSpace space;
	uint64 lock;
	int64 revision; /* 0 if it has no row */
	ItemPointerData tid;
	bool is_recent;			/* the row is newer than a repeatable snapshot */
	bool is_from_statement; /* the running statement wrote the row */
} Counter;

/* Reads the value, once any other transaction that has set it has ended. */
extern void counter_open(Counter *counter, TableDef *table, LockSpace space, const text *name, const text *key);

/* At most once for each opening.  Above READ COMMITTED, raises 40001 if the value is newer than the snapshot. */
extern void counter_set(Counter *counter, int64 value);

extern void counter_close(Counter *counter);

#endif
