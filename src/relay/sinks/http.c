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
#define QUOTED_ANSWER_BYTES 200
#define MAX_RETRY_AFTER_SECONDS 3600

typedef struct HttpSink
{
	Sink sink;
	HttpClient *client;
	char *host;
	char *authorization; /* or NULL */
	Signer *signer;		 /* or NULL */
	StringInfoData name;
	StringInfoData value;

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

static void
add_attributes(HttpSink *http, HttpRequest *request, const Event *event)
{
	for (const EventHeader *attribute = cloudevent_attributes(event); attribute->name; attribute++)
	{
		text_reset(&http->name);
		appendStringInfoString(&http->name, "ce-");
		appendStringInfoString(&http->name, attribute->name);
		text_reset(&http->value);
		text_append_percent_encoded(&http->value, attribute->value, is_plain_in_header);
		http_add_header(request, http->name.data, http->value.data);

		/* Tracing libraries look for these two without the prefix. */
		if (strncmp(attribute->name, "trace", strlen("trace")) == 0 &&
			is_printable_ascii(attribute->value))
			http_add_header(request, attribute->name, attribute->value);
	}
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

static void
report_status(HttpSink *http, const HttpRequest *request, Event *event)
{
	void (*report)(Event *, const char *, ...) pg_attribute_printf(2, 3) = sink_down;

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
		case 409:
		case 415:
		case 500:
			report = sink_in_doubt;
			break;
		default:
			break;
	}
	report(event, "%s answered HTTP %ld%s%.*s", http->host, request->status,
		   request->answer.len > 0 ? ": " : "", QUOTED_ANSWER_BYTES, request->answer.data);
	if (report != sink_refused)
		honour_retry_after(http, request);
}

static void
on_finished(void *owner, HttpRequest *request)
{
	HttpSink *http = owner;
	Event *event = request->context;
	long request_bytes = 0;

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
	/* The client has started each request already. */
}

static void
http_collect(Sink *sink)
{
	http_client_collect(((HttpSink *) sink)->client);
}

static void
http_close(Sink *sink)
{
	HttpSink *http = (HttpSink *) sink;

	http_client_destroy(http->client);
	signer_destroy(http->signer);
	curl_free(http->host);
	free(http->authorization);
	text_free(&http->name);
	text_free(&http->value);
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
		bad_setting("OUTBOX_WEBHOOK_SECRET must be \"whsec_\" followed by base64");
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
		.max_in_flight = options->concurrency ? options->concurrency : DEFAULT_CONCURRENCY,
	};
	http->host = check_url(url);
	read_secrets(http, options);
	http->client = http_client_create(&(HttpSettings){
		.waiter = options->waiter,
		.url = url,
		.ca_file = find_ca_file(),
		.timeout_ms = options->timeout_ms,
		.max_connections = http->sink.max_in_flight,
		.max_answer_bytes = MAX_ANSWER_BYTES,
		.owner = http,
		.finished = on_finished,
	});
	return &http->sink;
}
