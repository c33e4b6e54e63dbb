/*
 * visit.h
 *	  Asking a participant what it has prepared, and making it finish branches.
 *
 * A visit touches none of our tables, and a participant's trouble never raises
 * an error.  Any number of visits go on side by side, so none waits for another.
 */
#ifndef OUTBOX_VISIT_H
#define OUTBOX_VISIT_H

#include "datatype/timestamp.h"
#include "twophase/link.h"

/* A prepared transaction that a participant listed. */
typedef struct Sighting
{
	char *gid;
	int64 xid;
	bool old; /* past outbox.prepared_warning_age */
} Sighting;

/* A branch to finish.  With neither outcome nor error, the visit did not get that far. */
typedef struct Task
{
	char *gid;
	bool commit;
	int64 xid; /* zero if it was never seen prepared */

	const char *outcome; /* committed, aborted, absent or unknown */
	const char *error;
} Task;

typedef struct Visit
{
	MemoryContext memory; /* holds all of it; deleting it ends the visit */
	Participant participant;
	TimestampTz started_at;
	bool done;
	const char *failure; /* why the participant could not be reached */

	const char *pattern; /* set for a listing */
	List *sightings;
	List *tasks;

	/* The rest is for visit.c. */
	Link *link;
	MemoryContextCallback on_delete;
	bool in_flight;
	int next_task;
	bool asking_status;
	int pauses;
	TimestampTz paused_until;
} Visit;

/* Follow it with visit_list(), or with visit_finish() for each branch. */
extern Visit *visit_create(const Participant *participant, bool for_maintenance);

/* Lists the prepared transactions of the participant's database whose gid is LIKE the pattern. */
extern void visit_list(Visit *visit, const char *pattern);
extern void visit_finish(Visit *visit, const char *gid, bool commit, int64 xid);

/* Moves the visits on until one of them is done, or the time is up.  Returns that one, or NULL. */
extern Visit *visits_await(List *visits, long timeout_ms);

/* The same with no limit but the participants' timeouts.  NULL only for an empty list. */
#define visits_await_any(visits) visits_await(visits, INT_MAX)

/* What a listing found under that gid, or NULL. */
extern const Sighting *visit_sighting(const Visit *visit, const char *gid);

#endif
