/*
 * link.h
 *	  Connections to participants that never block.
 *
 * A backend keeps them between calls, only to save connecting.
 */
#ifndef OUTBOX_LINK_H
#define OUTBOX_LINK_H

#include "datatype/timestamp.h"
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

/* Gives a link that nobody else is using.  Raises an error if the role has no right to the server. */
extern Link *link_acquire(const Participant *participant);

/* Gives the link back.  One with a statement in flight is closed, since its state is in doubt. */
extern void link_release(Link *link);

/* The statement must be safe to repeat.  The parameter, $1, may be left out with NULL. */
extern void link_send(Link *link, const char *statement, const char *parameter);

/*
 * The same for the one statement that is sent again and again, and that costs more to plan than to run.
 * A connection that is kept prepares it, unless a pooler turns out to lose prepared statements.
 */
extern void link_send_frequent(Link *link, const char *statement, const char *parameter);

/* Does what can be done at once.  NULL until the statement has ended or timed out. */
extern Answer *link_poll(Link *link);

/* Sleeps until one of the links is worth polling, and answers a cancel. */
extern void links_wait(List *links, long timeout_ms);

/* Closes the links that have not been used for a while, since they would block DROP DATABASE there. */
extern void links_close_idle(void);

/* When that will next close one, or DT_NOEND. */
extern TimestampTz links_next_close(void);

#endif
