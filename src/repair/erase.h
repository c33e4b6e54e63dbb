/*
 * erase.h
 *	  Removing events, whatever their state, and the error texts about them.
 */
#ifndef OUTBOX_ERASE_EVENTS_H
#define OUTBOX_ERASE_EVENTS_H

#include "repair/find.h"

/*
 * Returns how many of them still existed.  A lane that has stored or leased one stays locked until the transaction
 * ends.  The caller has checked the capability, and records the intervention.
 */
extern int64 events_erase(FoundEvents *events);

#endif
