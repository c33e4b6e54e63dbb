/*
 * link.h
 *	  Connections to participants that never block.
 *
 * A backend keeps them between calls, only to save connecting.  Maintenance has
 * links of its own, since its statements stay in flight from turn to turn.
 */
#ifndef OUTBOX_LINK_H
#define OUTBOX_LINK_H

#include "twophase/participant.h"
#include "nodes/pg_list.h"

typedef struct Link Link;

/* What a statement gave.  With neither an error nor a failure, it succeeded. */
typedef struct Answer
{
	const char *failure; /* why the participant gave no answer */
	const char *error;	 /* or the error that it answered with */
	int sqlstate;
	int nrows;
	int ncolumns;
	char **values; /* row by row, as text or NULL */
} Answer;

/* Checks the role's right to the server each time, and raises an error if it has none. */
extern Link *link_acquire(const Participant *participant, bool for_maintenance);

/* A link with a statement in flight is closed, since its state is in doubt. */
extern void link_release(Link *link);

/* The statement must be safe to repeat.  The parameter, $1, may be left out with NULL. */
extern void link_send(Link *link, const char *statement, const char *parameter);

/* Does what can be done at once.  NULL until the statement has ended or timed out. */
extern Answer *link_poll(Link *link);

/* Sleeps until one of the links is worth polling, and answers a cancel. */
extern void links_wait(List *links, long timeout_ms);

/* Closes the links that maintenance has not used for a while: they would block DROP DATABASE there. */
extern void links_close_idle(void);

#endif
