/*
 * resolver.h
 *	  Making jobs from the 2PC records, and recording what they found.
 *
 * Any number of resolvers may run at once, and any of them may stop at any
 * point: whatever a job does, the next one can find out or do again.
 */
#ifndef OUTBOX_RESOLVER_H
#define OUTBOX_RESOLVER_H

#include "twophase/job.h"
#include "utils/uuid.h"

/* A participant that a retained branch names. */
typedef struct KnownParticipant
{
	Participant participant;
	TimestampTz due_at;	  /* of its earliest unfinished branch, or DT_NOEND */
	TimestampTz retry_at; /* DT_NOBEGIN unless it is failing */
} KnownParticipant;

/* All of this coordinator's, except those whose server or role was dropped with nothing left unfinished. */
extern List *resolver_participants(void);

/* Drops what health says about participants that are no longer among those. */
extern void resolver_forget_retired(void);

/* Jobs that finish one transaction's branches.  Call durability_barrier() before any of them moves. */
extern List *resolver_jobs_for(const pg_uuid_t *global_id);

/* Likewise, a job for up to "limit" branches at the participant that are due by that time; NULL if there are none. */
extern Job *resolver_job_at(const Participant *participant, TimestampTz due_by, int limit);

/* A job that looks for branches which prepared after their abort. */
extern Job *resolver_sweep(const Participant *participant);

/*
 * Records a job that is done, and warns of trouble that is new.  Each branch
 * fails alone.  Commit before recording another job, so that locks are taken in order.
 */
extern void resolver_record(Job *job);

/* Warns of the rest of a recorded job's trouble, for a caller who must be told every time. */
extern void resolver_warn(Job *job);

/* Notes that a transaction was seen prepared after that time.  False if no record here covers it. */
extern bool resolver_record_prepared(const Participant *participant, const PreparedXact *xact, TimestampTz seen_after);

/* Records how a decided branch ended, unless better is known already. */
extern void resolver_record_outcome(const char *gid, const char *outcome);

#endif
