/*
 * obligation.c
 *	  What a transaction has begun and must finish before it commits.
 *
 * An obligation is freed as soon as one subtransaction level has both its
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

/* The lock table bounds how many are open, at some thousands, so the buckets need not grow. */
#define BUCKETS 1024

typedef struct Obligation
{
	dlist_node in_bucket;
	dlist_node in_recent;
	const OpenWorkKind *kind;
	text *scope;
	text *key;
	int opened_level;
	int closed_level;  /* 0 while it is open */
	int touched_level; /* never less than those two */
} Obligation;

/* One allocation holds the obligation, the caller's data, the scope and the key. */
#define DATA_OFFSET MAXALIGN(sizeof(Obligation))

static MemoryContext memory = NULL;
static dlist_head buckets[BUCKETS];

/* All of them, by falling touched_level: the end of a subtransaction visits only its own. */
static dlist_head recent = DLIST_STATIC_INIT(recent);

static void *
data_of(Obligation *obligation)
{
	return (char *) obligation + DATA_OFFSET;
}

static dlist_head *
bucket_for(const text *scope, const text *key)
{
	return &buckets[lock_id(scope, key) % BUCKETS];
}

static void
forget(Obligation *obligation)
{
	dlist_delete(&obligation->in_bucket);
	dlist_delete(&obligation->in_recent);
	pfree(obligation);
}

static void
settle(Obligation *obligation, ResourceOwner owner)
{
	ResourceOwner caller = CurrentResourceOwner;

	CurrentResourceOwner = owner;
	if (obligation->kind->settled != NULL)
		obligation->kind->settled(data_of(obligation));
	CurrentResourceOwner = caller;
	forget(obligation);
}

static void
require_all_closed(void)
{
	dlist_iter iter;

	dlist_reverse_foreach(iter, &recent)
	{
		Obligation *obligation = dlist_container(Obligation, in_recent, iter.cur);
		const OpenWorkKind *kind = obligation->kind;

		if (obligation->closed_level == 0)
			ereport(ERROR,
					(errcode(ERRCODE_OUTBOX_NOT_COMPLETED),
					 errmsg("outbox.%s() was not followed by outbox.%s() for %s %s in scope %s",
							kind->opened_by, kind->closed_by, kind->noun,
							quoted(obligation->key), quoted(obligation->scope)),
					 errdetail("The transaction is rolled back."),
					 errhint("Call outbox.%s(), do the work and call outbox.%s() in one transaction: with autocommit on, send BEGIN first.",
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
			require_all_closed();
			break;
		case XACT_EVENT_COMMIT:
		case XACT_EVENT_PREPARE:
		case XACT_EVENT_ABORT:
		case XACT_EVENT_PARALLEL_COMMIT:
		case XACT_EVENT_PARALLEL_ABORT:
			while (!dlist_is_empty(&recent))
				forget(dlist_head_element(Obligation, in_recent, &recent));
			break;
	}
}

static void
pass_to_parent(Obligation *obligation, int parent)
{
	obligation->opened_level = Min(obligation->opened_level, parent);
	obligation->closed_level = Min(obligation->closed_level, parent);
	if (obligation->closed_level == obligation->opened_level)
		settle(obligation, ResourceOwnerGetParent(CurTransactionResourceOwner));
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
		Obligation *obligation = dlist_container(Obligation, in_recent, iter.cur);

		if (obligation->touched_level < level)
			break;
		obligation->touched_level = level - 1;
		if (event == SUBXACT_EVENT_COMMIT_SUB)
			pass_to_parent(obligation, level - 1);
		else if (obligation->opened_level >= level)
			forget(obligation);
		else if (obligation->closed_level >= level)
			obligation->closed_level = 0;
	}
}

void *
open_work_begin(const OpenWorkKind *kind, const text *scope, const text *key, Size size)
{
	Size scope_offset = DATA_OFFSET + MAXALIGN(size);
	Size key_offset = scope_offset + MAXALIGN(VARSIZE_ANY(scope));
	Obligation *obligation;

	if (memory == NULL)
	{
		memory = AllocSetContextCreate(TopMemoryContext, "outbox obligations", ALLOCSET_SMALL_SIZES);
		RegisterXactCallback(transaction_ends, NULL);
		RegisterSubXactCallback(subtransaction_ends, NULL);
	}
	obligation = MemoryContextAllocZero(memory, key_offset + VARSIZE_ANY(key));
	obligation->kind = kind;
	obligation->scope = memcpy((char *) obligation + scope_offset, scope, VARSIZE_ANY(scope));
	obligation->key = memcpy((char *) obligation + key_offset, key, VARSIZE_ANY(key));
	obligation->opened_level = obligation->touched_level = GetCurrentTransactionNestLevel();
	dlist_push_head(bucket_for(scope, key), &obligation->in_bucket);
	dlist_push_head(&recent, &obligation->in_recent);
	return data_of(obligation);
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
		Obligation *obligation = dlist_container(Obligation, in_bucket, iter.cur);

		if (obligation->kind == kind && obligation->closed_level == 0 &&
			text_equal(obligation->key, key) && text_equal(obligation->scope, scope))
			return data_of(obligation);
	}
	return NULL;
}

void
open_work_finish(void *data)
{
	Obligation *obligation = (Obligation *) ((char *) data - DATA_OFFSET);

	obligation->closed_level = obligation->touched_level = GetCurrentTransactionNestLevel();
	if (obligation->closed_level == obligation->opened_level)
		settle(obligation, CurTransactionResourceOwner);
	else
		dlist_move_head(&recent, &obligation->in_recent);
}
