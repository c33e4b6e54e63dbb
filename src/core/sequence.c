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
#include "core/sequence.h"
#include "storage/bufmgr.h"
#include "tcop/utility.h"
#include "utils/rel.h"
#include "utils/syscache.h"

/* One WAL record covers this many values beyond the one that is taken.  A crash skips those that were not used. */
#define VALUES_LOGGED_AHEAD 32

/* A sequence's only row, in its locked buffer. */
typedef struct SequenceRow
{
	Relation relation;
	Buffer buffer;
	HeapTupleData tuple;
	Form_pg_sequence_data state;
} SequenceRow;

static void
lock_row(SequenceRow *row, Relation relation, int buffer_mode)
{
	Page page;
	ItemId item;

	if (relation->rd_rel->relkind != RELKIND_SEQUENCE)
		elog(ERROR, "\"%s\" is not a sequence", RelationGetRelationName(relation));
	row->relation = relation;
	row->buffer = ReadBuffer(relation, 0);
	LockBuffer(row->buffer, buffer_mode);
	page = BufferGetPage(row->buffer);
	item = PageGetItemId(page, FirstOffsetNumber);
	row->tuple.t_data = (HeapTupleHeader) PageGetItem(page, item);
	row->tuple.t_len = ItemIdGetLength(item);
	row->state = (Form_pg_sequence_data) GETSTRUCT(&row->tuple);
}

static FormData_pg_sequence
settings_of(Oid sequence)
{
	HeapTuple tuple = SearchSysCache1(SEQRELID, ObjectIdGetDatum(sequence));
	FormData_pg_sequence settings = {0};

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for sequence %u", sequence);
	settings.seqincrement = ((Form_pg_sequence) GETSTRUCT(tuple))->seqincrement;
	settings.seqmax = ((Form_pg_sequence) GETSTRUCT(tuple))->seqmax;
	ReleaseSysCache(tuple);
	return settings;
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

int64
sequence_next(Oid sequence)
{
	Relation relation = relation_open(sequence, RowExclusiveLock);
	FormData_pg_sequence settings = settings_of(sequence);
	SequenceRow row;
	bool has_room;
	int64 value = 0;

	PreventCommandIfReadOnly("nextval()");
	lock_row(&row, relation, BUFFER_LOCK_EXCLUSIVE);
	has_room = settings.seqincrement > 0 && row.state->last_value >= 0 &&
			   (settings.seqmax - row.state->last_value) / settings.seqincrement > VALUES_LOGGED_AHEAD;
	if (has_room)
		value = advance(&row, settings.seqincrement);
	UnlockReleaseBuffer(row.buffer);
	relation_close(relation, NoLock);

	/* A sequence that somebody turned round, or that is about to run out, is the server's business. */
	return has_room ? value : nextval_internal(sequence, false);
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
