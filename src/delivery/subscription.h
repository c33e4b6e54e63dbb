/*
 * subscription.h
 *	  A subscription's settings.
 */
#ifndef OUTBOX_SUBSCRIPTION_H
#define OUTBOX_SUBSCRIPTION_H

#include "events/reader.h"
#include "nodes/pg_list.h"

#define MAX_LANES 1024

typedef struct Subscription
{
	int32 id;
	text *name;
	bool is_internal; /* its name is under "outbox." */
	Datum *topics;
	int ntopics;
	int32 nlanes;
	int32 max_attempts;
	int64 backoff;
	int64 max_backoff;
	bool dead_holds_key;
	bool paused;
} Subscription;

/* The latest committed settings, or one's own changes.  NULL if there is none. */
extern Subscription *subscription_find(const text *name);

/* The same with a NULL snapshot. */
extern Subscription *subscription_by_id(int32 id, Snapshot snapshot);

/* A user's subscription, or 42704. */
extern Subscription *subscription_require(const text *name);
extern void report_no_subscription(const text *name) pg_attribute_noreturn();

extern List *subscription_list(Snapshot snapshot);

/* Creates one of the extension's own, unless it is there. */
extern void subscribe_internal(const text *name, const text *topic_pattern);

#define EVERY_LANE (-1)

static inline LogFilter
subscription_filter(const Subscription *subscription, int32 lane)
{
	return (LogFilter){subscription->topics, subscription->ntopics, lane, lane == EVERY_LANE ? 0 : subscription->nlanes};
}

#endif
