/*
 * subscribers.h
 *	  Many subscriptions at once, found by topic, for work that passes over the log on behalf of them all.
 */
#ifndef OUTBOX_SUBSCRIBERS_H
#define OUTBOX_SUBSCRIBERS_H

#include "delivery/lane.h"
#include "events/topic_set.h"

typedef struct Subscriber
{
	int index; /* in Subscribers.all */
	LaneSet lanes;
	int64 read_through; /* it has read all its events up to here */
	int64 unread_above; /* and none above here */
} Subscriber;

typedef struct TopicSubscribers
{
	const text *topic;
	List *subscribers;	/* in rising order of unread_above */
	int64 read_through; /* they have all read its events up to here */
	void *state;		/* the caller's; NULL at first */
} TopicSubscribers;

typedef struct Subscribers
{
	Subscriber *all;
	int count;
	HTAB *by_topic;
	TopicSet *patterns;	 /* those of each subscriber in turn */
	int *pattern_owners; /* indexes into "all" */
	TopicSubscribers *last_topic;
	MemoryContext memory;
} Subscribers;

/* Reads the lanes of these subscriptions under an MVCC snapshot, into the current memory context. */
extern Subscribers *subscribers_load(const List *subscriptions, Snapshot snapshot);

/* Those that match the event's topic.  Patterns are tried once for each topic. */
extern TopicSubscribers *subscribers_of(Subscribers *subscribers, const EventRow *event);

/* The lane that the event belongs to. */
#define subscriber_lane(subscriber, event) \
	((subscriber)->lanes.lanes[lane_of_hash((subscriber)->lanes.subscription, event_key_hash(event))])

#endif
