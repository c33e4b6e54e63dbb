/*
 * request.c
 *	  The life of an idempotency key: claimed, perhaps leased, and completed.
 *
 * A claim without a lease writes nothing.  It is the key's lock and
 * open work in this backend's memory, until completing it writes the row.
 * A claim with a lease writes the row at once.  So do the later claims of a
 * transaction that has many open, since their locks would fill the lock table.
 */
#include "postgres.h"

#include "core/errors.h"
#include "core/names.h"
#include "core/testing.h"
#include "core/key_lock.h"
#include "idempotency/open_work.h"
#include "idempotency/request.h"
#include "idempotency/retention.h"
#include "utils/timestamp.h"

#define MAX_LOCKED_CLAIMS 16
#define MAX_OPEN_CLAIMS 10000

#define OWN_CLAIM_HINT \
	"Write SELECT * FROM outbox.claim(...): (outbox.claim(...)).* calls it once for each column."

/* The open work's data is the Key, without its scope, name and params. */
static void
release_claim(void *data)
{
	const Key *key = data;

	if (key->locked)
		key_lock_release_as(CurrentResourceOwner, LOCK_SPACE_KEY, key->lock);
}

static const OpenWorkKind open_claim = {"key", "claim", "complete", release_claim, MAX_OPEN_CLAIMS};

static void
require_same_params(const Request *request, const Key *key)
{
	if (!digest_matches(&request->digest, DigestGetDatum(&key->digest)))
		ereport(ERROR,
				(errcode(ERRCODE_OUTBOX_PARAMS_DIFFER),
				 errmsg("key %s in scope %s was already used with other params", quoted(request->key),
						quoted(request->scope)),
				 errhint("Send a retry unchanged, and give a new request a new key.")));
}

static void
report_in_progress(const Request *request, bool is_own, const char *detail)
{
	ereport(ERROR,
			(errcode(ERRCODE_OUTBOX_IN_PROGRESS),
			 errmsg("the request with key %s in scope %s is still running", quoted(request->key),
					quoted(request->scope)),
			 errdetail("%s", is_own ? "This transaction has claimed the key and not completed it." : detail),
			 errhint("%s", is_own ? OWN_CLAIM_HINT : "Try again shortly.")));
}

/*
 * False for a repeat of a completed request.  Otherwise the key is locked and
 * filled in for the next attempt, and nothing is written yet.
 */
static bool
begin_attempt(Store *store, const Request *request, Key *key)
{
	const Key *own = open_work_find(&open_claim, request->scope, request->key);
	bool acquired;

	if (own != NULL)
	{
		require_same_params(request, own);
		report_in_progress(request, true, NULL);
	}

	key_init(key, request->scope, request->key);
	acquired = key_acquire(store, key, request->wait);
	if (key->state != KEY_IS_UNKNOWN)
		require_same_params(request, key);
	if (!acquired)
		report_in_progress(request, false, "Another transaction is working on it.");
	if (key->state == KEY_IS_COMPLETED)
		return false;

	if (key->state == KEY_IS_UNKNOWN)
	{
		horizon_check(request->scope, request->key, request->issued_at);
		key->digest = request->digest;
		key->created_at = GetCurrentTimestamp();
	}
	else if (!key->abandoned && key->lease_until > GetCurrentTimestamp())
		report_in_progress(request, key->is_own,
						   psprintf("Its lease ends at %s.", timestamptz_to_str(key->lease_until)));
	else if (key->is_recent)
		ereport(ERROR,
				(errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				 errmsg("could not take over key %s in scope %s", quoted(request->key), quoted(request->scope)),
				 errdetail("Its last attempt is newer than this transaction's snapshot."),
				 errhint("Retry the transaction.")));

	key->issued_at = Max(key->issued_at, request->issued_at);
	key->attempt++;
	key->abandoned = false;
	TEST_POINT("key_claimed");
	return true;
}

static void
write_lease(Store *store, Key *key, int64 lease)
{
	key->state = KEY_IS_LEASED;
	key->lease_until = GetCurrentTimestamp() + lease;
	key_write(store, key);
}

bool
request_claim(const Request *request, Key *key)
{
	Store store;
	bool is_new;

	store_open(&store, &key_table, RowExclusiveLock);
	is_new = begin_attempt(&store, request, key);
	if (is_new && request->lease > 0)
	{
		if (key->params == (Datum) 0)
			key->params = request->params;
		write_lease(&store, key, request->lease);
		key_release(key);
	}
	else if (is_new)
	{
		Key *claim = open_work_begin(&open_claim, key->scope, key->key, sizeof(Key));

		/* No other transaction ever sees this lease, since the claim cannot commit until it is completed. */
		if (open_work_count() > MAX_LOCKED_CLAIMS)
		{
			write_lease(&store, key, 0);
			key_release(key);
		}
		*claim = *key;
		claim->scope = claim->key = NULL;
		claim->params = (Datum) 0;
	}
	store_close(&store);
	return is_new;
}

bool
request_receive(const Request *request, Key *key)
{
	Store store;
	bool is_new;

	store_open(&store, &key_table, RowExclusiveLock);
	is_new = begin_attempt(&store, request, key);
	if (is_new)
		key_write_result(&store, key, (Datum) 0,
						 key->state == KEY_IS_UNKNOWN ? key->created_at : GetCurrentTimestamp());
	key_release(key);
	store_close(&store);
	return is_new;
}

