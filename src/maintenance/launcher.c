/*
 * launcher.c
 *	  The background process that gives each database a maintenance worker.
 *
 * Only a process connected to a database can tell whether it has the extension,
 * so every database gets a worker now and then, which leaves at once if there is
 * nothing for it.  When workers run short the databases take turns.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/pg_database.h"
#include "core/testing.h"
#include "core/transaction.h"
#include "core/compat.h"
#include "maintenance/launcher.h"
#include "maintenance/maintain.h"
#include "maintenance/worker.h"
#include "postmaster/bgworker.h"
#include "postmaster/interrupt.h"
#include "storage/ipc.h"
#include "storage/shmem.h"
#include "tcop/tcopprot.h"
#include "utils/hsearch.h"
#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/syscache.h"

#define DEFAULT_WORKERS 4
#define TICK_MS 100
#define RESTART_SECONDS 1

/* A worker keeps its database this long before it must make room for another. */
#define TURN_MS 500

/* DROP DATABASE and its kin wait five seconds for other sessions to leave. */
#define EVICTION_MS 2000

#define FIRST_RETRY_MS 1000
#define REVISIT_MS 45000

/* pg_database.datconnlimit after an interrupted DROP DATABASE; older headers have no name for it. */
#define HALF_DROPPED (-2)

typedef struct Database
{
	Oid oid;	 /* the hash key */
	bool listed; /* it takes connections, and is no template */
	bool has_worker;
	bool look_again; /* what its worker finds may be out of date */
	int64 due_ms;	 /* when it should next get a worker */
	int retry_ms;
} Database;

typedef struct Worker
{
	Database *database; /* NULL if this one is not in use */
	BackgroundWorkerHandle *handle;
	int64 started_ms;
	int64 unopposed_ms; /* when last nobody was waiting to have its database alone */
} Worker;

PGDLLEXPORT void outbox_launcher_main(Datum arg);

WorkerState *worker_state = NULL;
bool worker_enabled = true;

static int max_workers = DEFAULT_WORKERS;
static void (*previous_shmem_request)(void);
static shmem_startup_hook_type previous_shmem_startup;

static HTAB *databases;
static bool databases_changed = true;

/* In step with worker_state->slots. */
static Worker workers[MAX_WORKERS];

static void
request_shared_memory(void)
{
	if (previous_shmem_request != NULL)
		previous_shmem_request();
	RequestAddinShmemSpace(sizeof(WorkerState));
}

static void
attach_shared_memory(void)
{
	bool found;

	if (previous_shmem_startup != NULL)
		previous_shmem_startup();
	LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);
	worker_state = ShmemInitStruct("outbox workers", sizeof(WorkerState), &found);
	if (!found)
	{
		pg_atomic_init_u32(&worker_state->installations, 0);
		for (int i = 0; i < MAX_WORKERS; i++)
			pg_atomic_init_u32(&worker_state->slots[i].leave, 0);
	}
	LWLockRelease(AddinShmemInitLock);
}

/* Neither kind of process starts on a standby before it is promoted. */
static BackgroundWorker
describe_process(const char *name, const char *function, int restart_seconds)
{
	BackgroundWorker process = {
		.bgw_flags = BGWORKER_SHMEM_ACCESS | BGWORKER_BACKEND_DATABASE_CONNECTION,
		.bgw_start_time = BgWorkerStart_RecoveryFinished,
		.bgw_restart_time = restart_seconds,
		.bgw_library_name = "outbox",
	};

	strlcpy(process.bgw_name, name, sizeof(process.bgw_name));
	strlcpy(process.bgw_type, name, sizeof(process.bgw_type));
	strlcpy(process.bgw_function_name, function, sizeof(process.bgw_function_name));
	return process;
}

void
launcher_init(void)
{
	BackgroundWorker launcher = describe_process("outbox launcher", "outbox_launcher_main", RESTART_SECONDS);

	DefineCustomBoolVariable("outbox.maintenance_worker",
							 "Whether a background worker maintains the database, when the library is preloaded.",
							 NULL, &worker_enabled, true, PGC_SUSET, 0, NULL, NULL, NULL);
	DefineCustomIntVariable("outbox.max_workers",
							"How many databases are maintained at the same time.",
							NULL, &max_workers, DEFAULT_WORKERS, 0, MAX_WORKERS, PGC_SIGHUP, 0, NULL, NULL, NULL);
	if (!process_shared_preload_libraries_in_progress || IsBinaryUpgrade)
		return;

	compat_hook_shmem_request(request_shared_memory, previous_shmem_request);
	previous_shmem_startup = shmem_startup_hook;
	shmem_startup_hook = attach_shared_memory;
	RegisterBackgroundWorker(&launcher);
}

