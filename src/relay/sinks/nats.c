/*
 * nats.c
 *	  The sink for NATS JetStream: CloudEvents binary mode, confirmed by the
 *	  stream's ack, with the event's id as Nats-Msg-Id.
 */
#include "postgres_fe.h"

#include <nats/nats.h>
#include <pthread.h>
#include <time.h>

#include "relay/blocking.h"
#include "relay/cloudevents.h"
#include "relay/secret.h"

#define DEFAULT_PORT 4222
#define CLOSE_WAIT_MS 1000

/* The server hangs up on a protocol line of more than 4 KiB. */
#define MAX_SUBJECT_BYTES 2048

/* Codes that status.h lacks. */
#define JS_HEADER_EXCEEDS_MAXIMUM 10097

/*
 * The server acts on headers of this kind; Nats-Rollup empties a stream. It
 * finds them by searching the header block, so values must not hold one either.
 */
#define SERVER_HEADER "Nats-"

typedef struct NatsSink
{
	BlockingSink base;
	const char *subject;
	natsOptions *options;
	StringInfoData name;
	StringInfoData value;

	/* Shared with the library's threads, under the mutex. */
	pthread_mutex_t mutex;
	pthread_cond_t changed;
	natsConnection *connection;
	jsCtx *stream;
	BatchEntry *entries;
	natsMsg *unanswered[MAX_BATCH_EVENTS]; /* by entry; for comparing only */
	int count;
	int first_unanswered;
} NatsSink;

/* The library's last error on this thread, without the place in its source. */
static const char *
error_text(natsStatus status)
{
	const char *text = nats_GetLastError(NULL);
	const char *place_end = text ? strstr(text, "): ") : NULL;

	return place_end ? place_end + strlen("): ") : natsStatus_GetText(status);
}

/* Leaves an entry that nobody answered for open: see explain_silence(). */
static void
record_answer(const NatsSink *nats, BatchEntry *entry, const char *subject, const jsPubAck *ack,
			  const jsPubAckErr *error)
{
	Outcome outcome = OUTCOME_DOWN;

	/* A duplicate's ack is success too. A plain subscriber's reply names no stream. */
	if (error == NULL && ack != NULL && ack->Stream != NULL)
		entry_confirm(entry);
	if (error == NULL || error->ErrCode == 0)
		return;

	if (error->ErrCode == JSStreamMessageExceedsMaximumErr || (int) error->ErrCode == JS_HEADER_EXCEEDS_MAXIMUM)
		outcome = OUTCOME_REFUSED;
	else if (error->ErrCode == JSStreamStoreFailedErr || error->ErrCode == JSStreamSealedErr)
		outcome = route_outcome(nats->subject, OUTCOME_IN_DOUBT);
	entry_fail(entry, outcome, "the stream for \"%s\" answered: %s", subject, error->ErrText);
}

/* Needs the mutex. */
static void
mark_answered(NatsSink *nats, int index)
{
	nats->unanswered[index] = NULL;
	while (nats->first_unanswered < nats->count && nats->unanswered[nats->first_unanswered] == NULL)
		nats->first_unanswered++;
	if (nats->first_unanswered == nats->count)
		pthread_cond_signal(&nats->changed);
}

static void
on_answer(jsCtx *stream, natsMsg *message, jsPubAck *ack, jsPubAckErr *error, void *argument)
{
	NatsSink *nats = argument;

	pthread_mutex_lock(&nats->mutex);
	for (int i = nats->first_unanswered; stream == nats->stream && i < nats->count; i++)
	{
		if (nats->unanswered[i] == message)
		{
			record_answer(nats, &nats->entries[i], natsMsg_GetSubject(message), ack, error);
			mark_answered(nats, i);
			break;
		}
	}
	pthread_mutex_unlock(&nats->mutex);
	natsMsg_Destroy(message);
}

