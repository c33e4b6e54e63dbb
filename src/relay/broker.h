/*
 * broker.h
 *	  What the sinks for message brokers have in common.
 */
#ifndef RELAY_BROKER_H
#define RELAY_BROKER_H

#include "relay/sink.h"
#include "relay/url.h"

/* The outcomes of sink.h, as values that can be computed and passed on. */
typedef enum Outcome
{
	OUTCOME_OPEN = 0, /* none yet */
	OUTCOME_CONFIRMED,
	OUTCOME_REFUSED,
	OUTCOME_CANNOT_CARRY,
	OUTCOME_IN_DOUBT,
	OUTCOME_DOWN
} Outcome;

typedef struct TlsFiles
{
	const char *ca;	  /* or NULL for the system's certificates */
	const char *cert; /* both or neither */
	const char *key;
} TlsFiles;

/* "broker" names the destination in the log. Main thread only. */
extern void broker_report(Event *event, Outcome outcome, const char *broker, const char *reason);

/*
 * The outcome when a queue, stream or topic is missing or forbidden. If the
 * URL alone chose its name, the URL is wrong and the event is not to blame.
 */
extern Outcome outcome_for_name(const char *template, Outcome if_chosen_by_event);

/* Whether the text has only ASCII characters that can be seen, and so no space. */
extern bool is_printable_ascii(const char *text);

/* Puts the events of "front" ahead of those in the queue. */
extern void queue_prepend(EventQueue *queue, EventQueue front);

/* The functions below call bad_setting() on bad input. */

/* Fills in url->password from the secret of this name, if that is set. */
extern void broker_read_password(Url *url, const SinkOptions *options, const char *variable);

/* A parameter that names a file to read; NULL if it is not given. */
extern const char *broker_file(Url *url, const char *parameter);

/* Reads the parameters ca_file, cert_file and key_file. */
extern TlsFiles broker_tls_files(Url *url, bool uses_tls);

/* Refuses a path in the URL, and points to the parameter that was probably meant. */
extern void broker_check_no_path(const Url *url, const char *parameter);

#endif