static void
report_wrong_state(const Key *key, const char *state, const char *hint)
{
	ereport(ERROR,
			(errcode(ERRCODE_OUTBOX_WRONG_STATE),
			 errmsg("key %s in scope %s %s", quoted(key->key), quoted(key->scope), state),
			 errhint("%s", hint)));
}

static void
report_lease_lost(const Key *key, int32 attempt)
{
	ereport(ERROR,
			(errcode(ERRCODE_OUTBOX_LEASE_LOST),
			 errmsg("attempt %d does not hold key %s in scope %s", attempt, quoted(key->key), quoted(key->scope)),
			 attempt == key->attempt ? errdetail("It was abandoned.")
									 : errdetail("The latest attempt is %d.", key->attempt),
			 errhint("Stop working on it. outbox.claim() gives the result, or another attempt.")));
}

/* Acquires a key that has a row, on behalf of its latest attempt. */
static void
acquire_as_holder(Store *store, Key *key, int32 attempt)
{
	(void) key_acquire(store, key, true);
	if (key->state == KEY_IS_UNKNOWN)
		report_wrong_state(key, "is not claimed",
						   "Call outbox.claim() first: in the same transaction, unless it takes a lease.");
	if (attempt == 0 && key->state == KEY_IS_COMPLETED)
		report_wrong_state(key, "is already completed", "Call outbox.complete() only when outbox.claim() says is_new.");
	if (attempt == 0)
		report_wrong_state(key, "is claimed with a lease", "Pass the attempt that outbox.claim() returned.");
	if (attempt != key->attempt)
		report_lease_lost(key, attempt);
}

/* This transaction's claim without a lease, if it has one.  It fills in the key. */
static Key *
find_own_claim(Key *key, int32 attempt)
{
	Key *claim = open_work_find(&open_claim, key->scope, key->key);

	if (claim != NULL)
	{
		const text *scope = key->scope;
		const text *name = key->key;

		*key = *claim;
		key->scope = scope;
		key->key = name;
		if (attempt != 0 && attempt != key->attempt)
			report_lease_lost(key, attempt);
	}
	return claim;
}

Datum
request_complete(const text *scope, const text *name, Datum result, int32 attempt)
{
	Store store;
	Key key;
	Key *claim;

	key_init(&key, scope, name);
	claim = find_own_claim(&key, attempt);
	store_open(&store, &key_table, RowExclusiveLock);
	if (claim != NULL)
	{
		key_write_result(&store, &key, result, GetCurrentTimestamp());
		open_work_finish(claim);
	}
	else
	{
		acquire_as_holder(&store, &key, attempt);
		if (key.abandoned)
			report_lease_lost(&key, attempt);
		if (key.state == KEY_IS_LEASED)
			key_write_result(&store, &key, result, GetCurrentTimestamp());
		key_release(&key);
	}
	store_close(&store);
	return key.result;
}

static void
refuse_own_claim(Key *key, int32 attempt)
{
	if (find_own_claim(key, attempt) != NULL)
		report_wrong_state(key, "is claimed by this transaction, without a lease", "Complete it, or roll back.");
}

TimestampTz
request_extend(const text *scope, const text *name, int32 attempt, int64 lease)
{
	Store store;
	Key key;

	key_init(&key, scope, name);
	refuse_own_claim(&key, attempt);
	store_open(&store, &key_table, RowExclusiveLock);
	acquire_as_holder(&store, &key, attempt);
	if (key.abandoned)
		report_lease_lost(&key, attempt);
	if (key.state == KEY_IS_COMPLETED)
		report_wrong_state(&key, "is already completed", "There is no lease left to extend.");
	write_lease(&store, &key, lease);
	key_release(&key);
	store_close(&store);
	return key.lease_until;
}

void
request_abandon(const text *scope, const text *name, int32 attempt)
{
	Store store;
	Key key;

	key_init(&key, scope, name);
	refuse_own_claim(&key, attempt);
	store_open(&store, &key_table, RowExclusiveLock);
	acquire_as_holder(&store, &key, attempt);
	if (key.state == KEY_IS_LEASED && !key.abandoned)
	{
		key.abandoned = true;
		write_lease(&store, &key, 0);
	}
	key_release(&key);
	store_close(&store);
}

/* Opens the table and locks the key, whatever its state.  Purging takes no key's lock, so it is held off. */
static void
open_to_change(Store *store, Key *key, const text *scope, const text *name)
{
	key_init(key, scope, name);
	refuse_own_claim(key, 0);
	retention_hold_off_purge();
	store_open(store, &key_table, RowExclusiveLock);
	key_acquire_to_change(store, key);
}

bool
request_forget(const text *scope, const text *name)
{
	Store store;
	Key key;

	open_to_change(&store, &key, scope, name);
	if (key.state != KEY_IS_UNKNOWN)
		store_delete(&store, &key.tid);
	key_release(&key);
	store_close(&store);
	return key.state != KEY_IS_UNKNOWN;
}

bool
request_erase(const text *scope, const text *name)
{
	Store store;
	Key key;

	open_to_change(&store, &key, scope, name);
	if (key.result != (Datum) 0 || key.params != (Datum) 0)
	{
		key.result = key.params = (Datum) 0;
		key_write(&store, &key);
	}
	key_release(&key);
	store_close(&store);
	return key.state != KEY_IS_UNKNOWN;
}

bool
request_is_open_here(const text *scope, const text *name, TimestampTz *created_at)
{
	const Key *claim = open_work_find(&open_claim, scope, name);

	if (claim != NULL)
		*created_at = claim->created_at;
	return claim != NULL;
}
