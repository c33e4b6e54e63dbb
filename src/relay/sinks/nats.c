/*
 * nats.c
 *	  The sink for NATS JetStream. An event is confirmed by an ack that gives its
 *	  sequence number in the stream.
 *
 * To JetStream a message is a request, and the ack is its reply. The sink sends
 * and reads these itself. That takes no right but to publish, and no callback on
 * the library's threads, which are shared by all routes and outlive each.
 */
#include "postgres_fe.h"

#include <jansson.h>

#include "relay/blocking.h"
#include "relay/secret.h"
#include "relay/sinks/nats_message.h"

#define DEFAULT_PORT 4222

/* Codes that status.h lacks. */
#define JS_HEADER_EXCEEDS_MAXIMUM 10097
#define JS_DUPLICATE_IN_PROCESS 10158

typedef struct NatsSink
{
	BlockingSink base;
	const char *subject;
	natsOptions *options;

	natsConnection *connection;
	natsSubscription *replies;
	natsInbox *inbox;

	/* Messages are numbered. The number ends the reply's subject, and is the event's sink_number until then. */
	int64_t next_number;

	StringInfoData name;
	StringInfoData text;
} NatsSink;

/* The messages that were published together. The first entry has the number "first_number". */
typedef struct Round
{
	BatchEntry *entries;
	int count;
	int64_t first_number;
	int awaited;
} Round;

/* Values of sink_number while no reply is awaited. */
#define NOT_AWAITED 0
#define ID_IS_BLOCKED (-1)

/* The library's last error on this thread, without the place in its source. */
static const char *
error_text(natsStatus status)
{
	const char *text = nats_GetLastError(NULL);
	const char *place_end = text ? strstr(text, "): ") : NULL;

	return place_end ? place_end + strlen("): ") : natsStatus_GetText(status);
}

/* Without a handler the library writes to standard error. See fail_forbidden(). */
static void
on_error(natsConnection *connection, natsSubscription *subscription, natsStatus status, void *argument)
{
}

static bool
nats_connect(BlockingSink *sink)
{
	NatsSink *nats = (NatsSink *) sink;
	natsStatus status = natsConnection_Connect(&nats->connection, nats->options);

	if (status == NATS_OK)
		status = natsInbox_Create(&nats->inbox);
	if (status == NATS_OK)
	{
		text_reset(&nats->text);
		appendStringInfo(&nats->text, "%s.*", nats->inbox);
		status = natsConnection_SubscribeSync(&nats->replies, nats->connection, nats->text.data);
	}
	return status == NATS_OK || blocking_fail(sink, "could not connect: %s", error_text(status));
}

static void
nats_disconnect(BlockingSink *sink)
{
	NatsSink *nats = (NatsSink *) sink;

	natsConnection_Close(nats->connection);
	natsSubscription_Destroy(nats->replies);
	natsConnection_Destroy(nats->connection);
	natsInbox_Destroy(nats->inbox);
	nats->connection = NULL;
	nats->replies = NULL;
	nats->inbox = NULL;
}

static bool
nats_is_stale(BlockingSink *sink)
{
	return natsConnection_IsClosed(((NatsSink *) sink)->connection);
}

static void
nats_interrupt(BlockingSink *sink)
{
	natsConnection_Close(((NatsSink *) sink)->connection);
}

static const char *
subject_of(NatsSink *nats, const BatchEntry *entry)
{
	return template_expand(&nats->name, nats->subject, entry->event->topic);
}

