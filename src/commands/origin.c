/*
 * origin.c
 *	  Telling a physical copy of the coordinator's server from the server itself.
 *
 * A base backup has the same system identifier and OIDs as its source.  What
 * differs is in the data directory: starting from a backup leaves the file
 * backup_label.old, and ending archive recovery or standby mode starts a new
 * timeline.  outbox.coordinator_origin holds both as the coordinator last saw
 * them, and travels with every backup and standby.  Comparing gives:
 *
 * 1. Same timeline, and no new label: this is the same server.
 * 2. Same timeline, and a new label: a backup was started as it was.  A copy.
 * 3. A timeline that began at a recovery target: point-in-time recovery.  A copy.
 * 4. Any other new timeline: a promoted standby, or a backup that replayed its
 *	  whole archive.  Only the first is the coordinator; see was_promoted_at().
 */
#include "postgres.h"

#include "access/xlog_internal.h"
#include "access/xlogutils.h"
#include "catalog/pg_control.h"
#include "commands/origin.h"
#include "common/hashfn.h"
#include "core/lock.h"
#include "core/sql.h"
#include "core/transaction.h"
#include "storage/fd.h"
#include "utils/memutils.h"

/* What a timeline history file says of a recovery that ran until the WAL ended, or until a promotion. */
#define NO_TARGET_REASON "no recovery target specified"

/* Within LOCK_SPACE_BRANCH, whose other ids are hashes. */
#define ORIGIN_LOCK 0

typedef struct Origin
{
	int64 timeline;
	const char *backup; /* where in the WAL the backup began that the server was started from; or "" */
	const char *copy_mark;
} Origin;

typedef struct TimelineSwitch
{
	XLogRecPtr position;
	XLogReaderState *reader;
	bool by_promotion;
} TimelineSwitch;

/* Once recovery has ended, none of this changes while the server runs. */
static Origin this_server;
static const char *judged_database = NULL;

/* The lines of a file in the data directory; none if it is missing. */
static List *
read_lines(const char *path)
{
	FILE *file = AllocateFile(path, "r");
	List *lines = NIL;
	char line[MAXPGPATH];

	if (file == NULL && errno == ENOENT)
		return NIL;
	while (file != NULL && fgets(line, sizeof(line), file) != NULL)
		lines = lappend(lines, pchomp(line));
	if (file == NULL || ferror(file))
		ereport(ERROR, (errcode_for_file_access(), errmsg("could not read file \"%s\": %m", path)));
	FreeFile(file);
	return lines;
}

/* Gives up, leaving it false, if the WAL there has been recycled. */
static void
read_first_record(void *arg)
{
	TimelineSwitch *change = arg;
	XLogReaderState *reader = change->reader;
	char *problem;

	XLogBeginRead(reader, change->position);
	while (XLogReadRecord(reader, &problem) != NULL && XLogRecGetRmid(reader) == RM_XLOG_ID)
	{
		uint8 kind = XLogRecGetInfo(reader) & ~XLR_INFO_MASK;

		change->by_promotion = kind == XLOG_END_OF_RECOVERY;
		if (change->by_promotion || kind == XLOG_CHECKPOINT_SHUTDOWN)
			return;
	}
}

/*
 * A promotion begins its timeline with an end-of-recovery record, and any other
 * recovery with a checkpoint.  If that WAL is gone, the server is taken for a
 * copy, which is the safe mistake.
 */
static bool
was_promoted_at(XLogRecPtr position)
{
	TimelineSwitch change = {.position = position};

	change.reader = XLogReaderAllocate(wal_segment_size, NULL,
									   XL_ROUTINE(.page_read = read_local_xlog_page, .segment_open = wal_segment_open,
												  .segment_close = wal_segment_close),
									   NULL);
	if (change.reader == NULL)
		ereport(ERROR, (errcode(ERRCODE_OUT_OF_MEMORY), errmsg("out of memory")));
	(void) try_in_subtransaction(read_first_record, &change);
	XLogReaderFree(change.reader);
	return change.by_promotion;
}

