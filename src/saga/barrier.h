/*
 * barrier.h
 *	  A participant's record of the steps that it was sent.
 */
#ifndef OUTBOX_SAGA_BARRIER_H
#define OUTBOX_SAGA_BARRIER_H

#include "core/compat.h"
#include "datatype/timestamp.h"

/* Deletes up to "limit" of the scope's records kept from that time or earlier, raises its horizon, and says how many. */
extern int saga_barrier_purge(const text *scope, TimestampTz cutoff, int limit);

#endif
