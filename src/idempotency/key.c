/*
 * key.c
 *	  Finding, locking and writing the row of an idempotency key.
 *
 * Whoever inserts or updates a row holds the key's lock meanwhile.  So a probe
 * made under that lock cannot miss a row, though its snapshot is a dirty one.
 * A probe without the lock may, and is believed only if it finds a result.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "core/testing.h"
#include "core/key_lock.h"
#include "idempotency/key.h"
#include "idempotency/retention.h"
#include "utils/datum.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

TableDef key_table = {
	"idempotency_key",
	"timestamptz timestamptz timestamptz timestamptz timestamptz int4 bool text text bytea jsonb jsonb",
	{"idempotency_key_pkey", "idempotency_key_purge", "idempotency_key_leased"}};

void
key_init(Key *key, const text *scope, const text *name)
{
	*key = (Key){
		.scope = scope,
		.key = name,
		.created_at = NO_TIME,
		.completed_at = NO_TIME,
		.issued_at = UNDATED,
		.lease_until = NO_TIME,
	};
	ItemPointerSetInvalid(&key->tid);
}

static inline TimestampTz
read_time(const Datum *values, const bool *nulls, int column)
{
	return nulls[column] ? NO_TIME : DatumGetTimestampTz(values[column]);
}

static inline Datum
read_jsonb(const Datum *values, const bool *nulls, int column)
{
	return nulls[column] ? (Datum) 0 : datumCopy(values[column], false, -1);
}

static void
read_row(Key *key, ItemPointer tid, const Datum *values, const bool *nulls)
{
	bytea *digest = DatumGetByteaPP(values[KEY_DIGEST]);

	if (VARSIZE_ANY_EXHDR(digest) != sizeof(key->digest.bytes))
		ereport(ERROR,
				(errcode(ERRCODE_DATA_CORRUPTED),
				 errmsg("a digest in table \"outbox.%s\" has the wrong length", key_table.name)));
	SET_VARSIZE(&key->digest, sizeof(Digest));
	memcpy(key->digest.bytes, VARDATA_ANY(digest), sizeof(key->digest.bytes));

	key->tid = *tid;
	key->state = nulls[KEY_COMPLETED_AT] ? KEY_IS_LEASED : KEY_IS_COMPLETED;
	key->completed_at = read_time(values, nulls, KEY_COMPLETED_AT);
	key->created_at = read_time(values, nulls, nulls[KEY_CREATED_AT] ? KEY_COMPLETED_AT : KEY_CREATED_AT);
	key->issued_at = read_time(values, nulls, KEY_ISSUED_AT);
	key->lease_until = read_time(values, nulls, KEY_LEASE_UNTIL);
	key->attempt = nulls[KEY_ATTEMPT] ? 1 : DatumGetInt32(values[KEY_ATTEMPT]);
	key->abandoned = !nulls[KEY_ABANDONED];
	key->result = read_jsonb(values, nulls, KEY_RESULT);
	key->params = read_jsonb(values, nulls, KEY_PARAMS);
}

void
key_from_row(Key *key, ItemPointer tid, const Datum *values, const bool *nulls)
{
	key_init(key, DatumGetTextPCopy(values[KEY_SCOPE]), DatumGetTextPCopy(values[KEY_KEY]));
	read_row(key, tid, values, nulls);
}

static void
begin_probe(StoreScan *scan, Store *store, const Key *key, Snapshot snapshot)
{
	ScanKeyData scan_keys[2];

	store_key_text(&scan_keys[0], 0, key->key);
	store_key_text(&scan_keys[1], 1, key->scope);
	store_scan_begin(scan, store, KEY_BY_NAME, snapshot, scan_keys, lengthof(scan_keys));
}

void
key_read(Store *store, Key *key)
{
	StoreScan scan;

	begin_probe(&scan, store, key, NULL);
	if (store_scan_next(&scan, ForwardScanDirection))
		read_row(key, &scan.tuple->t_self, scan.values, scan.nulls);
	store_scan_end(&scan);
}

typedef struct KeySearch
{
	Store *store;
	Key *key;
	bool will_change; /* the caller must wait even for whoever is changing a completed key */
} KeySearch;