static void
on_closed(natsConnection *connection, void *argument)
{
	NatsSink *nats = argument;

	pthread_mutex_lock(&nats->mutex);
	pthread_cond_signal(&nats->changed);
	pthread_mutex_unlock(&nats->mutex);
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
	natsConnection *connection = NULL;
	natsStatus status = natsConnection_Connect(&connection, nats->options);
	jsOptions options;

	jsOptions_Init(&options);
	options.Wait = sink->timeout_ms;
	options.PublishAsync.AckHandler = on_answer;
	options.PublishAsync.AckHandlerClosure = nats;
	pthread_mutex_lock(&nats->mutex);
	nats->connection = connection;
	if (status == NATS_OK)
		status = natsConnection_JetStream(&nats->stream, nats->connection, &options);
	pthread_mutex_unlock(&nats->mutex);
	return status == NATS_OK || blocking_fail(sink, "could not connect: %s", error_text(status));
}

static void
nats_disconnect(BlockingSink *sink)
{
	NatsSink *nats = (NatsSink *) sink;
	natsConnection *connection = nats->connection;
	jsCtx *stream = nats->stream;

	pthread_mutex_lock(&nats->mutex);
	nats->connection = NULL;
	nats->stream = NULL;
	pthread_mutex_unlock(&nats->mutex);
	jsCtx_Destroy(stream);
	natsConnection_Destroy(connection);
}

static bool
nats_is_stale(BlockingSink *sink)
{
	return natsConnection_IsClosed(((NatsSink *) sink)->connection);
}

static void
nats_interrupt(BlockingSink *sink)
{
	NatsSink *nats = (NatsSink *) sink;

	pthread_mutex_lock(&nats->mutex);
	natsConnection_Close(nats->connection);
	pthread_mutex_unlock(&nats->mutex);
	nats_ReleaseThreadMemory();
}

/* Returns NULL, or what is wrong. The library checks none of this. */
static const char *
check_subject(const char *subject)
{
	if (strlen(subject) > MAX_SUBJECT_BYTES)
		return "it is too long";
	if (*subject == '$' || strncmp(subject, "_INBOX.", strlen("_INBOX.")) == 0)
		return "those that begin with \"$\" or \"_INBOX.\" are the server's own";
	for (const char *at = subject; *at != '\0'; at++)
	{
		if ((unsigned char) *at <= ' ' || *at == '\x7f')
			return "it holds a space or a control character";
	}
	for (const char *token = subject;; token++)
	{
		size_t length = strcspn(token, ".");

		if (length == 0 || (length == 1 && (*token == '*' || *token == '>')))
			return "a part between dots is empty or a wildcard";
		token += length;
		if (*token == '\0')
			return NULL;
	}
}

/* Whether the header would arrive as it is, and mean nothing to the server. */
static bool
is_plain_header(const EventHeader *header)
{
	size_t length = strlen(header->value);

	if (*header->name == '\0' || strncasecmp(header->name, "ce-", strlen("ce-")) == 0 ||
		strcasecmp(header->name, "content-type") == 0 || strcasecmp(header->name, "status") == 0 ||
		strncasecmp(header->name, SERVER_HEADER, strlen(SERVER_HEADER)) == 0 ||
		strstr(header->name, SERVER_HEADER) != NULL || strstr(header->value, SERVER_HEADER) != NULL)
		return false;
	for (const char *at = header->name; *at != '\0'; at++)
	{
		if ((unsigned char) *at <= ' ' || (unsigned char) *at > '~' || *at == ':')
			return false;
	}
	for (const char *at = header->value; *at != '\0'; at++)
	{
		if ((unsigned char) *at < ' ' || *at == '\x7f')
			return false;
	}
	return length > 0 && header->value[0] != ' ' && header->value[length - 1] != ' ';
}

static natsStatus
set_attribute(NatsSink *nats, natsMsg *message, const EventHeader *attribute)
{
	const char *text = attribute->value;
	const char *found;

	/* Escaping a character that needs none is allowed, and hides SERVER_HEADER. */
	text_reset(&nats->value);
	while ((found = strstr(text, SERVER_HEADER)) != NULL)
	{
		char *before = pnstrdup(text, (size_t) (found - text));

		text_append_percent_encoded(&nats->value, before, is_plain_in_header);
		appendStringInfo(&nats->value, "%%%02X", (unsigned int) *found);
		text = found + 1;
		free(before);
	}
	text_append_percent_encoded(&nats->value, text, is_plain_in_header);

	text_reset(&nats->name);
	appendStringInfoString(&nats->name, "ce-");
	appendStringInfoString(&nats->name, attribute->name);
	return natsMsgHeader_Set(message, nats->name.data, nats->value.data);
}

