/*
 * maintain.h
 *	  Running each part's maintenance steps as they fall due.
 */
#ifndef OUTBOX_MAINTAIN_H
#define OUTBOX_MAINTAIN_H

typedef struct Schedule Schedule;

/* Every step is due at once.  It lives in the current memory context. */
extern Schedule *schedule_create(void);

/*
 * Runs steps as they fall due, between procedure_begin() and procedure_end().
 * True if work was left when the time ran out.
 */
extern bool schedule_run_for(Schedule *schedule, int64 milliseconds);

/* InvalidOid if this database does not have the extension. */
extern Oid extension_oid(void);

/* A clock that nobody can set back. */
extern int64 monotonic_ms(void);

#endif
