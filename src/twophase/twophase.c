/*
 * twophase.c
 *	  Two-phase commit, as a protocol of the coordinator.
 */
#include "postgres.h"

#include "access/twophase.h"
#include "access/xact.h"
#include "commands/branch_id.h"
#include "commands/coordinator.h"
#include "core/durability.h"
#include "core/errors.h"
#include "core/ids.h"
#include "core/names.h"
#include "core/sql.h"
#include "core/transaction.h"
#include "twophase/resolver.h"
#include "twophase/twophase.h"
#include "utils/memutils.h"

/* An abort needs no answer from the participants, so it does not wait long for one. */
#define ABORT_PATIENCE_MS 500

/* A branch that is being decided, and the job that looks for it at its participant. */
typedef struct Branch
{
	text *name;
	char *gid;
	Participant participant;
	bool forced_to_commit;
	Job *job;
} Branch;

/* The first subtransaction, not rolled back, that wrote a 2PC record. */
static SubTransactionId record_writer = InvalidSubTransactionId;

static void
transaction_event(XactEvent event, void *arg)
{
	if (event == XACT_EVENT_PRE_PREPARE && record_writer != InvalidSubTransactionId)
		ereport(ERROR,
				(errcode(ERRCODE_OUTBOX_WRONG_STATE),
				 errmsg("cannot prepare a transaction that holds the record of a 2PC transaction"),
				 errdetail("Nobody could see the record until this transaction ended, "
						   "and only the record could end it."),
				 errhint("Commit begin_global(), enlist() and decide(), "
						 "and do each branch's work in a transaction of its own.")));
	if (event == XACT_EVENT_COMMIT || event == XACT_EVENT_ABORT)
		record_writer = InvalidSubTransactionId;
}

static void
subtransaction_event(SubXactEvent event, SubTransactionId subtransaction, SubTransactionId parent, void *arg)
{
	if (event == SUBXACT_EVENT_ABORT_SUB && record_writer >= subtransaction)
		record_writer = InvalidSubTransactionId;
}

static void
forbid_prepare(void)
{
	static bool registered = false;

	if (!registered)
	{
		RegisterXactCallback(transaction_event, NULL);
		RegisterSubXactCallback(subtransaction_event, NULL);
		registered = true;
	}
	if (record_writer == InvalidSubTransactionId)
		record_writer = GetCurrentSubTransactionId();
}

/* A branch that could never be resolved is refused before it prepares. */
static void
check_branch(const GlobalRecord *global, NewBranch *branch)
{
	if (branch->participant != NULL)
		(void) participant_options(&(Participant){text_to_cstring(branch->participant), branch->role});
	else if (max_prepared_xacts == 0)
		ereport(ERROR,
				(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				 errmsg("prepared transactions are disabled on this server"),
				 errhint("Set max_prepared_transactions above zero and restart the server.")));
}

/* Those of one participant come together. */
static List *
read_branches(const GlobalRecord *global)
{
	SqlResult *rows = sql_run_latest("SELECT branch, branch_id, participant, enlisted_by, outcome = 'committed'"
									 " FROM outbox.global_branch WHERE global_id = $1"
									 " ORDER BY participant, enlisted_by, branch",
									 SQL_UUID(global->id));
	List *branches = NIL;

	for (uint64 row = 0; row < rows->count; row++)
	{
		Branch *branch = palloc(sizeof(Branch));

		*branch = (Branch){
			.name = sql_text(rows, row, 0),
			.gid = sql_cstring(rows, row, 1),
			.participant = {sql_cstring(rows, row, 2), sql_cstring(rows, row, 3)},
			.forced_to_commit = sql_bool(rows, row, 4),
		};
		branches = lappend(branches, branch);
	}
	return branches;
}

/* Asks all the participants at once what they have prepared for this transaction. */
static void
look_for_branches(const GlobalRecord *global, List *branches, long patience_ms)
{
	TimestampTz deadline = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), (int64) patience_ms);
	List *jobs = NIL;
	Job *job = NULL;
	ListCell *cell;

	foreach(cell, branches)
	{
		Branch *branch = lfirst(cell);

		if (job == NULL || !participant_equal(&job->participant, &branch->participant))
		{
			job = job_create(&branch->participant);
			job_list(job, psprintf("%s%s%%", BRANCH_ID_PATTERN, uuid_to_cstring(global->id)));
			jobs = lappend(jobs, job);
		}
		branch->job = job;
	}
	while ((job = jobs_await(jobs, TimestampDifferenceMilliseconds(GetCurrentTimestamp(), deadline))) != NULL)
		jobs = list_delete_ptr(jobs, job);
}

