/*
 * maintain.h
 *	  --maintain: calls outbox.maintain() on a connection of its own.
 */
#ifndef RELAY_MAINTAIN_H
#define RELAY_MAINTAIN_H

#include "relay/session.h"

/* Times are now_ms(). */
typedef struct Maintainer
{
	Session session;
	bool drains;
	int64_t started_at;
	int64_t next_call_at;
	int64_t maintained_since; /* when the last call that has finished began */
} Maintainer;

/* The body of its session's run(). Returns NULL, or the message of an error that waiting will not mend. */
extern const char *maintainer_run(Maintainer *maintainer);

#endif
