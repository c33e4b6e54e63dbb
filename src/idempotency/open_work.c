/*
 * open_work.c
 *	  What a transaction has begun and must finish before it commits.
 *
 * An entry is freed as soon as one subtransaction level has both its
 * opening and its closing, so memory follows the number that are open.
 */
#include "postgres.h"

#include "access/xact.h"
#include "core/errors.h"
#include "core/lock.h"
#include "core/names.h"
#include "idempotency/open_work.h"
#include "lib/ilist.h"
#include "utils/memutils.h"
#include "utils/resowner.h"

/* The limits keep the count to some thousands, so the buckets need not grow. */
#define BUCKETS 1024
#define DEFAULT_LIMIT 256

typedef struct OpenWork
{
	dlist_node in_bucket;
	dlist_node in_recent;
	const OpenWorkKind *kind;
	text *scope;
	text *key;
	int opened_level;
	int closed_level;  /* 0 while it is open */
	int touched_level; /* never less than those two */
} OpenWork;

/* One allocation holds the entry, the caller's data, the scope and the key. */
#define DATA_OFFSET MAXALIGN(sizeof(OpenWork))

static MemoryContext memory = NULL;
static dlist_head buckets[BUCKETS];
static int count = 0;

/* All of them, by falling touched_level: the end of a subtransaction visits only its own. */
static dlist_head recent = DLIST_STATIC_INIT(recent);

static void *
data_of(OpenWork *work)
{
	return (char *) work + DATA_OFFSET;
}

static dlist_head *
bucket_for(const text *scope, const text *key)
{
	return &buckets[lock_id(scope, key) % BUCKETS];
}

static void
forget(OpenWork *work)
{
	dlist_delete(&work->in_bucket);
	dlist_delete(&work->in_recent);
	pfree(work);
	count--;
}

static void
settle(OpenWork *work, ResourceOwner owner)
{
	ResourceOwner caller = CurrentResourceOwner;

	CurrentResourceOwner = owner;
	if (work->kind->settled != NULL)
		work->kind->settled(data_of(work));
	CurrentResourceOwner = caller;
	forget(work);
}

void
open_work_require_finished(void)
{
	dlist_iter iter;

	dlist_reverse_foreach(iter, &recent)
	{
		OpenWork *work = dlist_container(OpenWork, in_recent, iter.cur);
		const OpenWorkKind *kind = work->kind;

		if (work->closed_level == 0)
			ereport(ERROR,
					(errcode(ERRCODE_OUTBOX_NOT_COMPLETED),
					 errmsg("outbox.%s() was not followed by outbox.%s() for %s %s in scope %s", kind->opened_by,
							kind->closed_by, kind->noun, quoted(work->key), quoted(work->scope)),
					 errdetail("The transaction is rolled back."),
					 errhint("Call outbox.%s(), do the work and call outbox.%s() in one transaction: with "
							 "autocommit on, send BEGIN first.",
							 kind->opened_by, kind->closed_by)));
	}
}

static void
transaction_ends(XactEvent event, void *arg)
{
	switch (event)
	{
		case XACT_EVENT_PRE_COMMIT:
		case XACT_EVENT_PRE_PREPARE:
		case XACT_EVENT_PARALLEL_PRE_COMMIT:
			open_work_require_finished();
			break;
		case XACT_EVENT_COMMIT:
		case XACT_EVENT_PREPARE:
		case XACT_EVENT_ABORT:
		case XACT_EVENT_PARALLEL_COMMIT:
		case XACT_EVENT_PARALLEL_ABORT:
			while (!dlist_is_empty(&recent))
				forget(dlist_head_element(OpenWork, in_recent, &recent));
			break;
	}
}

static void
pass_to_parent(OpenWork *work, int parent)
{
	work->opened_level = Min(work->opened_level, parent);
	work->closed_level = Min(work->closed_level, parent);
	if (work->closed_level == work->opened_level)
		settle(work, ResourceOwnerGetParent(CurTransactionResourceOwner));
}

static void
subtransaction_ends(SubXactEvent event, SubTransactionId id, SubTransactionId parent_id, void *arg)
{
	int level = GetCurrentTransactionNestLevel();
	dlist_mutable_iter iter;

	if (event != SUBXACT_EVENT_COMMIT_SUB && event != SUBXACT_EVENT_ABORT_SUB)
		return;
	dlist_foreach_modify(iter, &recent)
	{
		OpenWork *work = dlist_container(OpenWork, in_recent, iter.cur);

		if (work->touched_level < level)
			break;
		work->touched_level = level - 1;
		if (event == SUBXACT_EVENT_COMMIT_SUB)
			pass_to_parent(work, level - 1);
		else if (work->opened_level >= level)
			forget(work);
		else if (work->closed_level >= level)
			work->closed_level = 0;
	}
}

void *
open_work_begin(const OpenWorkKind *kind, const text *scope, const text *key, Size size)
{
	Size scope_offset = DATA_OFFSET + MAXALIGN(size);
	Size key_offset = scope_offset + MAXALIGN(VARSIZE_ANY(scope));
	int limit = kind->limit > 0 ? kind->limit : DEFAULT_LIMIT;
	OpenWork *work;

	if (count >= limit)
		ereport(ERROR,
				(errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				 errmsg("too many calls of outbox.%s() are open in this transaction", kind->opened_by),
				 errdetail("The limit is %d.", limit),
				 errhint("Follow each with outbox.%s() before making more.", kind->closed_by)));
	if (memory == NULL)
	{
		memory = AllocSetContextCreate(TopMemoryContext, "outbox open work", ALLOCSET_SMALL_SIZES);
		RegisterXactCallback(transaction_ends, NULL);
		RegisterSubXactCallback(subtransaction_ends, NULL);
	}
	work = MemoryContextAllocZero(memory, key_offset + VARSIZE_ANY(key));
	work->kind = kind;
	work->scope = memcpy((char *) work + scope_offset, scope, VARSIZE_ANY(scope));
	work->key = memcpy((char *) work + key_offset, key, VARSIZE_ANY(key));
	work->opened_level = work->touched_level = GetCurrentTransactionNestLevel();
	dlist_push_head(bucket_for(scope, key), &work->in_bucket);
	dlist_push_head(&recent, &work->in_recent);
	count++;
	return data_of(work);
}

int
open_work_count(void)
{
	return count;
}

void *
open_work_find(const OpenWorkKind *kind, const text *scope, const text *key)
{
	dlist_head *bucket;
	dlist_iter iter;

	if (dlist_is_empty(&recent))
		return NULL;
	bucket = bucket_for(scope, key);
	dlist_foreach(iter, bucket)
	{
		OpenWork *work = dlist_container(OpenWork, in_bucket, iter.cur);

		if (work->kind == kind && work->closed_level == 0 &&
			text_equal(work->key, key) && text_equal(work->scope, scope))
			return data_of(work);
	}
	return NULL;
}

void
open_work_finish(void *data)
{
	OpenWork *work = (OpenWork *) ((char *) data - DATA_OFFSET);

	work->closed_level = work->touched_level = GetCurrentTransactionNestLevel();
	if (work->closed_level == work->opened_level)
		settle(work, CurTransactionResourceOwner);
	else
		dlist_move_head(&recent, &work->in_recent);
}