/* Reads the committed or own row, if there is one, and notes who is changing the key. */
static TransactionId
probe(void *arg)
{
	const KeySearch *search = arg;
	Key *key = search->key;
	SnapshotData dirty;
	StoreScan scan;

	TEST_POINT("key_before_probe");
	key_init(key, key->scope, key->key);
	InitDirtySnapshot(dirty);
	begin_probe(&scan, search->store, key, &dirty);
	while (key->state == KEY_IS_UNKNOWN && store_scan_next(&scan, ForwardScanDirection))
	{
		key->writer = row_writer(&dirty);
		if (TransactionIdIsValid(dirty.xmin))
			continue;
		read_row(key, &scan.tuple->t_self, scan.values, scan.nulls);
		key->is_from_statement = store_scan_is_from_statement(&scan);
		if (key->state == KEY_IS_LEASED)
		{
			key->is_own = TransactionIdIsCurrentTransactionId(HeapTupleHeaderGetXmin(scan.tuple->t_data));
			key->is_recent = store_scan_is_recent(&scan);
		}
	}
	store_scan_end(&scan);

	/* A result stands until its deletion commits, so a purge holds nobody up. */
	return key->state == KEY_IS_COMPLETED && !search->will_change ? InvalidTransactionId : key->writer;
}

static bool
lock_and_probe(KeySearch *search, bool wait)
{
	Key *key = search->key;
	uint64 lock = lock_id(key->scope, key->key);

	key->locked = key_lock_and_read(LOCK_SPACE_KEY, lock, probe, search, wait);
	key->lock = lock;
	return key->locked;
}

void
key_release(Key *key)
{
	if (key->locked)
		key_lock_release(LOCK_SPACE_KEY, key->lock);
	key->locked = false;
}

bool
key_acquire(Store *store, Key *key, bool wait)
{
	/*
	 * Locking first saves a new key one probe, and probing first saves a
	 * repeat the lock.  Either order is right, so guess from the last call.
	 */
	static bool expect_repeat = false;
	KeySearch search = {store, key, false};

	if (expect_repeat || !lock_and_probe(&search, false))
	{
		(void) probe(&search);
		if (key->state != KEY_IS_COMPLETED)
			(void) lock_and_probe(&search, wait);
	}
	expect_repeat = key->state == KEY_IS_COMPLETED;
	if (key->state == KEY_IS_COMPLETED)
		key_release(key);
	return key->locked || key->state == KEY_IS_COMPLETED;
}

void
key_acquire_to_change(Store *store, Key *key)
{
	(void) lock_and_probe(&(KeySearch){store, key, true}, true);
}

static inline void
write_time(Datum *values, bool *nulls, int column, TimestampTz time)
{
	values[column] = TimestampTzGetDatum(time);
	nulls[column] = time == NO_TIME;
}

void
key_write(Store *store, Key *key)
{
	Datum values[KEY_COLUMNS];
	bool nulls[KEY_COLUMNS] = {false};
	bool is_brief = key->state == KEY_IS_COMPLETED && !key->kept_for_good && retention_of(key->scope) < BRIEF_RETENTION;

	write_time(values, nulls, KEY_COMPLETED_AT, key->completed_at);
	write_time(values, nulls, KEY_ISSUED_AT, key->issued_at);
	write_time(values, nulls, KEY_PURGE_AT, is_brief ? key_expires_at(key) : NO_TIME);
	write_time(values, nulls, KEY_CREATED_AT, key->created_at == key->completed_at ? NO_TIME : key->created_at);
	write_time(values, nulls, KEY_LEASE_UNTIL, key->lease_until);
	values[KEY_ATTEMPT] = Int32GetDatum(key->attempt);
	nulls[KEY_ATTEMPT] = key->attempt == 1;
	values[KEY_ABANDONED] = BoolGetDatum(true);
	nulls[KEY_ABANDONED] = !key->abandoned;
	values[KEY_SCOPE] = PointerGetDatum(key->scope);
	values[KEY_KEY] = PointerGetDatum(key->key);
	values[KEY_DIGEST] = DigestGetDatum(&key->digest);
	values[KEY_RESULT] = key->result;
	nulls[KEY_RESULT] = key->result == (Datum) 0;
	values[KEY_PARAMS] = key->params;
	nulls[KEY_PARAMS] = key->params == (Datum) 0;

	if (ItemPointerIsValid(&key->tid))
		key->tid = store_update(store, &key->tid, values, nulls);
	else
		key->tid = store_insert(store, values, nulls);
}

void
key_write_result(Store *store, Key *key, Datum result, TimestampTz now)
{
	/* A key that never had a lease keeps one time. */
	if (key->state == KEY_IS_UNKNOWN)
		key->created_at = now;
	key->state = KEY_IS_COMPLETED;
	key->completed_at = now;
	key->lease_until = NO_TIME;
	key->params = (Datum) 0;
	key->result = result;
	key_write(store, key);
}

TimestampTz
key_expires_at(const Key *key)
{
	if (key->state == KEY_IS_LEASED)
		return key->lease_until;
	return retention_end(key->completed_at, key->issued_at, retention_of(key->scope));
}
