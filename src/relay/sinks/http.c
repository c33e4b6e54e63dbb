/*
 * http.c
 *	  Webhooks: one event a request, in CloudEvents binary mode.
 *
 * A webhook's URL often holds a token, so messages show only its host.
 */
#include "postgres_fe.h"

#include <time.h>
#include <unistd.h>

#include "relay/cloudevents.h"
#include "relay/http_client.h"
#include "relay/secret.h"
#include "relay/signature.h"
#include "relay/sink.h"

#define DEFAULT_CONCURRENCY 32
#define MAX_ANSWER_BYTES 65536
#define MAX_REPLY_BYTES ((size_t) 1024 * 1024)
#define QUOTED_ANSWER_BYTES 200
#define MAX_RETRY_AFTER_SECONDS 3600

/*
 * Hundreds of routes that each opened all their connections at once would spend
 * more on connecting than on sending. So they begin with a share of this many,
 * and a route doubles its number each time that it has used them all for a while.
 */
#define STARTING_CONNECTIONS 256
#define WIDEN_INTERVAL_MS 1000

static int open_sinks;

typedef struct HttpSink
{
	Sink sink;
	HttpClient *client;
	int concurrency; /* what sink.max_in_flight may grow to */
	int in_flight;
	int64_t widen_at; /* 0 unless it is short of connections */
	char *host;
	char *authorization; /* or NULL */
	Signer *signer;		 /* or NULL */
	StringInfoData name;
	StringInfoData value;
	StringInfoData encoded_names;

	/* See may_be_misconfigured(). */
	bool has_confirmed;
	bool has_rejected_several;
	char first_rejected_id[UUID_TEXT_SIZE];
} HttpSink;

static bool
is_printable_ascii(const char *text)
{
	while (*text >= ' ' && *text <= '~')
		text++;
	return *text == '\0';
}

/* The length of the control character that the text begins with, or 0. */
static int
control_length(const char *text)
{
	const unsigned char *bytes = (const unsigned char *) text;

	if (bytes[0] == 0xc2)
		return bytes[1] < 0xa0 ? 2 : 0;
	return bytes[0] < ' ' || bytes[0] == 0x7f;
}

/*
 * CloudEvents forbids control characters in an attribute, however the header
 * encodes them. So in a value that has one, they and "%" are percent-encoded
 * once more. Returns NULL if there is none.
 */
static char *
encode_controls(const char *value)
{
	const char *at = value;
	StringInfoData encoded;

	while (*at != '\0' && control_length(at) == 0)
		at++;
	if (*at == '\0')
		return NULL;
	initStringInfo(&encoded);
	for (at = value; *at != '\0';)
	{
		int length = *at == '%' ? 1 : control_length(at);

		if (length == 0)
			appendStringInfoChar(&encoded, *at++);
		for (; length > 0; length--)
			appendStringInfo(&encoded, "%%%02X", (unsigned char) *at++);
	}
	return encoded.data;
}

static void
add_attributes(HttpSink *http, HttpRequest *request, const Event *event)
{
	text_reset(&http->encoded_names);
	for (const EventHeader *attribute = cloudevent_attributes(event); attribute->name; attribute++)
	{
		char *encoded = encode_controls(attribute->value);

		text_reset(&http->name);
		appendStringInfoString(&http->name, "ce-");
		appendStringInfoString(&http->name, attribute->name);
		text_reset(&http->value);
		text_append_percent_encoded(&http->value, encoded ? encoded : attribute->value, is_plain_in_header);
		http_add_header(request, http->name.data, http->value.data);
		if (encoded != NULL)
			appendStringInfo(&http->encoded_names, "%s%s", http->encoded_names.len > 0 ? "," : "", attribute->name);
		free(encoded);

		/* Tracing libraries look for these two without the prefix. */
		if (starts_with(attribute->name, "trace") && is_printable_ascii(attribute->value))
			http_add_header(request, attribute->name, attribute->value);
	}
	if (http->encoded_names.len > 0)
		http_add_header(request, "ce-outboxencoded", http->encoded_names.data);
}

static void
add_signature(HttpSink *http, HttpRequest *request, const Event *event)
{
	char timestamp[24];

	(void) snprintf(timestamp, sizeof(timestamp), "%lld", (long long) time(NULL));
	text_reset(&http->value);
	signer_sign(http->signer, event, timestamp, &http->value);
	http_add_header(request, "webhook-id", event->id);
	http_add_header(request, "webhook-timestamp", timestamp);
	http_add_header(request, "webhook-signature", http->value.data);
}