static natsStatus
build_message(NatsSink *nats, const Event *event, const char *subject, natsMsg **message)
{
	natsStatus status = natsMsg_Create(message, subject, NULL, event->body, (int) event->body_length);
	EventHeader header = {0};

	if (status == NATS_OK)
		status = natsMsgHeader_Set(*message, "Nats-Msg-Id", event->id);
	if (status == NATS_OK)
		status = natsMsgHeader_Set(*message, "ce-datacontenttype", cloudevent_content_type(event));
	for (const EventHeader *attribute = cloudevent_attributes(event); status == NATS_OK && attribute->name; attribute++)
		status = set_attribute(nats, *message, attribute);
	while (status == NATS_OK && event_next_header(event, &header))
	{
		if (is_plain_header(&header))
			status = natsMsgHeader_Set(*message, header.name, header.value);
	}
	return status;
}

static bool
publish(NatsSink *nats, int index)
{
	BatchEntry *entry = &nats->entries[index];
	const char *subject = template_expand(&nats->name, nats->subject, entry->event->topic);
	const char *problem = check_subject(subject);
	natsMsg *message = NULL;
	natsStatus status;

	if (problem != NULL)
	{
		entry_fail(entry, OUTCOME_CANNOT_CARRY, "\"%s\" cannot be a subject: %s", subject, problem);
		return true;
	}
	status = build_message(nats, entry->event, subject, &message);

	/* The answer may come before the call returns. */
	pthread_mutex_lock(&nats->mutex);
	nats->unanswered[index] = message;
	nats->first_unanswered = Min(nats->first_unanswered, index);
	pthread_mutex_unlock(&nats->mutex);
	if (status == NATS_OK)
		status = js_PublishMsgAsync(nats->stream, &message, NULL);
	if (status == NATS_OK)
		return true;

	pthread_mutex_lock(&nats->mutex);
	mark_answered(nats, index);
	pthread_mutex_unlock(&nats->mutex);
	natsMsg_Destroy(message);
	if (status != NATS_MAX_PAYLOAD)
		return blocking_fail(&nats->base, "could not publish: %s", error_text(status));
	entry_fail(entry, OUTCOME_REFUSED, "the message is larger than the server's max_payload of %lld bytes",
			   (long long) natsConnection_GetMaxPayload(nats->connection));
	return true;
}

/*
 * A forbidden message gets no answer. The connection gets an error that quotes
 * its subject, and remembers the last one. Needs the mutex.
 */
static void
fail_forbidden(NatsSink *nats, const char *error)
{
	for (int i = 0; i < nats->count; i++)
	{
		text_reset(&nats->value);
		appendStringInfo(&nats->value, "Publish to \"%s\"",
					  template_expand(&nats->name, nats->subject, nats->entries[i].event->topic));
		if (strstr(error, nats->value.data) == NULL)
			continue;
		entry_fail(&nats->entries[i], route_outcome(nats->subject, OUTCOME_IN_DOUBT), "%s", error);
		mark_answered(nats, i);
	}
}

/* Returns whether the connection can be used again. */
static bool
await_answers(NatsSink *nats)
{
	/* This also sends at once what the library would hold back for a millisecond. */
	natsStatus status = natsConnection_FlushTimeout(nats->connection, nats->base.timeout_ms);
	const char *error = NULL;
	bool is_usable = true;
	struct timespec deadline;

	if (status != NATS_OK)
		return blocking_fail(&nats->base, "connection lost: %s", natsStatus_GetText(status));
	status = natsConnection_GetLastError(nats->connection, &error);
	clock_gettime(CLOCK_REALTIME, &deadline);
	deadline.tv_sec += (nats->base.timeout_ms + 999) / 1000;

	pthread_mutex_lock(&nats->mutex);
	if (status == NATS_NOT_PERMITTED)
	{
		fail_forbidden(nats, error);
		is_usable = blocking_fail(&nats->base, "%s", error);
	}
	while (nats->first_unanswered < nats->count && !natsConnection_IsClosed(nats->connection))
	{
		if (pthread_cond_timedwait(&nats->changed, &nats->mutex, &deadline) == ETIMEDOUT)
			break;
	}
	if (is_usable && nats->first_unanswered < nats->count)
		is_usable = blocking_fail(&nats->base, "%s",
								  nats_is_stale(&nats->base) ? "connection lost" : "the stream did not answer in time");
	pthread_mutex_unlock(&nats->mutex);
	return is_usable;
}

