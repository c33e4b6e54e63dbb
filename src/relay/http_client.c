/*
 * http_client.c
 *	  Concurrent requests on libcurl's multi interface.
 */
#include "postgres_fe.h"

#include "relay/http_client.h"

#include <event2/event.h>

#include "relay/log.h"

#define MAX_ANSWER_HEADER_BYTES 262144

/* Answers are mostly short, and thousands of requests may be open. */
#define READ_BUFFER_BYTES 2048L

struct HttpClient
{
	HttpSettings settings;
	CURLM *multi;
	HttpRequest *created;
	HttpRequest *idle;
	StringInfoData header;
	struct event *timer;
	int posted; /* and not yet collected */
};

static void
on_ready(evutil_socket_t fd, short what, void *argument)
{
	HttpClient *client = argument;
	int running = 0;

	curl_multi_socket_action(client->multi, what & EV_TIMEOUT ? CURL_SOCKET_TIMEOUT : fd,
							 (what & EV_READ ? CURL_CSELECT_IN : 0) | (what & EV_WRITE ? CURL_CSELECT_OUT : 0),
							 &running);
	if (running < client->posted)
		waiter_wake_at(client->settings.waiter, 0);
}

/* libcurl says what it waits for on a socket. */
static int
on_socket(CURL *curl, curl_socket_t fd, int what, void *argument, void *previous)
{
	HttpClient *client = argument;
	short events = (short) (EV_PERSIST | (what & CURL_POLL_IN ? EV_READ : 0) | (what & CURL_POLL_OUT ? EV_WRITE : 0));
	struct event *event = NULL;

	if (previous != NULL)
		event_free(previous);
	if (what != CURL_POLL_REMOVE &&
		(!(event = event_new(loop_base(), fd, events, on_ready, client)) || event_add(event, NULL) != 0))
		fatal(EXIT_INTERNAL, "could not watch a socket: %s", strerror(errno));
	curl_multi_assign(client->multi, fd, event);
	return 0;
}

static int
on_timer(CURLM *multi, long timeout_ms, void *argument)
{
	HttpClient *client = argument;

	if (timeout_ms < 0)
		return event_del(client->timer);
	return event_add(client->timer, &(struct timeval){timeout_ms / 1000, timeout_ms % 1000 * 1000});
}

/* Returning less than was given ends the transfer. */
static size_t
on_answer(char *bytes, size_t size, size_t count, void *argument)
{
	HttpRequest *request = argument;
	size_t room = request->client->settings.max_answer_bytes - request->answer.len;
	size_t taken = Min(size * count, room);

	appendBinaryStringInfo(&request->answer, bytes, taken);
	return taken;
}

static size_t
on_answer_header(char *bytes, size_t size, size_t count, void *argument)
{
	HttpRequest *request = argument;

	request->header_bytes += size * count;
	return request->header_bytes > MAX_ANSWER_HEADER_BYTES ? 0 : size * count;
}

HttpClient *
http_client_create(const HttpSettings *settings)
{
	HttpClient *client = pg_malloc0(sizeof(HttpClient));

	if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK || !(client->multi = curl_multi_init()) ||
		!(client->timer = evtimer_new(loop_base(), on_ready, client)))
		fatal(EXIT_INTERNAL, "could not start libcurl");
	client->settings = *settings;
	curl_multi_setopt(client->multi, CURLMOPT_SOCKETFUNCTION, on_socket);
	curl_multi_setopt(client->multi, CURLMOPT_SOCKETDATA, client);
	curl_multi_setopt(client->multi, CURLMOPT_TIMERFUNCTION, on_timer);
	curl_multi_setopt(client->multi, CURLMOPT_TIMERDATA, client);
	curl_multi_setopt(client->multi, CURLMOPT_MAXCONNECTS, (long) settings->max_connections);
	return client;
}

void
http_client_destroy(HttpClient *client)
{
	while (client->created != NULL)
	{
		HttpRequest *request = client->created;

		client->created = request->next_created;
		curl_multi_remove_handle(client->multi, request->curl);
		curl_easy_cleanup(request->curl);
		curl_slist_free_all(request->headers);
		text_free(&request->answer);
		free(request);
	}
	curl_multi_cleanup(client->multi);
	curl_global_cleanup();
	text_free(&client->header);
	event_free(client->timer);
	free(client);
}

