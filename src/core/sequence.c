/*
 * sequence.c
 *	  The extension's sequences, used without a trace in the caller's session.
 *
 * The server has no call that advances a sequence and leaves lastval() alone,
 * so this file works on the sequence's page.  It follows the same locking and
 * writes the same WAL record as nextval(), and the two can be mixed freely.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/relation.h"
#include "access/xloginsert.h"
#include "catalog/pg_sequence.h"
#include "commands/sequence.h"
#include "core/compat.h"
#include "core/relation_lock.h"
#include "core/sequence.h"
#include "storage/bufmgr.h"
#include "tcop/utility.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/syscache.h"

/* One WAL record covers this many values beyond the one that is taken.  A crash skips those that were not used. */
#define VALUES_LOGGED_AHEAD 32

/* What is kept with a sequence's relcache entry.  The server frees it whenever the sequence is altered. */
typedef struct SequenceCache
{
	int64 increment;
	int64 max;
	Buffer buffer; /* where its page last was */
} SequenceCache;

/* A sequence's only row, in its locked buffer. */
typedef struct SequenceRow
{
	Relation relation;
	SequenceCache *cache;
	Buffer buffer;
	HeapTupleData tuple;
	Form_pg_sequence_data state;
} SequenceRow;

static SequenceCache *
cache_of(Relation relation)
{
	if (relation->rd_amcache == NULL)
	{
		HeapTuple tuple = SearchSysCache1(SEQRELID, ObjectIdGetDatum(RelationGetRelid(relation)));
		SequenceCache *cache;

		if (!HeapTupleIsValid(tuple))
			elog(ERROR, "\"%s\" is not a sequence", RelationGetRelationName(relation));
		cache = MemoryContextAllocZero(CacheMemoryContext, sizeof(SequenceCache));
		cache->increment = ((Form_pg_sequence) GETSTRUCT(tuple))->seqincrement;
		cache->max = ((Form_pg_sequence) GETSTRUCT(tuple))->seqmax;
		ReleaseSysCache(tuple);
		relation->rd_amcache = cache;
	}
	return relation->rd_amcache;
}

static void
lock_row(SequenceRow *row, Relation relation, int buffer_mode)
{
	SequenceCache *cache = cache_of(relation);
	Page page;
	ItemId item;

	if (!BufferIsValid(cache->buffer) ||
		!ReadRecentBuffer(compat_relation_file(relation), MAIN_FORKNUM, 0, cache->buffer))
		cache->buffer = ReadBuffer(relation, 0);
	row->relation = relation;
	row->cache = cache;
	row->buffer = cache->buffer;
	LockBuffer(row->buffer, buffer_mode);
	page = BufferGetPage(row->buffer);
	item = PageGetItemId(page, FirstOffsetNumber);
	row->tuple.t_data = (HeapTupleHeader) PageGetItem(page, item);
	row->tuple.t_len = ItemIdGetLength(item);
	row->state = (Form_pg_sequence_data) GETSTRUCT(&row->tuple);
}

/* Writes a WAL record from which recovery restarts the sequence after "value". */
static void
log_up_to(SequenceRow *row, int64 value)
{
	xl_seq_rec record = {compat_relation_file(row->relation)};
	XLogRecPtr lsn;

	row->state->last_value = value;
	row->state->is_called = true;
	row->state->log_cnt = 0;

	XLogBeginInsert();
	XLogRegisterBuffer(0, row->buffer, REGBUF_WILL_INIT);
	XLogRegisterData((char *) &record, sizeof(record));
	XLogRegisterData((char *) row->tuple.t_data, (int) row->tuple.t_len);
	lsn = XLogInsert(RM_SEQ_ID, XLOG_SEQ_LOG);
	PageSetLSN(BufferGetPage(row->buffer), lsn);
}

static int64
advance(SequenceRow *row, int64 increment)
{
	int64 value = row->state->last_value + (row->state->is_called ? increment : 0);
	int64 logged_ahead = row->state->log_cnt - 1;

	/* Recovery starts at the last checkpoint, so an older record covers nothing. */
	bool must_log = logged_ahead < 0 || !row->state->is_called ||
					PageGetLSN(BufferGetPage(row->buffer)) <= GetRedoRecPtr();

	START_CRIT_SECTION();
	MarkBufferDirty(row->buffer);
	if (must_log)
	{
		logged_ahead = VALUES_LOGGED_AHEAD;
		if (RelationNeedsWAL(row->relation))
			log_up_to(row, value + logged_ahead * increment);
	}
	row->state->last_value = value;
	row->state->is_called = true;
	row->state->log_cnt = logged_ahead;
	END_CRIT_SECTION();
	return value;
}

/* Returns false, and changes nothing, if the value cannot be taken here. */
static bool
try_next(Oid sequence, bool only_from_reserve, int64 *value)
{
	static RelationLock lock;
	SequenceRow row;
	bool can_take;

	PreventCommandIfReadOnly("nextval()");
	lock_relation_once(&lock, sequence, RowExclusiveLock);
	lock_row(&row, relation_open(sequence, NoLock), BUFFER_LOCK_EXCLUSIVE);
	can_take = (row.state->log_cnt > 0 || !only_from_reserve) && row.cache->increment > 0 &&
			   row.state->last_value >= 0 &&
			   (row.cache->max - row.state->last_value) / row.cache->increment > VALUES_LOGGED_AHEAD;
	if (can_take)
		*value = advance(&row, row.cache->increment);
	UnlockReleaseBuffer(row.buffer);
	relation_close(row.relation, NoLock);
	return can_take;
}

int64
sequence_next(Oid sequence)
{
	int64 value;

	/* A sequence that somebody turned round, or that is about to run out, is the server's business. */
	return try_next(sequence, false, &value) ? value : nextval_internal(sequence, false);
}

bool
sequence_next_in_reserve(Oid sequence, int64 *value)
{
	return try_next(sequence, true, value);
}

int64
sequence_last(Oid sequence)
{
	SequenceRow row;
	int64 last;

	/* pg_sequence_last_value() would want a privilege, and hides a value that was only set. */
	lock_row(&row, relation_open(sequence, AccessShareLock), BUFFER_LOCK_SHARE);
	last = row.state->is_called ? row.state->last_value : row.state->last_value - 1;
	UnlockReleaseBuffer(row.buffer);
	relation_close(row.relation, AccessShareLock);
	return last;
}