static bool
publish(NatsSink *nats, Round *round, int index)
{
	BatchEntry *entry = &round->entries[index];
	Event *event = entry->event;
	const char *subject = subject_of(nats, entry);
	const char *problem = nats_check_subject(subject);
	natsMsg *message = NULL;
	natsStatus status;

	if (problem != NULL)
	{
		entry_fail(entry, OUTCOME_CANNOT_CARRY, "\"%s\" cannot be a subject: %s", subject, problem);
		return true;
	}
	text_reset(&nats->text);
	appendStringInfo(&nats->text, "%s.%lld", nats->inbox, (long long) round->first_number + index);
	status = natsMsg_Create(&message, subject, nats->text.data, event->body, (int) event->body_length);
	if (status == NATS_OK)
		status = nats_set_headers(message, event, event->sink_number != ID_IS_BLOCKED);
	if (status == NATS_OK)
		status = natsConnection_PublishMsg(nats->connection, message);
	natsMsg_Destroy(message);

	if (status == NATS_MAX_PAYLOAD)
		entry_fail(entry, OUTCOME_REFUSED, "the message is larger than the server's max_payload of %lld bytes",
				   (long long) natsConnection_GetMaxPayload(nats->connection));
	else if (status != NATS_OK)
		return blocking_fail(&nats->base, "could not publish: %s", error_text(status));
	else
	{
		event->sink_number = round->first_number + index;
		round->awaited++;
	}
	return true;
}

static bool
is_awaited(const BatchEntry *entry)
{
	return entry->outcome == OUTCOME_OPEN && entry->event->sink_number > 0;
}

static Outcome
outcome_of_code(const NatsSink *nats, json_int_t code)
{
	if (code == JSStreamMessageExceedsMaximumErr || code == JS_HEADER_EXCEEDS_MAXIMUM)
		return OUTCOME_REFUSED;

	/* The stream is full or sealed, for example, and others may work. */
	return outcome_for_name(nats->subject, OUTCOME_IN_DOUBT);
}

/*
 * A replicated stream notes an id before it stores the message, and some versions
 * keep the note when the stream turns out to be full. Until it expires they call
 * each retry a duplicate, with sequence 0. Only a message without the id then
 * shows whether the stream has room.
 */
static void
record_ack(NatsSink *nats, Round *round, BatchEntry *entry, const json_t *ack)
{
	const json_t *error = json_object_get(ack, "error");
	const char *description = json_string_value(json_object_get(error, "description"));
	json_int_t code = json_integer_value(json_object_get(error, "err_code"));

	/* A plain subscriber may reply too. */
	if (error == NULL && !json_is_string(json_object_get(ack, "stream")))
		return;
	round->awaited--;
	if (error == NULL && json_integer_value(json_object_get(ack, "seq")) > 0)
		entry_confirm(entry);
	else if (error == NULL || code == JS_DUPLICATE_IN_PROCESS)
		entry->event->sink_number = ID_IS_BLOCKED;
	else
		entry_fail(entry, outcome_of_code(nats, code), "the stream for \"%s\" answered: %s", subject_of(nats, entry),
				   description ? description : "an error");
}

static void
record_reply(NatsSink *nats, Round *round, natsMsg *reply)
{
	int64_t index = strtoll(strrchr(natsMsg_GetSubject(reply), '.') + 1, NULL, 10);
	json_t *ack;

	if (index < round->first_number || index >= round->first_number + round->count)
		return;
	index -= round->first_number;
	if (!is_awaited(&round->entries[index]))
		return;
	if (natsMsg_IsNoResponders(reply))
	{
		round->awaited--;
		return;
	}
	ack = json_loadb(natsMsg_GetData(reply), (size_t) natsMsg_GetDataLength(reply), 0, NULL);
	record_ack(nats, round, &round->entries[index], ack);
	json_decref(ack);
}

/* A forbidden message gets no reply. The connection gets an error that quotes its subject, and keeps the last one. */
static void
fail_forbidden(NatsSink *nats, Round *round, const char *error)
{
	for (BatchEntry *entry = round->entries; entry < round->entries + round->count; entry++)
	{
		text_reset(&nats->text);
		appendStringInfo(&nats->text, "Publish to \"%s\"", subject_of(nats, entry));
		if (!is_awaited(entry) || strstr(error, nats->text.data) == NULL)
			continue;
		entry_fail(entry, outcome_for_name(nats->subject, OUTCOME_IN_DOUBT), "%s", error);
		round->awaited--;
	}
}

