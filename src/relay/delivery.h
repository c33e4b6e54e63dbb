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
	EVENT_CONFIRMED,
	EVENT_ACKED,
	EVENT_REFUSED, /* to be nacked */
	EVENT_RETURNED /* to be released */
} EventState;

typedef struct LeasedEvent
{
	Event event; /* first, so that a sink's pointer converts back */
	struct Delivery *delivery;
	struct LeasedEvent *previous_of_key;
	struct LeasedEvent *next_of_key;
	EventState state;
	bool is_in_ack; /* chosen by delivery_choose_acks() */

	/* For EVENT_REFUSED. */
	bool skips_backoff;
	char *reason;

	/* Sends are numbered; see is_to_blame() in dispatch.c. */
	int64_t send_number;
	int64_t confirmed_before_send;
} LeasedEvent;

typedef struct Delivery
{
	struct Delivery *next;
	char id[UUID_TEXT_SIZE];
	PGresult *rows; /* the events point into it */
	LeasedEvent *events;
	int count;
	size_t bytes;

	/* The sink's side. */
	EventQueue sendable;
	int in_flight;
	int confirmed; /* acked or not */
	bool has_doubts;
	bool is_closed; /* by delivery_stop_sending() */

	/* The database's side. */
	int confirmed_at_last_ack;
	bool needs_nack;
	bool is_finished; /* or lost: the database wants to hear no more of it */
	int64_t expires_at;
	int64_t extend_at;
	int64_t ack_at;
} Delivery;

/* The deliveries that the relay holds, oldest first, and their total size. */
typedef struct Holdings
{
	Delivery *first;
	int deliveries;
	int events;
	size_t bytes;
} Holdings;

extern Holdings held;

/* The statement whose rows delivery_create() takes. */
extern const char lease_sql[];

/* Takes over the rows, of which there is at least one, and adds to "held". */
extern Delivery *delivery_create(PGresult *rows);
extern void delivery_destroy(Delivery *delivery);

/* Nothing more of it is sent. */
extern void delivery_stop_sending(Delivery *delivery);

/* Whether the sink's part is over. */
extern bool delivery_is_settled(const Delivery *delivery);

/* Sets is_in_ack on the events that can be acked now, and counts them. */
extern int delivery_choose_acks(Delivery *delivery);

#endif
