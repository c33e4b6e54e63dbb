/*
 * stream.c
 *	  Telling a stream's next version from a stale one and from a gap.
 */
#include "postgres.h"

#include "core/access.h"
#include "core/args.h"
#include "core/store.h"
#include "idempotency/turn.h"
#include "utils/builtins.h"
#include "utils/snapmgr.h"

enum
{
	STREAM_REVISION,
	STREAM_LAST_VERSION,
	STREAM_CONSUMER,
	STREAM_NAME,
	STREAM_COLUMNS
};

static TableDef stream_table = {"stream", STREAM_COLUMNS, {"stream_pkey"}};

typedef struct Stream
{
	Store store;
	const text *consumer;
	const text *name;
	uint64 lock;
	int64 revision; /* 0 if it has no row */
	int64 last_version;
	ItemPointerData tid;
	bool is_recent; /* the row is newer than a repeatable snapshot */
} Stream;

/* Reads the newest row, and returns the transaction that is still writing it, if any. */
static TransactionId
probe(Stream *stream)
{
	SnapshotData dirty;
	ScanKeyData keys[2];
	StoreScan scan;
	TransactionId writer = InvalidTransactionId;

	stream->revision = stream->last_version = 0;
	stream->is_recent = false;
	InitDirtySnapshot(dirty);
	store_key_text(&keys[0], 0, stream->consumer);
	store_key_text(&keys[1], 1, stream->name);
	store_scan_begin(&scan, &stream->store, 0, &dirty, keys, lengthof(keys));
	if (store_scan_next(&scan, BackwardScanDirection))
	{
		writer = turn_writer(&dirty);
		stream->revision = DatumGetInt64(scan.values[STREAM_REVISION]);
		stream->last_version = DatumGetInt64(scan.values[STREAM_LAST_VERSION]);
		stream->tid = scan.tuple->t_self;
		stream->is_recent = store_scan_is_recent(&scan);
	}
	store_scan_end(&scan);
	return writer;
}

/* Checks the call, locks and reads the stream that it names, and returns its version argument. */
static int64
open_stream(Stream *stream, FunctionCallInfo fcinfo, const char *function, const char *version_name)
{
	int64 version;

	stream->consumer = arg_name(fcinfo, 0, "consumer");
	stream->name = arg_key(fcinfo, 1, "stream");
	version = DatumGetInt64(arg_required(fcinfo, 2, version_name));
	if (version < 1)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("%s must be greater than zero", version_name),
				 errhint("A stream starts at version 1.")));
	access_require(CAP_CLAIM, stream->consumer);
	require_writable(function);

	stream->lock = lock_id(stream->consumer, stream->name);
	store_open(&stream->store, &stream_table, RowExclusiveLock);
	for (;;)
	{
		TransactionId writer;

		(void) turn_take(LOCK_SPACE_STREAM, stream->lock, true);
		writer = probe(stream);
		if (!TransactionIdIsValid(writer))
			return version;
		turn_give_up(LOCK_SPACE_STREAM, stream->lock);
		(void) turn_await(writer, true);
	}
}

static void
close_stream(Stream *stream)
{
	turn_give_up(LOCK_SPACE_STREAM, stream->lock);
	store_close(&stream->store);
}

/* A stream at its start needs no row. */
static void
set_last_version(Stream *stream, int64 version)
{
	Datum values[STREAM_COLUMNS];
	bool nulls[STREAM_COLUMNS] = {false};

	/* The caller could not see what the earlier versions did. */
	if (stream->is_recent)
		ereport(ERROR,
				(errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				 errmsg("could not serialize access due to a concurrent change of the stream"),
				 errhint("Retry the transaction.")));

	values[STREAM_REVISION] = Int64GetDatum(stream->revision + 1);
	values[STREAM_LAST_VERSION] = Int64GetDatum(version);
	values[STREAM_CONSUMER] = PointerGetDatum(stream->consumer);
	values[STREAM_NAME] = PointerGetDatum(stream->name);
	if (stream->revision > 0)
		store_delete(&stream->store, &stream->tid);
	if (version > 0)
		(void) store_insert(&stream->store, values, nulls);
}

PG_FUNCTION_INFO_V1(outbox_receive_version);
Datum
outbox_receive_version(PG_FUNCTION_ARGS)
{
	Stream stream;
	int64 version = open_stream(&stream, fcinfo, "receive_version", "version");
	const char *verdict = version <= stream.last_version ? "stale" : "gap";

	if (version - 1 == stream.last_version)
	{
		set_last_version(&stream, version);
		verdict = "apply";
	}
	close_stream(&stream);
	PG_RETURN_TEXT_P(cstring_to_text(verdict));
}

PG_FUNCTION_INFO_V1(outbox_reset_stream);
Datum
outbox_reset_stream(PG_FUNCTION_ARGS)
{
	Stream stream;
	int64 next_version = open_stream(&stream, fcinfo, "reset_stream", "next_version");

	if (next_version - 1 != stream.last_version)
		set_last_version(&stream, next_version - 1);
	close_stream(&stream);
	PG_RETURN_VOID();
}