static void
note_database_change(Datum arg, int cache, uint32 hash)
{
	databases_changed = true;
}

static void
list_databases(void)
{
	Relation catalog = table_open(DatabaseRelationId, AccessShareLock);
	TableScanDesc scan;
	HeapTuple tuple;
	HASH_SEQ_STATUS each;
	Database *database;

	databases_changed = false;
	hash_seq_init(&each, databases);
	while ((database = hash_seq_search(&each)) != NULL)
	{
		if (!database->listed && !database->has_worker)
			hash_search(databases, &database->oid, HASH_REMOVE, NULL);
		else
			database->listed = false;
	}

	scan = table_beginscan_catalog(catalog, 0, NULL);
	while ((tuple = heap_getnext(scan, ForwardScanDirection)) != NULL)
	{
		Form_pg_database row = (Form_pg_database) GETSTRUCT(tuple);
		bool known;

		if (!row->datallowconn || row->datistemplate || row->datconnlimit == HALF_DROPPED)
			continue;
		database = hash_search(databases, &row->oid, HASH_ENTER, &known);
		if (!known)
			*database = (Database){.oid = row->oid, .due_ms = monotonic_ms()};
		database->listed = true;
	}
	table_endscan(scan);
	table_close(catalog, AccessShareLock);
}

/* A database that had no use for a worker may have one now. */
static void
revisit_databases(void)
{
	int64 now = monotonic_ms();
	HASH_SEQ_STATUS each;
	Database *database;

	hash_seq_init(&each, databases);
	while ((database = hash_seq_search(&each)) != NULL)
	{
		database->due_ms = Min(database->due_ms, now);
		database->look_again = true;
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
	if (LockAcquire(&tag, RowExclusiveLock, false, true) == LOCKACQUIRE_NOT_AVAIL)
		return !TEST_DISABLED("worker_eviction");
	LockRelease(&tag, RowExclusiveLock, false);
	return false;
}

static void
ask_to_leave(int slot)
{
	pg_atomic_write_u32(&worker_state->slots[slot].leave, 1);
}

static bool
is_leaving(int slot)
{
	return pg_atomic_read_u32(&worker_state->slots[slot].leave) != 0;
}

static void
worker_ended(Worker *worker, WorkerOutcome outcome)
{
	Database *database = worker->database;
	int64 now = monotonic_ms();
	int delay = 0;

	/* Back off only from a database whose workers keep failing young. */
	if (outcome != WORKER_FAILED || now - worker->started_ms > FIRST_RETRY_MS)
		database->retry_ms = 0;
	if (outcome == WORKER_FAILED)
		delay = database->retry_ms = Min(Max(database->retry_ms * 2, FIRST_RETRY_MS), REVISIT_MS);
	else if (outcome == WORKER_TOO_EARLY)
		delay = FIRST_RETRY_MS;
	else if (outcome == WORKER_NOT_NEEDED && !database->look_again)
		delay = REVISIT_MS;

	database->due_ms = now + delay;
	database->has_worker = false;
	pfree(worker->handle);
	worker->database = NULL;
}

static void
watch_worker(int slot)
{
	Worker *worker = &workers[slot];
	pid_t pid;

	if (GetBackgroundWorkerPid(worker->handle, &pid) == BGWH_STOPPED)
		worker_ended(worker, worker_state->slots[slot].outcome);
	else if (worker->database->listed && !is_wanted_alone(worker->database))
		worker->unopposed_ms = monotonic_ms();
	else if (monotonic_ms() - worker->unopposed_ms < EVICTION_MS)
		ask_to_leave(slot);
	else
		TerminateBackgroundWorker(worker->handle);
}

/* False if outbox.max_workers or max_worker_processes leaves no room. */
static bool
start_worker(Database *database)
{
	BackgroundWorker process = describe_process("outbox worker", "outbox_worker_main", BGW_NEVER_RESTART);
	Worker worker = {.database = database, .started_ms = monotonic_ms(), .unopposed_ms = monotonic_ms()};
	int slot = 0;
	MemoryContext caller;
	bool registered;

	while (slot < max_workers && workers[slot].database != NULL)
		slot++;
	if (slot == max_workers)
		return false;

	worker_state->slots[slot].database = database->oid;
	worker_state->slots[slot].outcome = WORKER_FAILED;
	pg_atomic_write_u32(&worker_state->slots[slot].leave, 0);
	process.bgw_main_arg = Int32GetDatum(slot);
	process.bgw_notify_pid = MyProcPid;

	caller = MemoryContextSwitchTo(TopMemoryContext);
	registered = RegisterDynamicBackgroundWorker(&process, &worker.handle);
	MemoryContextSwitchTo(caller);
	if (registered)
	{
		workers[slot] = worker;
		database->has_worker = true;
		database->look_again = false;
	}
	return registered;
}

static int
compare_due(const ListCell *a, const ListCell *b)
{
	int64 a_due = ((const Database *) lfirst(a))->due_ms;
	int64 b_due = ((const Database *) lfirst(b))->due_ms;

	return (a_due > b_due) - (a_due < b_due);
}

/* Those that have waited longest come first. */
static List *
waiting_databases(void)
{
	int64 now = monotonic_ms();
	List *waiting = NIL;
	HASH_SEQ_STATUS each;
	Database *database;

	hash_seq_init(&each, databases);
	while ((database = hash_seq_search(&each)) != NULL)
	{
		if (database->listed && !database->has_worker && database->due_ms <= now)
			waiting = lappend(waiting, database);
	}
	list_sort(waiting, compare_due);
	return waiting;
}

/* Sees that as many workers are leaving as there are databases without one. */
static void
make_room(int needed)
{
	int64 now = monotonic_ms();

	for (int slot = 0; slot < MAX_WORKERS; slot++)
	{
		if (workers[slot].database != NULL && is_leaving(slot))
			needed--;
	}
	for (int slot = 0; slot < MAX_WORKERS && needed > 0; slot++)
	{
		if (workers[slot].database != NULL && !is_leaving(slot) && now - workers[slot].started_ms >= TURN_MS)
		{
			ask_to_leave(slot);
			needed--;
		}
	}
}

static void
tick(void)
{
	List *waiting;
	ListCell *cell;

	StartTransactionCommand();
	if (databases_changed)
		list_databases();
	for (int slot = 0; slot < MAX_WORKERS; slot++)
	{
		if (workers[slot].database != NULL)
			watch_worker(slot);
	}

	waiting = waiting_databases();
	foreach(cell, waiting)
	{
		/* Having got the lock, look whether the command that held it dropped the database. */
		if (is_wanted_alone(lfirst(cell)))
			continue;
		AcceptInvalidationMessages();
		if (databases_changed)
			break;
		if (!start_worker(lfirst(cell)))
		{
			make_room(list_length(waiting) - foreach_current_index(cell));
			break;
		}
	}
	CommitTransactionCommand();
}

/* A worker reads its settings, those of ALTER DATABASE too, only when it connects. */
static void
reload(void)
{
	ConfigReloadPending = false;
	ProcessConfigFile(PGC_SIGHUP);
	for (int slot = 0; slot < MAX_WORKERS; slot++)
		ask_to_leave(slot);
	revisit_databases();
}

/* The next launcher would know nothing of them. */
static void
stop_workers(int code, Datum arg)
{
	for (int slot = 0; slot < MAX_WORKERS; slot++)
	{
		if (workers[slot].database != NULL)
			TerminateBackgroundWorker(workers[slot].handle);
	}
}

void
outbox_launcher_main(Datum arg)
{
	HASHCTL control = {.keysize = sizeof(Oid), .entrysize = sizeof(Database)};
	uint32 installations = 0;

	pqsignal(SIGHUP, SignalHandlerForConfigReload);
	pqsignal(SIGTERM, die);
	BackgroundWorkerUnblockSignals();
	BackgroundWorkerInitializeConnection(NULL, NULL, 0);

	databases = hash_create("outbox databases", 64, &control, HASH_ELEM | HASH_BLOBS);
	CacheRegisterSyscacheCallback(DATABASEOID, note_database_change, (Datum) 0);
	before_shmem_exit(stop_workers, (Datum) 0);
	for (;;)
	{
		uint32 latest = pg_atomic_read_u32(&worker_state->installations);

		if (ConfigReloadPending)
			reload();
		if (latest != installations)
			revisit_databases();
		installations = latest;
		tick();
		pause_for(TICK_MS);
	}
}
