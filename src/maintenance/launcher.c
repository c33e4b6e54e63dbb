/*
 * launcher.c
 *	  The background process that gives a database its maintenance worker.
 *
 * It is connected to no database, so it is never in the way of one.  It starts a
 * worker when a commit asks for one, or at the time that the last worker named.
 * It replaces a worker that fails, ends one whose database is wanted alone, and
 * shares outbox.max_workers among the databases.  Unless the library is
 * preloaded, the first call starts it, and it ends when no database needs it.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/pg_database.h"
#include "core/backoff.h"
#include "core/compat.h"
#include "core/transaction.h"
#include "maintenance/background.h"
#include "postmaster/interrupt.h"
#include "storage/ipc.h"
#include "tcop/tcopprot.h"
#include "utils/hsearch.h"
#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

/* How often it looks at running workers, and with none, for new databases. */
#define TICK_MS 100
#define LONGEST_PAUSE_MS 1000

/* A worker keeps its database this long before it must make room for another. */
#define SHORTEST_STAY_MS 500

/* DROP DATABASE and its kin wait five seconds for other sessions to leave. */
#define EVICTION_MS 2000

#define FIRST_RETRY_MS 1000
#define LAST_RETRY_MS 45000

/* pg_database.datconnlimit after an interrupted DROP DATABASE; older headers have no name for it. */
#define HALF_DROPPED (-2)

typedef struct Database
{
	Oid oid; /* the hash key */
	Oid owner;
	bool listed;			/* it takes connections, and is no template */
	bool has_work;			/* a commit has asked for its next worker */
	TimestampTz due_at;		/* when it should next get a worker, or DT_NOEND */
	TimestampTz not_before; /* after a worker that failed or was of no use */
	int failures;			/* in a row, of workers that had only just started */

	ChildWorker worker;
	TimestampTz asked_at; /* when it was first asked to leave, or DT_NOEND */
	TimestampTz started_at;
	TimestampTz unopposed_at; /* when last nobody was waiting to have the database alone */
} Database;

PGDLLEXPORT void outbox_launcher_main(Datum arg);

static HTAB *databases;
static bool databases_changed = true;
static int nworkers = 0;

static void
note_database_change(Datum arg, int cache, uint32 hash)
{
	databases_changed = true;
}

static List *
all_databases(void)
{
	List *all = NIL;
	HASH_SEQ_STATUS each;
	Database *database;

	hash_seq_init(&each, databases);
	while ((database = hash_seq_search(&each)) != NULL)
		all = lappend(all, database);
	return all;
}

static void
ask_to_leave(Database *database)
{
	if (database->worker.handle == NULL)
		return;
	mailbox_ask_to_leave(database->worker.mailbox);
	if (database->asked_at == DT_NOEND)
		database->asked_at = GetCurrentTimestamp();
}

static void
make_due(Database *database)
{
	TimestampTz now = GetCurrentTimestamp();

	database->due_at = Min(database->due_at, now);
}

static void
list_database(Form_pg_database row)
{
	bool known;
	Database *database = hash_search(databases, &row->oid, HASH_ENTER, &known);

	if (!known)
	{
		*database = (Database){.oid = row->oid, .due_at = DT_NOEND};
		if (background_is_preloaded())
			make_due(database);
	}

	/* A worker can be signalled by the role that owned its database when it started. */
	if (database->owner != row->datdba)
		ask_to_leave(database);
	database->owner = row->datdba;
	database->listed = true;
}

static void
list_databases(void)
{
	MemoryContext caller = CurrentMemoryContext;
	Relation catalog;
	TableScanDesc scan;
	HeapTuple tuple;
	ListCell *cell;

	StartTransactionCommand();
	databases_changed = false;
	foreach(cell, all_databases())
	{
		Database *database = lfirst(cell);

		if (!database->listed && database->worker.handle == NULL)
			hash_search(databases, &database->oid, HASH_REMOVE, NULL);
		else
			database->listed = false;
	}

	catalog = table_open(DatabaseRelationId, AccessShareLock);
	scan = table_beginscan_catalog(catalog, 0, NULL);
	while ((tuple = heap_getnext(scan, ForwardScanDirection)) != NULL)
	{
		Form_pg_database row = (Form_pg_database) GETSTRUCT(tuple);

		if (row->datallowconn && !row->datistemplate && row->datconnlimit != HALF_DROPPED)
			list_database(row);
	}
	table_endscan(scan);
	table_close(catalog, AccessShareLock);
	CommitTransactionCommand();
	MemoryContextSwitchTo(caller);
}