static void
http_send(Sink *sink, Event *event)
{
	HttpSink *http = (HttpSink *) sink;
	HttpRequest *request = http_begin(http->client);

	http->in_flight++;
	http_skip_expect(request);
	http_add_header(request, "Content-Type", cloudevent_content_type(event));
	http_add_header(request, "Idempotency-Key", event->id);
	add_attributes(http, request, event);
	if (http->authorization != NULL)
		http_add_header(request, "Authorization", http->authorization);
	if (http->signer != NULL)
		add_signature(http, request, event);
	http_post(request, event->body, event->body_length, event);
}

/*
 * Many receivers answer 400 to a bad signature, and servers to plain HTTP on
 * their TLS port. So until something is confirmed, a 400 blames an event only
 * if it has failed before, or is the only one to get that answer, twice.
 */
static bool
may_be_misconfigured(HttpSink *http, const Event *event)
{
	if (http->has_confirmed || event->attempt > 1)
		return false;
	if (http->first_rejected_id[0] == '\0')
	{
		memcpy(http->first_rejected_id, event->id, UUID_TEXT_SIZE);
		return true;
	}
	if (strcmp(http->first_rejected_id, event->id) != 0)
		http->has_rejected_several = true;
	return http->has_rejected_several;
}

static void
honour_retry_after(HttpSink *http, const HttpRequest *request)
{
	curl_off_t seconds = 0;

	curl_easy_getinfo(request->curl, CURLINFO_RETRY_AFTER, &seconds);
	if (seconds > 0)
		sink_pause(&http->sink, 1000 * Min(seconds, MAX_RETRY_AFTER_SECONDS));
}

/* A reason begins with the status, which is all of it that a monitor may see. */
static void
report_status(HttpSink *http, const HttpRequest *request, Event *event)
{
	void (*report)(Event *, const char *, ...) pg_attribute_printf(2, 3) = sink_in_doubt;

	switch (request->status)
	{
		case 400:
			report = may_be_misconfigured(http, event) ? sink_in_doubt : sink_refused;
			break;
		case 412:
		case 413:
		case 422:
		case 431:
			report = sink_refused;
			break;
		case 401:
		case 407:
		case 429:
		case 503:
			report = sink_down;
			break;
		default:
			break;
	}
	if (report != sink_refused)
		honour_retry_after(http, request);
	report(event, "HTTP %ld from %s%s%.*s", request->status, http->host, request->answer.len > 0 ? ": " : "",
		   QUOTED_ANSWER_BYTES, request->answer.data);
}

/* Many servers answer "OK" as text, and some forget to declare their JSON. */
static bool
answer_is_json(const HttpRequest *request)
{
	const char *start = request->answer.data + strspn(request->answer.data, " \t\r\n");
	const char *type = NULL;

	curl_easy_getinfo(request->curl, CURLINFO_CONTENT_TYPE, &type);
	return *start == '{' || *start == '[' || (*start != '\0' && type != NULL && strstr(type, "json") != NULL);
}

/* Later steps depend on the result, so a reply is never made from a part of one. */
static void
report_reply(HttpSink *http, const HttpRequest *request, Event *event)
{
	bool is_json = answer_is_json(request);

	if (is_json && request->answer.len == MAX_REPLY_BYTES)
		sink_refused(event, "HTTP %ld from %s: a result must be under %zu bytes", request->status, http->host,
					 MAX_REPLY_BYTES);
	else if ((request->code != CURLE_OK && request->answer.len < MAX_REPLY_BYTES) ||
			 (is_json && strlen(request->answer.data) < request->answer.len))
		sink_in_doubt(event, "HTTP %ld from %s: the body is cut short, or is not text", request->status, http->host);
	else
	{
		http->has_confirmed = true;
		sink_replied(event, request->status / 100 == 2, is_json ? request->answer.data : NULL);
	}
}

static void
on_finished(void *owner, HttpRequest *request)
{
	HttpSink *http = owner;
	Event *event = request->context;
	long request_bytes = 0;

	http->in_flight--;
	if (event->wants_reply && (request->status / 100 == 2 || request->status == 409 || request->status == 422))
	{
		report_reply(http, request, event);
		return;
	}

	/* The status is the verdict, even if the rest of the answer never ends. */
	if (request->status / 100 == 2)
	{
		http->has_confirmed = true;
		sink_confirmed(event);
		return;
	}
	if (request->status != 0)
	{
		report_status(http, request, event);
		return;
	}

	/* An event that the receiver has seen may be what made it hang or crash. */
	curl_easy_getinfo(request->curl, CURLINFO_REQUEST_SIZE, &request_bytes);
	if (request_bytes > 0 && request->code != CURLE_COULDNT_CONNECT)
		sink_in_doubt(event, "%s: %s", http->host, request->error);
	else
		sink_down(event, "%s: %s", http->host, request->error);
}

