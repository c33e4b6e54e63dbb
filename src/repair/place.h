/*
 * place.h
 *	  Where a subscription keeps some events, and locking them there.
 */
#ifndef OUTBOX_PLACE_H
#define OUTBOX_PLACE_H

#include "delivery/lane.h"
#include "repair/find.h"

typedef enum Place
{
	PLACE_NONE, /* the subscription is not owed the event */
	PLACE_UNREAD,
	PLACE_LEASED,
	PLACE_STORED /* parked, on a waiting list, or delayed */
} Place;

#define lane_of_event(set, event) ((set)->lanes[lane_of_hash((set)->subscription, event_key_hash(event))])

extern bool subscription_matches(const Subscription *subscription, const EventRow *event);

/* Reads the lanes that the events belong to, under an MVCC snapshot. */
extern LaneSet read_lanes_of(const Subscription *subscription, const FoundEvents *events, Snapshot snapshot);

/*
 * Locks those lanes instead, which waits for the transactions that are taking or handing back their events.  The
 * caller has the subscription's lock in some mode, and saves the lanes.
 */
extern LaneSet lock_lanes_of(const Subscription *subscription, const FoundEvents *events);

/*
 * Saves the lanes if any has changed.  Otherwise it unlocks them, and gives up one share of the subscription's lock, so
 * that the workers go on while the caller's transaction is open.
 */
extern void save_or_unlock_lanes(const LaneSet *lanes);

/* A Place for each event.  The lanes come from read_lanes_of() or lock_lanes_of(). */
extern Place *places_of(const LaneSet *lanes, const FoundEvents *events);

/*
 * The same for locked lanes, but raises OB006 if an event is leased.  A lease whose time is up is ended first, as the
 * next read would end it.  "verb" completes "cannot be".
 */
extern Place *require_not_leased(LaneSet *lanes, const FoundEvents *events, const char *verb);

/*
 * The subscriptions that are owed any of the events, in order of id.  It first waits for any open transaction that has
 * sought, subscribed or changed topics.  The caller has changed the events' rows, so a later one cannot read them.
 */
extern List *subscriptions_owed(const FoundEvents *events);

#endif
