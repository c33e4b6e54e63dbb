/*
 * resolver.h
 *	  Making visits from the 2PC records, and recording what they found.
 *
 * Any number of resolvers may run at once, and any of them may stop at any
 * point: whatever a visit does, the next one can find out or do again.
 */
#ifndef OUTBOX_RESOLVER_H
#define OUTBOX_RESOLVER_H

#include "twophase/visit.h"
#include "utils/uuid.h"

/* A participant that a retained branch names. */
typedef struct KnownParticipant
{
	Participant participant;
	bool has_due_branches;
	bool failing;
	bool backing_off;
} KnownParticipant;

extern List *resolver_participants(void);

/* Drops what health says about participants that are no longer among those. */
extern void resolver_forget_retired(void);

/*
 * Visits that finish branches: those of one transaction, or those at one
 * participant, where maintenance takes a batch of the ones that are due.  NULL
 * if there are none.  Call durability_barrier() before any of them moves.
 */
extern List *resolver_visits_for(const pg_uuid_t *global_id);
extern Visit *resolver_visit_to(const Participant *participant, bool for_maintenance);

/* A visit that looks for branches which prepared after their abort. */
extern Visit *resolver_sweep(const Participant *participant, bool for_maintenance);

/* Records a visit that is done.  Commit before recording another, so that locks are taken in order. */
extern void resolver_record(const Visit *visit, bool for_maintenance);

/* Notes that a gid is prepared with that id, as of that time.  False if no record here covers it. */
extern bool resolver_record_sighting(const Participant *participant, const Sighting *sighting, TimestampTz seen_after);
extern void resolver_record_outcome(const char *gid, const char *outcome);

#endif
