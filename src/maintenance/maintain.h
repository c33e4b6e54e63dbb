/*
 * maintain.h
 *	  Running each part's maintenance steps as they fall due.
 */
#ifndef OUTBOX_MAINTAIN_H
#define OUTBOX_MAINTAIN_H

#include "datatype/timestamp.h"

typedef struct Schedule Schedule;

/* Every step is due at once.  It lives in the current memory context. */
extern Schedule *schedule_create(void);

/*
 * Gives each due step one turn, between procedure_begin() and procedure_end().
 * True if one has more to do at once.
 */
extern bool schedule_run(Schedule *schedule);

/* Milliseconds until a step is due. */
extern long schedule_delay(const Schedule *schedule);

/* Whether this database has the extension.  It needs a transaction. */
extern bool extension_exists(void);

#endif
