/*
 * sender.c
 *	  The messages and the command line that the senders share.
 */
#include "sender.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define KEYS 1000
#define ID_TEMPLATE "0190a6f2-5c1e-7b3a-8f40-000000000000"
#define KEY_TEMPLATE "key-000"
#define TIME "2026-03-01T09:30:00.123456Z"

char message_id[] = ID_TEMPLATE;
char message_key[] = KEY_TEMPLATE;

static void
set_last_digits(char *end, int digits, long number)
{
	for (; digits > 0; digits--, number /= 10)
		*--end = (char) ('0' + number % 10);
}

void
message_select(long number)
{
	set_last_digits(message_id + strlen(ID_TEMPLATE), 12, number);
	set_last_digits(message_key + strlen(KEY_TEMPLATE), 3, number % KEYS);
}

void
message_attributes(const char *prefix, Attribute attributes[ATTRIBUTE_COUNT])
{
	static const Attribute plain[ATTRIBUTE_COUNT] = {
		{"specversion", "1.0"},
		{"id", message_id},
		{"source", "/outbox/" TOPIC},
		{"type", TOPIC},
		{"time", TIME},
		{"partitionkey", message_key},
	};

	for (int i = 0; i < ATTRIBUTE_COUNT; i++)
	{
		stpcpy(stpcpy(attributes[i].name, prefix), plain[i].name);
		attributes[i].value = plain[i].value;
	}
}

const char *
message_json(bool is_quoted)
{
	static const char json[] = "{\"specversion\":\"1.0\",\"id\":\"" ID_TEMPLATE "\",\"source\":\"/outbox/" TOPIC
							   "\",\"type\":\"" TOPIC "\",\"time\":\"" TIME "\",\"partitionkey\":\"" KEY_TEMPLATE
							   "\",\"datacontenttype\":\"" CONTENT_TYPE "\",\"data\":" PAYLOAD "}";
	static char text[2 * sizeof(json)];
	static char *id;
	static char *key;

	if (id == NULL)
	{
		for (size_t from = 0, to = 0; from < sizeof(json); from++)
		{
			if (is_quoted && json[from] == '"')
				text[to++] = '\\';
			text[to++] = json[from];
		}
		id = strstr(text, ID_TEMPLATE);
		key = strstr(text, KEY_TEMPLATE);
	}
	memcpy(id, message_id, sizeof(message_id) - 1);
	memcpy(key, message_key, sizeof(message_key) - 1);
	return text;
}

void
require(bool condition, const char *what)
{
	if (condition)
		return;
	(void) fprintf(stderr, "sender: expected %s\n", what);
	exit(1);
}

int
main(int argc, char **argv)
{
	require(argc == 3, "a port and a count");
	send_all((int) strtol(argv[1], NULL, 10), strtol(argv[2], NULL, 10));
	return 0;
}