static void
http_flush(Sink *sink)
{
	HttpSink *http = (HttpSink *) sink;

	if (http->in_flight < sink->max_in_flight || sink->max_in_flight == http->concurrency)
	{
		http->widen_at = 0;
		return;
	}
	if (http->widen_at == 0)
		http->widen_at = now_ms() + WIDEN_INTERVAL_MS;
	if (waiter_is_due(sink->waiter, http->widen_at))
	{
		sink->max_in_flight = Min(2 * sink->max_in_flight, http->concurrency);
		http->widen_at = 0;
		waiter_wake_at(sink->waiter, 0);
	}
}

static void
http_collect(Sink *sink)
{
	HttpSink *http = (HttpSink *) sink;

	/* The first call comes when every route's sink is open. */
	if (sink->max_in_flight == 0)
		sink->max_in_flight =
			open_sinks == 1 ? http->concurrency : Min(Max(STARTING_CONNECTIONS / open_sinks, 2), http->concurrency);
	http_client_collect(http->client);
}

static void
http_close(Sink *sink)
{
	HttpSink *http = (HttpSink *) sink;

	open_sinks--;
	http_client_destroy(http->client);
	signer_destroy(http->signer);
	curl_free(http->host);
	free(http->authorization);
	text_free(&http->name);
	text_free(&http->value);
	text_free(&http->encoded_names);
	free(http);
}

static void
hide_url_part(CURLU *parsed, CURLUPart which, unsigned int flags)
{
	char *part = NULL;

	if (curl_url_get(parsed, which, &part, flags) == CURLUE_OK)
		log_hide(part);
	curl_free(part);
}

/* Returns the host. */
static char *
check_url(const char *url)
{
	CURLU *parsed = curl_url();
	CURLUcode code = curl_url_set(parsed, CURLUPART_URL, url, 0);
	char *host = NULL;

	/* libcurl would take the path of http:///path for a host. */
	if (code == CURLUE_OK && strstr(url, "://")[strlen("://")] == '/')
		code = CURLUE_NO_HOST;
	if (code == CURLUE_OK)
		code = curl_url_get(parsed, CURLUPART_HOST, &host, 0);
	if (code != CURLUE_OK)
		bad_setting("invalid --sink URL: %s", curl_url_strerror(code));

	/* Error pages like to quote the request. */
	hide_url_part(parsed, CURLUPART_PASSWORD, CURLU_URLDECODE);
	hide_url_part(parsed, CURLUPART_PATH, 0);
	hide_url_part(parsed, CURLUPART_QUERY, 0);
	curl_url_cleanup(parsed);
	return host;
}

static void
read_secrets(HttpSink *http, const SinkOptions *options)
{
	char *secret = secret_read(options, "OUTBOX_WEBHOOK_SECRET");

	if (secret != NULL && (http->signer = signer_create(secret)) == NULL)
		bad_setting("OUTBOX_WEBHOOK_SECRET must be \"whsec_\" followed by base64, on one line; "
					"each of several secrets needs that prefix");
	free(secret);

	http->authorization = secret_read(options, "OUTBOX_WEBHOOK_AUTHORIZATION");
	if (http->authorization == NULL)
		return;
	if (!is_printable_ascii(http->authorization))
		bad_setting("OUTBOX_WEBHOOK_AUTHORIZATION must be one line of printable ASCII");
	if (strchr(http->authorization, ' ') != NULL)
		log_hide(strchr(http->authorization, ' ') + 1);
}

/* The variables that curl and OpenSSL's own programs read. */
static const char *
find_ca_file(void)
{
	const char *variable = getenv("CURL_CA_BUNDLE") ? "CURL_CA_BUNDLE" : "SSL_CERT_FILE";
	const char *path = getenv(variable);

	if (path == NULL || *path == '\0')
		return NULL;
	if (access(path, R_OK) != 0)
		bad_setting("could not read %s \"%s\": %s", variable, path, strerror(errno));
	return path;
}

Sink *
http_sink_open(const char *url, const SinkOptions *options)
{
	HttpSink *http = pg_malloc0(sizeof(HttpSink));

	http->sink = (Sink){
		.send = http_send,
		.flush = http_flush,
		.collect = http_collect,
		.close = http_close,
	};
	http->concurrency = options->concurrency ? options->concurrency : DEFAULT_CONCURRENCY;
	http->host = check_url(url);
	read_secrets(http, options);
	http->client = http_client_create(&(HttpSettings){
		.waiter = options->waiter,
		.url = url,
		.ca_file = find_ca_file(),
		.timeout_ms = options->timeout_ms,
		.max_connections = http->concurrency,
		.max_answer_bytes = options->reply ? MAX_REPLY_BYTES : MAX_ANSWER_BYTES,
		.owner = http,
		.finished = on_finished,
	});
	open_sinks++;
	return &http->sink;
}