static HttpRequest *
create_request(HttpClient *client)
{
	const HttpSettings *settings = &client->settings;
	HttpRequest *request = pg_malloc0(sizeof(HttpRequest));
	CURL *curl = request->curl = curl_easy_init();

	if (curl == NULL)
		fatal(EXIT_INTERNAL, "out of memory");
	request->client = client;
	request->next_created = client->created;
	client->created = request;

	curl_easy_setopt(curl, CURLOPT_URL, settings->url);
	curl_easy_setopt(curl, CURLOPT_USERAGENT, "outbox-relay/" OUTBOX_VERSION);
	curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, (long) settings->timeout_ms);
	curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, READ_BUFFER_BYTES);
	curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
	curl_easy_setopt(curl, CURLOPT_TCP_KEEPALIVE, 1L);
	curl_easy_setopt(curl, CURLOPT_PRIVATE, request);
	curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, request->error);
	curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_answer);
	curl_easy_setopt(curl, CURLOPT_WRITEDATA, request);
	curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, on_answer_header);
	curl_easy_setopt(curl, CURLOPT_HEADERDATA, request);
#if CURL_AT_LEAST_VERSION(7, 87, 0)
	/* Otherwise a request that times out waits for its name lookup, and every route with it. */
	curl_easy_setopt(curl, CURLOPT_QUICK_EXIT, 1L);
#endif
	if (settings->ca_file != NULL)
	{
		curl_easy_setopt(curl, CURLOPT_CAINFO, settings->ca_file);
		curl_easy_setopt(curl, CURLOPT_CAPATH, NULL);
	}
	if (settings->configure != NULL)
		settings->configure(settings->owner, curl);
	return request;
}

static void
add_header_line(HttpRequest *request, const char *line)
{
	request->headers = curl_slist_append(request->headers, line);
	if (request->headers == NULL)
		fatal(EXIT_INTERNAL, "out of memory");
}

HttpRequest *
http_begin(HttpClient *client)
{
	HttpRequest *request = client->idle ? client->idle : create_request(client);

	client->idle = request->next_idle;
	text_reset(&request->answer);
	request->header_bytes = 0;
	request->error[0] = '\0';
	return request;
}

void
http_skip_expect(HttpRequest *request)
{
	add_header_line(request, "Expect:");
}

void
http_add_header(HttpRequest *request, const char *name, const char *value)
{
	StringInfo line = &request->client->header;

	/* "name;" is how libcurl is told to send an empty value. */
	text_reset(line);
	appendStringInfoString(line, name);
	appendStringInfoString(line, *value ? ": " : ";");
	appendStringInfoString(line, value);
	add_header_line(request, line->data);
}

static void
start_request(HttpRequest *request, void *context)
{
	CURLMcode code;

	request->context = context;
	request->client->posted++;
	curl_easy_setopt(request->curl, CURLOPT_HTTPHEADER, request->headers);
	code = curl_multi_add_handle(request->client->multi, request->curl);
	if (code != CURLM_OK)
		fatal(EXIT_INTERNAL, "could not start a request: %s", curl_multi_strerror(code));
}

void
http_post(HttpRequest *request, const char *body, size_t length, void *context)
{
	curl_easy_setopt(request->curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t) length);
	curl_easy_setopt(request->curl, CURLOPT_POSTFIELDS, body);
	start_request(request, context);
}

void
http_get(HttpRequest *request, void *context)
{
	curl_easy_setopt(request->curl, CURLOPT_HTTPGET, 1L);
	start_request(request, context);
}

static void
finish_request(HttpClient *client, HttpRequest *request, CURLcode code)
{
	client->posted--;
	request->code = code;
	curl_easy_getinfo(request->curl, CURLINFO_RESPONSE_CODE, &request->status);
	if (request->status < 200)
		request->status = 0;
	if (code != CURLE_OK && request->error[0] == '\0')
		(void) snprintf(request->error, sizeof(request->error), "%s", curl_easy_strerror(code));
	curl_multi_remove_handle(client->multi, request->curl);
	client->settings.finished(client->settings.owner, request);

	curl_slist_free_all(request->headers);
	request->headers = NULL;
	request->next_idle = client->idle;
	client->idle = request;
}

void
http_client_collect(HttpClient *client)
{
	const CURLMsg *message;
	int count;

	while ((message = curl_multi_info_read(client->multi, &count)) != NULL)
	{
		char *request;

		curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &request);
		finish_request(client, (HttpRequest *) request, message->data.result);
	}
}