/* Returns whether the connection can be used again. */
static bool
await_replies(NatsSink *nats, Round *round)
{
	/* This also sends at once what the library would hold back for a millisecond. */
	natsStatus status = natsConnection_FlushTimeout(nats->connection, nats->base.timeout_ms);
	const char *error = NULL;
	bool is_usable = true;

	if (status != NATS_OK)
		return blocking_fail(&nats->base, "connection lost: %s", natsStatus_GetText(status));
	if (natsConnection_GetLastError(nats->connection, &error) == NATS_NOT_PERMITTED)
	{
		/* The user may not read replies, so none will come. */
		if (strstr(error, "Subscription to") != NULL)
			return blocking_fail(&nats->base, "%s", error);
		fail_forbidden(nats, round, error);

		/* Only a new connection forgets the error. */
		is_usable = blocking_fail(&nats->base, "%s", error);
	}

	while (round->awaited > 0 && status != NATS_TIMEOUT)
	{
		natsMsg *reply = NULL;

		/* When nobody listens on a subject, some versions of the library do not say which message that is about. */
		status = natsSubscription_NextMsg(&reply, nats->replies, nats->base.timeout_ms);
		if (status == NATS_NO_RESPONDERS)
			round->awaited--;
		else if (status == NATS_OK)
			record_reply(nats, round, reply);
		else if (status != NATS_TIMEOUT)
			return blocking_fail(&nats->base, "connection lost: %s", natsStatus_GetText(status));
		natsMsg_Destroy(reply);
	}

	/* A subject that no stream takes looks just like one whose stream has no leader for the moment. */
	for (BatchEntry *entry = round->entries; entry < round->entries + round->count; entry++)
	{
		if (is_awaited(entry))
			entry_fail(entry, outcome_for_name(nats->subject, OUTCOME_IN_DOUBT),
					   "no stream takes the subject \"%s\", or its stream did not answer", subject_of(nats, entry));
	}
	return is_usable;
}

/* Publishes the open entries. Afterwards only those with ID_IS_BLOCKED are open. */
static bool
send_round(NatsSink *nats, BatchEntry *entries, int count)
{
	Round round = {entries, count, nats->next_number};

	nats->next_number += count;
	for (int i = 0; i < count; i++)
	{
		if (entries[i].outcome == OUTCOME_OPEN && !publish(nats, &round, i))
			return false;
	}
	return round.awaited == 0 || await_replies(nats, &round);
}

static bool
nats_deliver(BlockingSink *sink, BatchEntry *entries, int count)
{
	NatsSink *nats = (NatsSink *) sink;

	for (int i = 0; i < count; i++)
		entries[i].event->sink_number = NOT_AWAITED;

	/* The second round sends again, without their ids, the messages whose ids were in the way. */
	for (int round = 0; round < 2; round++)
	{
		if (!send_round(nats, entries, count))
			return false;
	}
	for (int i = 0; i < count; i++)
		entry_fail(&entries[i], OUTCOME_IN_DOUBT, "the stream's ack has no sequence number");
	return true;
}

static void
nats_destroy(BlockingSink *sink)
{
	NatsSink *nats = (NatsSink *) sink;

	natsOptions_Destroy(nats->options);
	text_free(&nats->name);
	text_free(&nats->text);
	nats_ReleaseThreadMemory();
}

static void
check_option(natsStatus status, const char *what)
{
	if (status != NATS_OK)
		bad_setting("could not use %s for NATS: %s", what, error_text(status));
}

