/*
 * key.h
 *	  Finding, locking and writing the row of an idempotency key.
 */
#ifndef OUTBOX_KEY_H
#define OUTBOX_KEY_H

#include "core/store.h"
#include "datatype/timestamp.h"
#include "idempotency/digest.h"

/* A key kept for less than this is entered in the purge index; see purge.c. */
#define BRIEF_RETENTION USECS_PER_DAY

/* What a time that is NULL in the table reads as.  UNDATED is the same. */
#define NO_TIME DT_NOBEGIN

enum
{
	KEY_COMPLETED_AT,
	KEY_ISSUED_AT,
	KEY_PURGE_AT,
	KEY_CREATED_AT,
	KEY_LEASE_UNTIL,
	KEY_ATTEMPT,
	KEY_ABANDONED,
	KEY_SCOPE,
	KEY_KEY,
	KEY_DIGEST,
	KEY_RESULT,
	KEY_PARAMS,
	KEY_COLUMNS
};

enum
{
	KEY_BY_NAME,
	KEY_BY_PURGE_TIME
};

extern TableDef key_table;

typedef enum KeyState
{
	KEY_IS_UNKNOWN,
	KEY_IS_LEASED, /* the lease may have ended */
	KEY_IS_COMPLETED
} KeyState;

typedef struct Key
{
	const text *scope;
	const text *key;
	KeyState state;
	ItemPointerData tid; /* invalid if it has no row */

	/* Its row.  The result and params may be toasted, and are 0 for NULL. */
	Digest digest;
	TimestampTz created_at;
	TimestampTz completed_at;
	TimestampTz issued_at;
	TimestampTz lease_until;
	int32 attempt;
	bool abandoned;
	Datum result;
	Datum params;

	bool kept_for_good; /* key_write() is to give it no purge_at, whatever the retention */

	/* What key_acquire() found out besides. */
	uint64 lock;
	bool locked;
	bool is_own;			/* this transaction wrote the row */
	bool is_recent;			/* the row is newer than a repeatable snapshot */
	bool is_from_statement; /* the running statement wrote the row */
	TransactionId writer;	/* another transaction that is changing it */
} Key;

extern void key_init(Key *key, const text *scope, const text *name);

/* Reads the key as it has committed by now, or as this transaction wrote it.  Takes no lock. */
extern void key_read(Store *store, Key *key);

/* Fills a key from a row of the table, with copies of its values. */
extern void key_from_row(Key *key, ItemPointer tid, const Datum *values, const bool *nulls);

/*
 * Reads the key once nobody else is working on it.  A completed key comes back
 * unlocked, and any other locked.  Without "wait" it returns false if it would
 * have to wait, with what has committed so far and no lock.
 */
extern bool key_acquire(Store *store, Key *key, bool wait);

/* The same, but it always waits, and a completed key comes back locked too. */
extern void key_acquire_to_change(Store *store, Key *key);

/* Lets the lock go, if it is held. */
extern void key_release(Key *key);

/* Inserts or updates the row.  The caller holds the lock. */
extern void key_write(Store *store, Key *key);

/* The same, as completed at that time with this result, which is 0 for NULL. */
extern void key_write_result(Store *store, Key *key, Datum result, TimestampTz now);

/* When a completed key may be purged, or a lease ends. */
extern TimestampTz key_expires_at(const Key *key);

#endif
