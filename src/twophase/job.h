/*
 * job.h
 *	  Asking a participant what it has prepared, and making it finish branches.
 *
 * A job is the statements that one participant is sent for one of those ends.
 * It touches none of our tables, and a participant's trouble never raises
 * an error.  Any number of jobs go on side by side, so none waits for another.
 */
#ifndef OUTBOX_JOB_H
#define OUTBOX_JOB_H

#include "datatype/timestamp.h"
#include "twophase/link.h"

/* A prepared transaction that a participant listed. */
typedef struct PreparedXact
{
	char *gid;
	int64 xid;
	char *server; /* for participant_xid_source() */
	bool old;	  /* past outbox.prepared_warning_age */
} PreparedXact;

/* A branch to finish.  With neither outcome nor error, the job did not get that far. */
typedef struct JobBranch
{
	char *gid;
	bool commit;
	int64 xid; /* zero if it was never seen prepared */
	const char *xid_source;

	const char *outcome; /* committed, aborted, absent or unknown */
	const char *error;
	int sqlstate;
	bool reported; /* for the caller: it has warned of the error */
} JobBranch;

typedef struct Job
{
	MemoryContext memory; /* holds all of it; deleting it ends the job */
	Participant participant;
	TimestampTz started_at;
	bool done;
	const char *failure; /* why the participant could not be reached */
	int sqlstate;
	bool reported; /* for the caller: it has warned of the failure */

	const char *pattern; /* set for a listing */
	List *prepared;
	List *branches;
	int next_branch; /* how many of them it has dealt with */

	/* The rest is for job.c. */
	Link *link;
	MemoryContextCallback on_delete;
	bool in_flight;
	bool asking_status;
	int pauses;
	TimestampTz paused_until;
} Job;

/* Follow it with job_list(), or with job_finish() for each branch. */
extern Job *job_create(const Participant *participant);

/* Lists the prepared transactions of the participant's database whose gid is LIKE the pattern. */
extern void job_list(Job *job, const char *pattern);

/* Commits or rolls back a branch.  If it is gone, its transaction id tells how it ended. */
extern void job_finish(Job *job, const char *gid, bool commit, int64 xid, const char *xid_source);

/* Moves the jobs on until one of them is done, or the time is up.  Returns that one, or NULL. */
extern Job *jobs_await(List *jobs, long timeout_ms);

/* The same with no limit but the participants' timeouts.  NULL only for an empty list. */
#define jobs_await_any(jobs) jobs_await(jobs, INT_MAX)

/* What a listing found under that gid, or NULL. */
extern const PreparedXact *job_find_prepared(const Job *job, const char *gid);

#endif