static void
require_prepared(const GlobalRecord *global, const Branch *branch)
{
	const char *where = participant_describe(&branch->participant);

	if (branch->forced_to_commit || job_find_prepared(branch->job, branch->gid) != NULL)
		return;
	if (branch->job->failure != NULL)
		ereport(ERROR,
				(errcode(ERRCODE_OUTBOX_WRONG_STATE),
				 errmsg("cannot commit global transaction %s: branch %s could not be checked",
						uuid_to_cstring(global->id), quoted(branch->name)),
				 errdetail("Could not reach %s: %s", where, branch->job->failure),
				 errhint("Nothing is decided. Try again, or decide 'abort'.")));
	ereport(ERROR,
			(errcode(ERRCODE_OUTBOX_WRONG_STATE),
			 errmsg("cannot commit global transaction %s: branch %s is not prepared",
					uuid_to_cstring(global->id), quoted(branch->name)),
			 errdetail("No transaction is prepared as '%s' in %s.", branch->gid, where),
			 errhint("Run PREPARE TRANSACTION there first, which needs max_prepared_transactions above zero, "
					 "or decide 'abort'.")));
}

/*
 * Returns the branches, in a memory context of their own.  It is a child of the
 * transaction's, so that after an error the rollback gives their links back.
 */
static void *
check_decision(const GlobalRecord *global, Decision wanted)
{
	MemoryContext memory = AllocSetContextCreate(CurTransactionContext, "outbox decision", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(memory);
	List *branches = read_branches(global);
	ListCell *cell;

	/* For an abort this only learns the transaction ids, by which a branch committed by hand is noticed. */
	look_for_branches(global, branches, wanted == DECISION_COMMIT ? INT_MAX : ABORT_PATIENCE_MS);
	MemoryContextSwitchTo(caller);
	foreach(cell, branches)
	{
		if (wanted == DECISION_COMMIT)
			require_prepared(global, lfirst(cell));
	}
	if (branches == NIL)
		MemoryContextDelete(memory);
	return branches;
}

static void
make_branches_due(const GlobalRecord *global, void *checked)
{
	List *branches = checked;
	TimestampTz now = GetCurrentTimestamp();
	ListCell *cell;

	foreach(cell, branches)
	{
		const Branch *branch = lfirst(cell);
		const PreparedXact *xact = job_find_prepared(branch->job, branch->gid);

		sql_run_latest("UPDATE outbox.global_branch SET due_at = $2, xid = coalesce(nullif($3, 0), xid),"
					   " xid_source = coalesce($4, xid_source) WHERE branch_id = $1",
					   SQL_CSTRING(branch->gid), SQL_TIME(now), SQL_INT8(xact == NULL ? 0 : xact->xid),
					   SQL_CSTRING(xact == NULL ? NULL : participant_xid_source(&branch->participant, xact->server)));
	}
	if (branches != NIL)
		MemoryContextDelete(GetMemoryChunkContext(branches));
}

/* Waits for one of the jobs, records it and takes it off the list. */
static Job *
complete_one(List **jobs)
{
	Job *job = jobs_await_any(*jobs);

	resolver_record(job);
	resolver_warn(job);
	procedure_commit();
	*jobs = list_delete_ptr(*jobs, job);
	return job;
}

static void
resolve_one(const pg_uuid_t *id)
{
	List *jobs = resolver_jobs_for(id);

	if (jobs != NIL)
		durability_barrier();
	while (jobs != NIL)
		(void) complete_one(&jobs);
}

/* A job for all of the participant's unfinished branches, or NULL. */
static Job *
finish_all_at(const Participant *participant)
{
	Job *job = resolver_job_at(participant, DT_NOEND, INT_MAX);

	if (job != NULL)
		durability_barrier();
	return job;
}

/*
 * At each participant it finishes the known branches, then sweeps, and then
 * finishes what the sweep found.  None of them waits for another to get that far.
 */
static void
resolve_all(void)
{
	List *participants = resolver_participants();
	List *jobs = NIL;
	List *last_jobs = NIL;
	ListCell *cell;

	foreach(cell, participants)
	{
		const Participant *participant = &((const KnownParticipant *) lfirst(cell))->participant;
		Job *job = finish_all_at(participant);

		jobs = lappend(jobs, job != NULL ? job : resolver_sweep(participant));
	}
	while (jobs != NIL)
	{
		Job *done = complete_one(&jobs);
		Job *next;

		if (done->failure != NULL || list_member_ptr(last_jobs, done))
			continue;
		next = done->pattern == NULL ? resolver_sweep(&done->participant) : finish_all_at(&done->participant);
		if (next == NULL)
			continue;
		jobs = lappend(jobs, next);
		if (done->pattern != NULL)
			last_jobs = lappend(last_jobs, next);
	}
}

const Protocol twophase_protocol = {
	.name = "2pc",
	.record_written = forbid_prepare,
	.check_branch = check_branch,
	.check_decision = check_decision,
	.decided = make_branches_due,
	.resolve_one = resolve_one,
	.resolve_all = resolve_all,
};

void
twophase_init(void)
{
	DefineCustomIntVariable("outbox.participant_timeout",
							"How long a 2PC participant has to connect, and to answer a statement.",
							NULL, &participant_timeout_ms, participant_timeout_ms, 1, SECS_PER_HOUR * 1000,
							PGC_USERSET, GUC_UNIT_MS, NULL, NULL, NULL);
	protocol_register(&twophase_protocol);
}
