/*
 * subscription.h
 *	  A subscription's settings, and the lock on its name.
 *
 * A worker shares that lock while it takes or answers events.  An operator command excludes other commands with it.
 * A command that changes what workers rely on (topics, lanes, on_dead, the cursors) excludes the workers too.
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
	int32 max_leases; /* 0 for no limit */
	int32 max_attempts;
	int64 backoff;
	int64 max_backoff;
	bool dead_holds_key;
	bool paused;
	int64 rewinds;
	int64 never_read_through; /* it has been given no event up to here */
	int64 stamp;			  /* its lanes carry the same */
	TransactionId version;	  /* changes with every operator command that can give workers something to do */
	List *former_lanes;		  /* loaded by former_lanes.c when it needs them */
	bool has_former_lanes_loaded;
} Subscription;

/* The latest committed settings, or one's own changes.  NULL if there is none. */
extern Subscription *subscription_find(const text *name);

/* The same with a NULL snapshot. */
extern Subscription *subscription_by_id(int32 id, Snapshot snapshot);

/* A user's subscription, or 42704.  A NULL snapshot shows the latest. */
extern Subscription *subscription_require(const text *name, Snapshot snapshot);
extern void report_no_subscription(const text *name) pg_attribute_noreturn();

/* All of them, the extension's own too, in order of id. */
extern List *subscription_list(Snapshot snapshot);

/* A worker's share of the lock.  Without "wait" it is false while a command excludes workers, or waits to. */
extern bool subscription_share(const text *name, bool wait);
extern void subscription_unshare(const text *name);

#define EVERY_LANE (-1)

static inline LogFilter
subscription_filter(const Subscription *subscription, int32 lane)
{
	int32 nlanes = lane == EVERY_LANE ? 0 : subscription->nlanes;

	return (LogFilter){subscription->topics, subscription->ntopics, lane, nlanes};
}

#endif
