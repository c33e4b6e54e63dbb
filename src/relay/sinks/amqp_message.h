/*
 * amqp_message.h
 *	  An event's properties and headers in AMQP 0-9-1: CloudEvents binary mode.
 */
#ifndef RELAY_AMQP_MESSAGE_H
#define RELAY_AMQP_MESSAGE_H

/* Since 0.12 the library's headers warn that they have moved; 0.11 has no others. */
#pragma GCC diagnostic ignored "-Wcpp"
#include <amqp.h>

#include "relay/event.h"

#define MAX_SHORT_STRING 255

/* The memory of a message's headers, which the next message reuses. All zeroes is empty. */
typedef struct AmqpHeaders
{
	StringInfoData fields; /* an array of amqp_table_entry_t */
	amqp_pool_t names;
	size_t room; /* what is left of the frame */
} AmqpHeaders;

/*
 * Fills in the properties, which point into the event and "headers". Returns
 * false if they cannot fit in one frame of this size, as they must.
 */
extern bool amqp_build_properties(const Event *event, int frame_max, AmqpHeaders *headers,
								  amqp_basic_properties_t *properties);

extern void amqp_free_headers(AmqpHeaders *headers);

#endif
