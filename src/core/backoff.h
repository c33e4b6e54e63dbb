/*
 * backoff.h
 *	  How long to pause after a run of failures.
 *
 * The relay uses this too, so it needs nothing of the server.
 */
#ifndef OUTBOX_BACKOFF_H
#define OUTBOX_BACKOFF_H

#include <stdint.h>

/* "first" after one failure, twice as long after each further one, and never over "longest".  Any unit will do. */
static inline int64_t
backoff_delay(int64_t first, int64_t longest, int failures)
{
	int64_t delay = first;

	for (; failures > 1 && delay > 0 && delay < longest; failures--)
		delay = delay > longest / 2 ? longest : delay * 2;
	return delay < longest ? delay : longest;
}

#endif