/* A history file has a line for each earlier timeline: its number, where it ended, and why. */
static bool
only_promoted_since(int64 earlier, TimeLineID current)
{
	char path[MAXPGPATH];
	List *lines;
	ListCell *cell;

	TLHistoryFilePath(path, current);
	lines = read_lines(path);
	foreach(cell, lines)
	{
		const char *line = lfirst(cell);
		char *rest;
		uint32 timeline = (uint32) strtoul(line, &rest, 10);
		uint32 high = (uint32) strtoul(rest, &rest, 16);
		uint32 low;

		/* A line begins "TIMELINE HIGH/LOW", unless it is blank or a comment. */
		if (*rest != '/' || timeline < earlier)
			continue;
		low = (uint32) strtoul(rest + 1, NULL, 16);
		if (strstr(line, NO_TARGET_REASON) == NULL)
			return false;

		/* The server remembers its own promotion, though only until it stops. */
		if (lnext(lines, cell) == NULL && PromoteIsTriggered())
			return true;
		if (!was_promoted_at((uint64) high << 32 | low))
			return false;
	}
	return lines != NIL;
}

static bool
is_copy_of(const Origin *stored, const Origin *server)
{
	if (server->timeline == stored->timeline)
		return server->backup[0] != '\0' && strcmp(server->backup, stored->backup) != 0;
	return !only_promoted_since(stored->timeline, (TimeLineID) server->timeline);
}

static bool
read_stored(const char *database, Origin *stored)
{
	SqlResult *row = sql_run_latest("SELECT timeline, backup, copy_mark FROM outbox.coordinator_origin"
									" WHERE database = $1",
									SQL_CSTRING(database));

	*stored = (Origin){.copy_mark = ""};
	if (row->count > 0)
		*stored = (Origin){sql_int8(row, 0, 0), text_to_cstring(sql_text(row, 0, 1)),
						   text_to_cstring(sql_text(row, 0, 2))};
	return row->count > 0;
}

const char *
origin_copy_mark(const char *database)
{
	Origin stored;
	Origin server;
	bool is_stored;
	List *label;

	if (judged_database != NULL && strcmp(judged_database, database) == 0)
		return this_server.copy_mark;
	is_stored = read_stored(database, &stored);

	/* A standby only shows what its primary would. */
	if (RecoveryInProgress())
		return stored.copy_mark;

	label = read_lines(BACKUP_LABEL_OLD);
	server = (Origin){compat_timeline(), label == NIL ? "" : linitial(label), stored.copy_mark};
	if (is_stored && is_copy_of(&stored, &server))
	{
		/* Every backend must arrive at the same mark, also before one of them has stored it. */
		char *facts = psprintf("%s " INT64_FORMAT " %s", stored.copy_mark, server.timeline, server.backup);

		server.copy_mark = psprintf(".%08x", hash_bytes((const unsigned char *) facts, (int) strlen(facts)));
	}
	this_server = (Origin){server.timeline, MemoryContextStrdup(TopMemoryContext, server.backup),
						   MemoryContextStrdup(TopMemoryContext, server.copy_mark)};
	judged_database = MemoryContextStrdup(TopMemoryContext, database);
	return this_server.copy_mark;
}

void
origin_record(const char *database)
{
	const char *copy_mark = origin_copy_mark(database);
	Origin stored;

	if (read_stored(database, &stored) && stored.timeline == this_server.timeline &&
		strcmp(stored.backup, this_server.backup) == 0)
		return;

	/* Whoever has the lock is writing the same, and may keep its transaction open for long. */
	if (lock_try(LOCK_SPACE_BRANCH, ORIGIN_LOCK, ExclusiveLock))
		sql_run_latest("INSERT INTO outbox.coordinator_origin VALUES ($1, $2, $3, $4)"
					   " ON CONFLICT (database) DO UPDATE SET timeline = $2, backup = $3, copy_mark = $4",
					   SQL_CSTRING(database), SQL_INT8(this_server.timeline), SQL_CSTRING(this_server.backup),
					   SQL_CSTRING(copy_mark));
}
