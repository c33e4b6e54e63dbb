/*
 * sender.h
 *	  The peers of the sinks' benchmark: a broker's library with no database.
 *
 *		SENDER PORT COUNT
 *
 * Each sends COUNT messages like the relay's to 127.0.0.1:PORT, and exits with
 * 0 once all are confirmed. None waits for a key's earlier message.
 */
#ifndef SENDER_H
#define SENDER_H

#include <stdbool.h>

#define TOPIC "orders"
#define PAYLOAD "{\"order\": 1, \"amount\": 30}"
#define CONTENT_TYPE "application/json"
#define ATTRIBUTE_COUNT 6

/* For the libraries that leave it to their caller: the most messages unconfirmed. */
#define WINDOW 1000

typedef struct Attribute
{
	char name[32];
	const char *value;
} Attribute;

/* These are of the current message, which message_select() changes in place. */
extern char message_id[];
extern char message_key[];

extern void message_select(long number);
extern void message_attributes(const char *prefix, Attribute attributes[ATTRIBUTE_COUNT]);

/* As a CloudEvents JSON object; if "is_quoted", escaped to stand in a JSON string. */
extern const char *message_json(bool is_quoted);

extern void require(bool condition, const char *what);

/* One for each library. */
extern void send_all(int port, long count);

#endif
