/*
 * delivery.h
 *	  One leased batch, and how far each of its events has come.
 */
#ifndef RELAY_DELIVERY_H
#define RELAY_DELIVERY_H

#include <libpq-fe.h>

#include "relay/event.h"

typedef enum EventState
{
	EVENT_UNSENT,
	EVENT_IN_FLIGHT,
	EVENT_IN_DOUBT,	 /* it failed, and its history will say whether that costs an attempt */
	EVENT_REPLYING,	 /* confirmed, with a reply that is not stored yet */
	EVENT_CONFIRMED, /* to be acked */
	EVENT_REFUSED,	 /* to be nacked */
	EVENT_SET_ASIDE, /* to be released with a delay or a reason */
	EVENT_RETURNED,	 /* to be released as it came */
	EVENT_STATE_COUNT
} EventState;

/* For LeasedEvent.retry_in_ms: the subscription's backoff applies. */
#define RETRY_WITH_BACKOFF (-1)

/* Times are now_us(). */
typedef struct LeasedEvent
{
	Event event; /* first, so that a sink's pointer converts back */
	char *data;	 /* what the event points into, until it is answered */
	size_t bytes;

	struct Delivery *delivery;
	struct LeasedEvent *previous_of_key;
	struct LeasedEvent *next_of_key;
	EventState state;
	bool was_queued;   /* in Delivery.sendable */
	bool is_chosen;	   /* for the statement that is running */
	bool is_answered;  /* the database knows its outcome */
	bool was_reported; /* by its id, in a nack or release */

	/* For EVENT_REPLYING, "reason" is the result or NULL. */
	bool reply_is_ok;
	char *reason;
	int retry_in_ms;

	int64_t sent_at;
	int64_t failed_at;			 /* in an earlier lease; 0 if it never has */
	int64_t success_before_send; /* Pace.last_success when it was sent */
	int downs;
	int64_t confirmations_at_down;
} LeasedEvent;

typedef struct Delivery
{
	struct Delivery *next;
	struct Route *route;
	char id[UUID_TEXT_SIZE];
	LeasedEvent *events;
	int count;
	int capacity;
	int open[EVENT_STATE_COUNT]; /* how many events in each state are not answered */
	int answered;
	size_t bytes;

	/* The sink's side. */
	EventQueue sendable;
	EventQueue held_back; /* retries that wait for what becomes of "probe" */
	const LeasedEvent *probe;
	int in_flight;
	bool is_queued; /* its events have been put in those queues */
	bool is_closed; /* nothing more of it is sent */
	bool is_pinned; /* a sink that is closing may still read its events */

	/* The database's side. Times are now_ms(). */
	LeasedEvent **by_id; /* made when it is first needed */
	bool has_twins;
	bool needs_history;
	bool has_history;
	bool replies_singly;
	bool is_finished; /* or lost: the database wants to hear no more of it */
	int64_t expires_at;
	int64_t extend_at;
	int64_t ack_at;
	int64_t report_at;
} Delivery;

/* The memory that the events of all deliveries take. */
extern size_t delivery_total_bytes(void);

/* An empty delivery, to which lease_row.h adds. */
extern Delivery *delivery_create(struct Route *route);
extern void delivery_destroy(Delivery *delivery);

/* Adds an unsent event that takes over "data", of this size. The pointer lasts until the next call. */
extern LeasedEvent *delivery_add_event(Delivery *delivery, char *data, size_t bytes);

/* Call this when the last event has been added. */
extern void delivery_link_keys(Delivery *delivery);

/* The only way to change an event's state. */
extern void delivery_set_state(LeasedEvent *leased, EventState state);

/* Nothing more of it is sent. */
extern void delivery_stop_sending(Delivery *delivery);

/* Whether the sink's part is over. */
extern bool delivery_is_settled(const Delivery *delivery);

/* Sets failed_at on the events with this id. */
extern void delivery_note_failure(Delivery *delivery, const char *id, int64_t failed_at);

/* These set is_chosen on the events that can be acked, or nacked and released, right now, and count them. */
extern int delivery_choose_acks(Delivery *delivery);
extern int delivery_choose_failures(Delivery *delivery);

/* The database has taken the chosen events. One that failed takes the later events of its key with it. */
extern void delivery_mark_answered(Delivery *delivery);

#endif