static void
set_servers(natsOptions *options, const Url *url)
{
	const char **servers = pg_malloc0((size_t) url->host_count * sizeof(char *));

	for (int i = 0; i < url->host_count; i++)
	{
		const UrlHost *host = &url->hosts[i];
		bool is_ipv6 = strchr(host->name, ':') != NULL;
		StringInfoData server = {0};

		text_reset(&server);
		appendStringInfo(&server, "nats://%s%s%s:%d", is_ipv6 ? "[" : "", host->name, is_ipv6 ? "]" : "",
						 host->port ? host->port : DEFAULT_PORT);
		servers[i] = server.data;
	}
	check_option(natsOptions_SetServers(options, servers, url->host_count), "the hosts");
	for (int i = 0; i < url->host_count; i++)
		free((void *) servers[i]);
	free((void *) servers);
}

static void
set_credentials(natsOptions *options, Url *url, const SinkOptions *sink_options)
{
	char *token = secret_read(sink_options, "OUTBOX_NATS_TOKEN");
	const char *credentials = broker_file(url, "creds_file");

	broker_read_password(url, sink_options, "OUTBOX_NATS_PASSWORD");
	if ((url->user != NULL) + (token != NULL) + (credentials != NULL) > 1)
		bad_setting("give one of a user in the URL, OUTBOX_NATS_TOKEN and \"creds_file\"");
	if (url->password != NULL && url->user == NULL)
		bad_setting("OUTBOX_NATS_PASSWORD needs a user in the URL");

	if (url->password != NULL)
		check_option(natsOptions_SetUserInfo(options, url->user, url->password), "the user");
	else if (url->user != NULL || token != NULL)
	{
		/* As in every NATS client, a user without a password is a token. */
		log_hide(url->user);
		check_option(natsOptions_SetToken(options, token ? token : url->user), "the token");
	}
	else if (credentials != NULL)
		check_option(natsOptions_SetUserCredentialsFromFiles(options, credentials, NULL), "creds_file");
	free(token);
}

static void
set_tls(natsOptions *options, Url *url)
{
	bool uses_tls = url_boolean(url, "tls", false);
	TlsFiles files = broker_tls_files(url, uses_tls);

	if (uses_tls)
		check_option(natsOptions_SetSecure(options, true), "TLS");
	if (files.ca != NULL)
		check_option(natsOptions_LoadCATrustedCertificates(options, files.ca), "ca_file");
	if (files.cert != NULL)
		check_option(natsOptions_LoadCertificatesChain(options, files.cert, files.key), "cert_file and key_file");
}

Sink *
nats_sink_open(const char *text, const SinkOptions *sink_options)
{
	static const BlockingMethods methods = {.connect = nats_connect,
											.deliver = nats_deliver,
											.disconnect = nats_disconnect,
											.destroy = nats_destroy,
											.is_stale = nats_is_stale,
											.interrupt = nats_interrupt};
	NatsSink *nats = pg_malloc0(sizeof(NatsSink));
	Url *url = &nats->base.url;
	const char *problem;
	natsOptions *options;

	url_parse(text, url);
	broker_check_no_path(url, "subject");
	nats->subject = url_template(url, "subject");
	problem = nats_check_subject(template_expand(&nats->name, nats->subject, "t"));
	if (problem != NULL)
		bad_setting("--sink parameter \"subject\" cannot be a subject: %s", problem);

	check_option(natsOptions_Create(&options), "the library");
	set_servers(options, url);
	set_credentials(options, url, sink_options);
	set_tls(options, url);
	url_check_all_used(url);

	/* The core decides when to send again, so the library must not keep messages for later. */
	natsOptions_SetAllowReconnect(options, false);
	natsOptions_SetName(options, "outbox-relay");
	natsOptions_SetTimeout(options, sink_options->timeout_ms);
	natsOptions_SetWriteDeadline(options, sink_options->timeout_ms);
	natsOptions_SetErrorHandler(options, on_error, NULL);
	nats->options = options;
	nats->next_number = 1;

	/* jansson would do this when it is first used, which may be on two threads at once. */
	json_object_seed(0);
	return blocking_open(&nats->base, &methods, sink_options);
}
