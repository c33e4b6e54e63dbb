/*
 * outcome.h
 *	  What follows from each thing that a sink reports. sink.h declares those calls.
 */
#ifndef RELAY_OUTCOME_H
#define RELAY_OUTCOME_H

#include "relay/route.h"

/* Once the delivery has its history: decides for each event in doubt whether that costs an attempt. */
extern void outcome_judge_doubts(Delivery *delivery);

/* The event costs an attempt, and is logged with the reason that it holds. */
extern void outcome_refuse(LeasedEvent *leased, int retry_in_ms);

#endif