/* The requests are taken before the databases are listed, so that each names a database that the list has. */
static void
read_requests(void)
{
	bool lost;
	List *requests = launcher_take_requests(&lost);
	ListCell *cell;

	AcceptInvalidationMessages();
	if (databases_changed)
		list_databases();
	foreach(cell, requests)
	{
		const WorkerRequest *request = lfirst(cell);
		Database *database = hash_search(databases, &request->database, HASH_FIND, NULL);

		if (database == NULL)
			continue;
		database->has_work |= request->has_work;
		if (request->has_work || database->due_at == DT_NOEND)
			make_due(database);
	}
	if (lost)
	{
		foreach(cell, all_databases())
			make_due(lfirst(cell));
	}
}

/*
 * Dropping, copying, renaming and moving a database each lock it against new
 * connections, and then wait for the old ones to leave.
 */
static bool
is_wanted_alone(const Database *database)
{
	LOCKTAG tag;

	SET_LOCKTAG_OBJECT(tag, InvalidOid, DatabaseRelationId, database->oid, 0);
	if (LockAcquire(&tag, RowExclusiveLock, true, true) == LOCKACQUIRE_NOT_AVAIL)
		return true;
	LockRelease(&tag, RowExclusiveLock, true);
	return false;
}

static void
worker_ended(Database *database, const WorkerReport *report)
{
	TimestampTz now = GetCurrentTimestamp();

	nworkers--;
	if (!report->failed || TimestampDifferenceExceeds(database->started_at, now, FIRST_RETRY_MS))
		database->failures = 0;
	database->has_work |= report->has_unread_mail;
	database->due_at = Min(database->due_at, Max(report->return_at, now));
	if (report->failed || report->has_unread_mail)
		make_due(database);

	if (report->failed)
		database->not_before =
			TimestampTzPlusMilliseconds(now, backoff_delay(FIRST_RETRY_MS, LAST_RETRY_MS, ++database->failures));
	else if (report->return_at == DT_NOEND)
		database->not_before = TimestampTzPlusMilliseconds(now, FIRST_RETRY_MS);
	else
		database->not_before = TimestampTzPlusMilliseconds(database->started_at, TICK_MS);
}

static void
watch_worker(Database *database)
{
	TimestampTz now = GetCurrentTimestamp();
	WorkerReport report;

	if (child_has_ended(&database->worker, &report))
		worker_ended(database, &report);
	else if (database->listed && !is_wanted_alone(database))
		database->unopposed_at = now;
	else if (!TimestampDifferenceExceeds(database->unopposed_at, now, EVICTION_MS))
		ask_to_leave(database);
	else
		TerminateBackgroundWorker(database->worker.handle);
}

/* False if outbox.max_workers or max_worker_processes leaves no room. */
static bool
start_worker(Database *database)
{
	bool started;

	if (nworkers >= max_workers)
		return false;
	started = child_start(&database->worker, MAIN_WORKER, database->oid, database->owner);

	/* With even one worker the databases share it, and each is still maintained. */
	note_lack_of_processes(!started && nworkers == 0);
	if (!started)
		return false;

	/* This has the worker stay for a while, where one that comes only to purge leaves at once. */
	if (database->has_work)
		mailbox_put(database->worker.mailbox, WORK_ROUTINE, DUE_NOW);
	nworkers++;
	database->has_work = false;
	database->due_at = database->asked_at = DT_NOEND;
	database->started_at = database->unopposed_at = GetCurrentTimestamp();
	return true;
}

static int
compare_due(const ListCell *a, const ListCell *b)
{
	return timestamp_cmp_internal(((const Database *) lfirst(a))->due_at, ((const Database *) lfirst(b))->due_at);
}

/* One that waits for a slow function to return makes no room. */
static bool
is_about_to_leave(const Database *database, TimestampTz now)
{
	return database->asked_at != DT_NOEND && !TimestampDifferenceExceeds(database->asked_at, now, SHORTEST_STAY_MS);
}