/*
 * A subject that no stream takes looks just like one whose stream has no
 * leader for the moment. Only JetStream can tell which it is.
 */
static bool
explain_silence(NatsSink *nats, BatchEntry *entries, int count)
{
	const char *subject = template_expand(&nats->name, nats->subject, entries->event->topic);
	jsStreamNamesList *streams = NULL;
	jsOptions options;
	natsStatus status;
	bool has_stream;

	jsOptions_Init(&options);
	options.Stream.Info.SubjectsFilter = subject;
	status = js_StreamNames(&streams, nats->stream, &options, NULL);
	has_stream = status == NATS_OK && streams != NULL && streams->Count > 0;
	jsStreamNamesList_Destroy(streams);
	if (status != NATS_OK && status != NATS_NOT_FOUND)
		return blocking_fail(&nats->base, "no stream answered for \"%s\", nor did JetStream say whether there is one: %s",
							 subject, error_text(status));

	for (BatchEntry *entry = entries; entry < entries + count; entry++)
	{
		if (strcmp(entry->event->topic, entries->event->topic) != 0)
			continue;
		if (has_stream)
			entry_fail(entry, OUTCOME_DOWN, "the stream for \"%s\" did not answer", subject);
		else
			entry_fail(entry, route_outcome(nats->subject, OUTCOME_REFUSED), "no stream takes the subject \"%s\"", subject);
	}
	return true;
}

static void
set_batch(NatsSink *nats, BatchEntry *entries, int count)
{
	pthread_mutex_lock(&nats->mutex);
	nats->entries = entries;
	nats->count = nats->first_unanswered = count;
	memset(nats->unanswered, 0, (size_t) count * sizeof(natsMsg *));
	pthread_mutex_unlock(&nats->mutex);
}

static bool
nats_deliver(BlockingSink *sink, BatchEntry *entries, int count)
{
	NatsSink *nats = (NatsSink *) sink;
	bool is_sent = true;
	bool is_usable;

	set_batch(nats, entries, count);
	for (int i = 0; is_sent && i < count; i++)
		is_sent = publish(nats, i);
	is_usable = is_sent && await_answers(nats);
	set_batch(nats, NULL, 0);

	for (int i = 0; is_sent && i < count && !natsConnection_IsClosed(nats->connection); i++)
	{
		if (entries[i].outcome == OUTCOME_OPEN && !explain_silence(nats, &entries[i], count - i))
			return false;
	}
	return is_usable;
}

static void
nats_destroy(BlockingSink *sink)
{
	NatsSink *nats = (NatsSink *) sink;

	/* No callback runs once the library is closed. */
	natsOptions_Destroy(nats->options);
	nats_CloseAndWait(CLOSE_WAIT_MS);
	pthread_cond_destroy(&nats->changed);
	pthread_mutex_destroy(&nats->mutex);
	text_free(&nats->name);
	text_free(&nats->value);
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
	static const BlockingMethods methods = {nats_connect, nats_deliver, nats_disconnect, nats_destroy,
											nats_is_stale, nats_interrupt};
	NatsSink *nats = pg_malloc0(sizeof(NatsSink));
	Url *url = &nats->base.url;
	const char *problem;
	natsOptions *options;

	url_parse(text, url);
	broker_check_no_path(url, "subject");
	nats->subject = url_template(url, "subject");
	problem = check_subject(template_expand(&nats->name, nats->subject, "t"));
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
	natsOptions_SetClosedCB(options, on_closed, nats);
	natsOptions_SetErrorHandler(options, on_error, nats);
	nats->options = options;
	nats_ReleaseThreadMemory();

	pthread_mutex_init(&nats->mutex, NULL);
	pthread_cond_init(&nats->changed, NULL);
	return blocking_start(&nats->base, &methods, sink_options);
}
