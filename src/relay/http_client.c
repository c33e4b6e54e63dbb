/*
 * http_client.c
 *	  Concurrent POST requests on libcurl's multi interface.
 */
#include "relay/http_client.h"

#include <stdlib.h>
#include <string.h>

#include "relay/loop.h"

#define MAX_ANSWER_HEADER_BYTES 262144

struct HttpClient
{
	HttpSettings settings;
	CURLM *multi;
	HttpRequest *created;
	HttpRequest *idle;
	Buffer header;

	/* What libcurl has asked to be woken for. */
	short *events; /* by descriptor */
	int descriptor_limit;
	int64_t timer_at; /* 0: none */
};

static int
on_socket(CURL *curl, curl_socket_t fd, int what, void *argument, void *unused)
{
	HttpClient *client = argument;

	if (fd >= client->descriptor_limit)
	{
		client->events = xrealloc(client->events, (size_t) (fd + 1) * sizeof(short));
		while (client->descriptor_limit <= fd)
			client->events[client->descriptor_limit++] = 0;
	}
	client->events[fd] = (short) ((what & CURL_POLL_IN ? POLLIN : 0) |
								  (what & CURL_POLL_OUT ? POLLOUT : 0));
	return 0;
}

static int
on_timer(CURLM *multi, long timeout_ms, void *argument)
{
	((HttpClient *) argument)->timer_at = timeout_ms < 0 ? 0 : now_ms() + timeout_ms;
	return 0;
}

/* Returning less than was given ends the transfer. */
static size_t
on_answer(char *bytes, size_t size, size_t count, void *argument)
{
	HttpRequest *request = argument;
	size_t room = request->client->settings.max_answer_bytes - request->answer.length;
	size_t taken = Min(size * count, room);

	buffer_append(&request->answer, bytes, taken);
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
	HttpClient *client = xalloc(sizeof(HttpClient));

	if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK || !(client->multi = curl_multi_init()))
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
		buffer_free(&request->answer);
		free(request);
	}
	curl_multi_cleanup(client->multi);
	curl_global_cleanup();
	buffer_free(&client->header);
	free(client->events);
	free(client);
}

static HttpRequest *
create_request(HttpClient *client)
{
	const HttpSettings *settings = &client->settings;
	HttpRequest *request = xalloc(sizeof(HttpRequest));
	CURL *curl = request->curl = curl_easy_init();

	if (curl == NULL)
		fatal(EXIT_INTERNAL, "out of memory");
	request->client = client;
	request->next_created = client->created;
	client->created = request;

	curl_easy_setopt(curl, CURLOPT_URL, settings->url);
	curl_easy_setopt(curl, CURLOPT_USERAGENT, "outbox-relay/" OUTBOX_VERSION);
	curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, (long) settings->timeout_ms);
	curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
	curl_easy_setopt(curl, CURLOPT_TCP_KEEPALIVE, 1L);
	curl_easy_setopt(curl, CURLOPT_PRIVATE, request);
	curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, request->error);
	curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_answer);
	curl_easy_setopt(curl, CURLOPT_WRITEDATA, request);
	curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, on_answer_header);
	curl_easy_setopt(curl, CURLOPT_HEADERDATA, request);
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
	buffer_reset(&request->answer);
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
	Buffer *line = &request->client->header;

	/* "name;" is how libcurl is told to send an empty value. */
	buffer_reset(line);
	buffer_append_text(line, name);
	buffer_append_text(line, *value ? ": " : ";");
	buffer_append_text(line, value);
	add_header_line(request, line->data);
}

void
http_post(HttpRequest *request, const char *body, size_t length, void *context)
{
	CURLMcode code;

	request->context = context;
	curl_easy_setopt(request->curl, CURLOPT_HTTPHEADER, request->headers);
	curl_easy_setopt(request->curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t) length);
	curl_easy_setopt(request->curl, CURLOPT_POSTFIELDS, body);
	code = curl_multi_add_handle(request->client->multi, request->curl);
	if (code != CURLM_OK)
		fatal(EXIT_INTERNAL, "could not start a request: %s", curl_multi_strerror(code));
}

static void
finish_request(HttpClient *client, HttpRequest *request, CURLcode code)
{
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

/* Starts new requests, notices timeouts, and reports what has finished. */
static void
advance(HttpClient *client)
{
	const CURLMsg *message;
	int count;

	if (client->timer_at != 0 && now_ms() >= client->timer_at)
	{
		/* Our clock rounds down: libcurl may find that it is not quite time yet. */
		long timeout_ms;

		curl_multi_socket_action(client->multi, CURL_SOCKET_TIMEOUT, 0, &count);
		curl_multi_timeout(client->multi, &timeout_ms);
		on_timer(client->multi, timeout_ms, client);
	}
	while ((message = curl_multi_info_read(client->multi, &count)) != NULL)
	{
		char *request;

		curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &request);
		finish_request(client, (HttpRequest *) request, message->data.result);
	}
}

void
http_client_flush(HttpClient *client)
{
	advance(client);
	for (int fd = 0; fd < client->descriptor_limit; fd++)
	{
		if (client->events[fd] != 0)
			loop_watch(fd, client->events[fd]);
	}
	if (client->timer_at != 0)
		loop_wake_at(client->timer_at);
}

void
http_client_collect(HttpClient *client)
{
	for (int fd = 0; fd < client->descriptor_limit; fd++)
	{
		short ready = loop_ready(fd);
		int running;

		if (client->events[fd] != 0 && ready != 0)
			curl_multi_socket_action(client->multi, fd,
									 (ready & ~POLLOUT ? CURL_CSELECT_IN : 0) |
										 (ready & POLLOUT ? CURL_CSELECT_OUT : 0),
									 &running);
	}
	advance(client);
}
