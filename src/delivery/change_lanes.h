/*
 * change_lanes.h
 *	  Giving a subscription another number of lanes.
 */
#ifndef OUTBOX_CHANGE_LANES_H
#define OUTBOX_CHANGE_LANES_H

#include "delivery/subscription.h"

/* Moves all that it is owed to the new lanes, and updates its row.  The caller has excluded the workers. */
extern void change_lanes(const Subscription *before, int32 nlanes);

#endif
