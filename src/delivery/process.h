/*
 * process.h
 *	  Handing events to C code inside the extension.
 *
 * The extension's own subscriptions have names under "outbox.".  The views do
 * not list them, and they do not count as somebody's subscription for purging.
 */
#ifndef OUTBOX_PROCESS_H
#define OUTBOX_PROCESS_H

/* The columns of outbox.message. */
enum
{
	MESSAGE_ID,
	MESSAGE_TOPIC,
	MESSAGE_KEY,
	MESSAGE_TYPE,
	MESSAGE_PAYLOAD,
	MESSAGE_PAYLOAD_BYTES,
	MESSAGE_HEADERS,
	MESSAGE_VERSION,
	MESSAGE_PUBLISHED_AT,
	MESSAGE_ATTEMPT,
	MESSAGE_DELIVERY_ID,
	MESSAGE_COLUMNS
};

typedef struct Message
{
	Datum values[MESSAGE_COLUMNS];
	bool nulls[MESSAGE_COLUMNS];
} Message;

typedef void (*MessageHandler)(const Message *message, void *arg);

/*
 * Hands up to max_events due events to the handler, each in a subtransaction,
 * and returns how many it took.  They are done when the caller commits; one
 * whose handler raised an error comes again after a backoff.  The subscription
 * is made on first use, and starts from the earliest event.
 */
extern int process_internal(const char *subscription, const char *topic_pattern, int max_events,
							MessageHandler handler, void *arg);

/*
 * Raises 55006 if a handler of this subscription is running.  If it took more
 * events, they would overtake those of their keys that are still in its batch.
 */
extern void process_require_not_handling(const text *subscription, const char *function);

#endif
