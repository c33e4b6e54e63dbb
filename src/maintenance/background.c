/*
 * background.c
 *	  What the launcher and the workers have in common: their settings, and how they are started.
 */
#include "postgres.h"

#include "core/compat.h"
#include "maintenance/background.h"
#include "pgstat.h"
#include "storage/ipc.h"
#include "tcop/tcopprot.h"
#include "utils/memutils.h"

#define DEFAULT_WORKERS 4
#define DEFAULT_STEP_WORKERS 4
#define LAUNCHER_RESTART_SECONDS 1

bool worker_enabled = true;
int max_workers = DEFAULT_WORKERS;
int max_step_workers = DEFAULT_STEP_WORKERS;

static bool preloaded = false;

/* No process starts on a standby before it is promoted. */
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

static BackgroundWorker
describe_launcher(void)
{
	return describe_process("outbox launcher", "outbox_launcher_main", LAUNCHER_RESTART_SECONDS);
}

void
background_init(void)
{
	BackgroundWorker launcher = describe_launcher();

	DefineCustomBoolVariable("outbox.maintenance_worker",
							 "Whether a background worker maintains the database.",
							 NULL, &worker_enabled, true, PGC_SUSET, 0, NULL, NULL, NULL);
	DefineCustomIntVariable("outbox.max_workers",
							"How many databases are maintained at the same time.",
							NULL, &max_workers, DEFAULT_WORKERS, 0, MAX_WORKERS, PGC_SIGHUP, 0, NULL, NULL, NULL);
	DefineCustomIntVariable("outbox.max_step_workers",
							"How many functions of sagas run at the same time in one database.",
							NULL, &max_step_workers, DEFAULT_STEP_WORKERS, 1, MAX_STEP_WORKERS, PGC_SUSET, 0,
							NULL, NULL, NULL);
	if (IsBinaryUpgrade)
		return;
	mailboxes_init();
	preloaded = process_shared_preload_libraries_in_progress;
	if (preloaded)
		RegisterBackgroundWorker(&launcher);
}

bool
background_is_preloaded(void)
{
	return preloaded;
}

void
background_start_launcher(void)
{
	BackgroundWorker launcher = describe_launcher();

	/* The postmaster restarts a preloaded one by itself. */
	if (!preloaded && !RegisterDynamicBackgroundWorker(&launcher, NULL))
		note_lack_of_processes(true);
}

bool
child_start(ChildWorker *child, WorkerType type, Oid database, Oid database_owner)
{
	const char *name = type == MAIN_WORKER ? "outbox worker" : "outbox step worker";
	const char *function = type == MAIN_WORKER ? "outbox_worker_main" : "outbox_step_worker_main";
	BackgroundWorker process = describe_process(name, function, BGW_NEVER_RESTART);
	MemoryContext caller;
	bool started;

	child->mailbox = mailbox_open(database, type == MAIN_WORKER);
	if (child->mailbox == NO_MAILBOX)
		return false;
	process.bgw_main_arg = UInt32GetDatum(child->mailbox);
	process.bgw_notify_pid = MyProcPid;
	memcpy(process.bgw_extra, &database_owner, sizeof(Oid));

	caller = MemoryContextSwitchTo(TopMemoryContext);
	started = RegisterDynamicBackgroundWorker(&process, &child->handle);
	MemoryContextSwitchTo(caller);
	if (!started)
		(void) mailbox_close(child->mailbox);
	return started;
}

bool
child_has_ended(ChildWorker *child, WorkerReport *report)
{
	pid_t pid;

	if (child->handle == NULL || GetBackgroundWorkerPid(child->handle, &pid) != BGWH_STOPPED)
		return false;
	*report = mailbox_close(child->mailbox);
	pfree(child->handle);
	child->handle = NULL;
	return true;
}

void
background_connect(MailboxId mailbox)
{
	Oid database = mailbox_listen(mailbox);

	if (!OidIsValid(database))
		proc_exit(0);
	pqsignal(SIGTERM, die);
	BackgroundWorkerUnblockSignals();

	/*
	 * DROP DATABASE WITH (FORCE) fails at once if its caller may not signal one of
	 * the database's processes.  This field decides who may, and gives no rights.
	 */
	memcpy(&MyProc->roleId, MyBgworkerEntry->bgw_extra, sizeof(Oid));
	BackgroundWorkerInitializeConnectionByOid(database, InvalidOid, 0);
	pgstat_report_appname(MyBgworkerEntry->bgw_type);
	SetConfigOption("default_transaction_isolation", "read committed", PGC_SUSET, PGC_S_OVERRIDE);
}