/* Sees that as many workers are leaving as there are databases without one. */
static void
make_room(List *served, int needed)
{
	TimestampTz now = GetCurrentTimestamp();
	ListCell *cell;

	foreach(cell, served)
		needed -= is_about_to_leave(lfirst(cell), now);
	foreach(cell, served)
	{
		Database *database = lfirst(cell);

		if (needed > 0 && database->asked_at == DT_NOEND &&
			TimestampDifferenceExceeds(database->started_at, now, SHORTEST_STAY_MS))
		{
			ask_to_leave(database);
			needed--;
		}
	}
}

/* Those that have waited longest come first. */
static void
start_workers(List *waiting, List *served)
{
	ListCell *cell;

	list_sort(waiting, compare_due);
	foreach(cell, waiting)
	{
		/* Having got the lock, look whether the command that held it dropped the database. */
		if (is_wanted_alone(lfirst(cell)))
			continue;
		AcceptInvalidationMessages();
		if (databases_changed)
			return;
		if (!start_worker(lfirst(cell)))
		{
			make_room(served, list_length(waiting) - foreach_current_index(cell));
			return;
		}
	}
}

/* Returns when there is next something to do, or DT_NOEND if no database needs the launcher. */
static TimestampTz
tend_databases(void)
{
	TimestampTz next = DT_NOEND;
	List *waiting = NIL;
	List *served = NIL;
	ListCell *cell;

	foreach(cell, all_databases())
	{
		Database *database = lfirst(cell);
		TimestampTz now;
		TimestampTz due_at;

		if (database->worker.handle != NULL)
			watch_worker(database);
		now = GetCurrentTimestamp();

		/* The clock was set back. */
		if (database->started_at > now)
			database->started_at = database->not_before = now;
		due_at = Max(database->due_at, database->not_before);
		if (database->worker.handle != NULL)
			served = lappend(served, database);
		else if (!database->listed || max_workers == 0)
			continue;
		else if (due_at <= now)
			waiting = lappend(waiting, database);
		else
			next = Min(next, database->not_before > now ? database->not_before : due_at);
	}
	start_workers(waiting, served);
	if (waiting != NIL || served != NIL)
		next = Min(next, TimestampTzPlusMilliseconds(GetCurrentTimestamp(), TICK_MS));
	return next;
}

/* A worker reads its settings, those of ALTER DATABASE too, only when it connects. */
static void
reload(void)
{
	ListCell *cell;

	ConfigReloadPending = false;
	ProcessConfigFile(PGC_SIGHUP);
	foreach(cell, all_databases())
	{
		Database *database = lfirst(cell);

		ask_to_leave(database);
		if (background_is_preloaded() || database->started_at != 0)
			make_due(database);
	}
}

/* The next launcher would know nothing of them. */
static void
stop_workers(int code, Datum arg)
{
	ListCell *cell;

	foreach(cell, all_databases())
	{
		const Database *database = lfirst(cell);

		if (database->worker.handle != NULL)
			TerminateBackgroundWorker(database->worker.handle);
	}
	(void) launcher_unregister(true);
}

/* Returning from here ends the launcher for good.  After an error or a signal the postmaster starts it again. */
void
outbox_launcher_main(Datum arg)
{
	HASHCTL control = {.keysize = sizeof(Oid), .entrysize = sizeof(Database)};
	MemoryContext tick_memory = AllocSetContextCreate(TopMemoryContext, "outbox launcher", ALLOCSET_DEFAULT_SIZES);

	pqsignal(SIGHUP, SignalHandlerForConfigReload);
	pqsignal(SIGTERM, die);
	BackgroundWorkerUnblockSignals();
	BackgroundWorkerInitializeConnection(NULL, NULL, 0);

	databases = hash_create("outbox databases", 64, &control, HASH_ELEM | HASH_BLOBS);
	CacheRegisterSyscacheCallback(DATABASEOID, note_database_change, (Datum) 0);
	if (!launcher_register())
		return;
	before_shmem_exit(stop_workers, (Datum) 0);
	for (;;)
	{
		TimestampTz next;
		TimestampTz now;

		MemoryContextSwitchTo(tick_memory);
		if (ConfigReloadPending)
			reload();
		read_requests();
		next = tend_databases();
		if (next == DT_NOEND && !background_is_preloaded() && launcher_unregister(false))
			return;
		MemoryContextReset(tick_memory);

		now = GetCurrentTimestamp();
		pause_for(TimestampDifferenceMilliseconds(now, Min(next, TimestampTzPlusMilliseconds(now, LONGEST_PAUSE_MS))));
	}
}
