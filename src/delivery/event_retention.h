/*
 * event_retention.h
 *	  How long each topic's events are kept, and how far back each is still whole.
 */
#ifndef OUTBOX_EVENT_RETENTION_H
#define OUTBOX_EVENT_RETENTION_H

#include "delivery/subscription.h"
#include "events/topic_set.h"

/* All in microseconds. */
typedef struct Retentions
{
	int64 fallback; /* for topics that no pattern matches */
	TopicSet *patterns;
	int64 *of_pattern;
	int64 *distinct; /* every retention that is in use, shortest first */
	int ndistinct;
} Retentions;

/* Reads them into the current memory context.  They stay true while the caller holds the retention lock. */
extern Retentions retentions_load(void);

/* The topic's retention.  "is_own" tells whether a pattern other than '*' gave it. */
extern int64 retention_of_topic(const Retentions *retentions, const text *topic, bool *is_own);

/*
 * Records that these topics lost events that were stored up to these times, while other topics keep theirs for longer.
 * The caller holds the retention lock exclusively.
 */
extern void topic_horizons_raise(Datum *topics, Datum *stored_at, int count);

/* When the youngest purged event was stored that the subscription may match, or DT_NOBEGIN. */
extern TimestampTz subscription_horizon(const Subscription *subscription);

#endif
