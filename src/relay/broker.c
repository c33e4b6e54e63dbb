/*
 * broker.c
 *	  What the sinks for message brokers have in common.
 */
#include "postgres_fe.h"

#include "relay/broker.h"

#include <unistd.h>

#include "relay/secret.h"

void
broker_report(Event *event, Outcome outcome, const char *broker, const char *reason)
{
	switch (outcome)
	{
		case OUTCOME_CONFIRMED:
			sink_confirmed(event);
			break;
		case OUTCOME_REFUSED:
			sink_refused(event, "%s: %s", broker, reason);
			break;
		case OUTCOME_CANNOT_CARRY:
			sink_cannot_carry(event, "%s: %s", broker, reason);
			break;
		case OUTCOME_IN_DOUBT:
			sink_in_doubt(event, "%s: %s", broker, reason);
			break;
		case OUTCOME_OPEN:
		case OUTCOME_DOWN:
			sink_down(event, "%s: %s", broker, reason);
			break;
	}
}

Outcome
outcome_for_name(const char *template, Outcome if_chosen_by_event)
{
	return template_has_topic(template) ? if_chosen_by_event : OUTCOME_DOWN;
}

void
broker_read_password(Url *url, const SinkOptions *options, const char *variable)
{
	char *secret = secret_read(options, variable);

	if (secret == NULL)
		return;
	if (url->password != NULL)
		bad_setting("a password is given both in the --sink URL and by %s", variable);
	url->password = secret;
}

const char *
broker_file(Url *url, const char *parameter)
{
	const char *path = url_parameter(url, parameter, NULL);

	if (path != NULL && access(path, R_OK) != 0)
		bad_setting("could not read %s \"%s\": %s", parameter, path, strerror(errno));
	return path;
}

TlsFiles
broker_tls_files(Url *url, bool uses_tls)
{
	TlsFiles files = {broker_file(url, "ca_file"), broker_file(url, "cert_file"), broker_file(url, "key_file")};

	if (!uses_tls && (files.ca != NULL || files.cert != NULL))
		bad_setting("--sink names a certificate, but does not ask for TLS");
	if ((files.cert == NULL) != (files.key == NULL))
		bad_setting("--sink parameters \"cert_file\" and \"key_file\" must be given together");
	return files;
}

void
broker_check_no_path(const Url *url, const char *parameter)
{
	if (*url->path != '\0')
		bad_setting("a %s URL has no path: name the %s with ?%s=", url->scheme, parameter, parameter);
}

void
queue_prepend(EventQueue *queue, EventQueue front)
{
	if (front.head == NULL)
		return;
	front.tail->next = queue->head;
	front.tail = queue->head ? queue->tail : front.tail;
	front.length += queue->length;
	*queue = front;
}

bool
is_printable_ascii(const char *text)
{
	while (*text > ' ' && *text <= '~')
		text++;
	return *text == '\0';
}
