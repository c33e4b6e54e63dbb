/*
 * nats_message.h
 *	  An event's subject and headers in NATS: CloudEvents binary mode.
 */
#ifndef RELAY_NATS_MESSAGE_H
#define RELAY_NATS_MESSAGE_H

#include <nats/nats.h>

#include "relay/event.h"

/* Returns NULL, or why an event cannot be published to this subject. The library checks none of this. */
extern const char *nats_check_subject(const char *subject);

/* Gives the message the event's attributes, and those of its headers that the server will pass on untouched. */
extern natsStatus nats_set_headers(natsMsg *message, const Event *event, bool has_deduplication_id);

#endif
