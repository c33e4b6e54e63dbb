/*
 * listener.c
 *	  --listen: /healthz, /readyz and /metrics.
 */
#include "postgres_fe.h"

#include "relay/listener.h"

#include <event2/buffer.h>
#include <event2/http.h>

#include "relay/metrics.h"
#include "relay/pool.h"
#include "relay/settings.h"

#define MAX_REQUEST_BYTES 16384
#define IDLE_SECONDS 30

static struct evhttp *server;

static void
answer(struct evhttp_request *request, int status, const char *type, const char *body)
{
	evhttp_add_header(evhttp_request_get_output_headers(request), "Content-Type", type);
	if (evhttp_request_get_command(request) != EVHTTP_REQ_HEAD)
		evbuffer_add(evhttp_request_get_output_buffer(request), body, strlen(body));
	evhttp_send_reply(request, status, NULL, NULL);
}

static void
serve_health(struct evhttp_request *request, void *unused)
{
	answer(request, HTTP_OK, "text/plain", "ok\n");
}

static void
serve_readiness(struct evhttp_request *request, void *unused)
{
	if (pools_are_answering())
		answer(request, HTTP_OK, "text/plain", "ok\n");
	else
		answer(request, HTTP_SERVUNAVAIL, "text/plain", "the database does not answer\n");
}

static void
serve_metrics(struct evhttp_request *request, void *unused)
{
	StringInfoData text;

	initStringInfo(&text);
	metrics_print(&text);
	answer(request, HTTP_OK, "text/plain; version=0.0.4; charset=utf-8", text.data);
	free(text.data);
}

void
listener_open(const char *address)
{
	int port;
	char *host = listen_address("--listen", address, &port);

	server = evhttp_new(loop_base());
	if (server == NULL)
		fatal(EXIT_INTERNAL, "out of memory");
	evhttp_set_allowed_methods(server, EVHTTP_REQ_GET | EVHTTP_REQ_HEAD);
	evhttp_set_max_headers_size(server, MAX_REQUEST_BYTES);
	evhttp_set_max_body_size(server, MAX_REQUEST_BYTES);
	evhttp_set_timeout(server, IDLE_SECONDS);
	evhttp_set_cb(server, "/healthz", serve_health, NULL);
	evhttp_set_cb(server, "/readyz", serve_readiness, NULL);
	evhttp_set_cb(server, "/metrics", serve_metrics, NULL);
	errno = 0;
	if (evhttp_bind_socket(server, host, port) != 0)
		fatal(EXIT_INTERNAL, "could not listen on %s: %s", address, errno ? strerror(errno) : "unknown host");
	free(host);
}

void
listener_close(void)
{
	if (server != NULL)
		evhttp_free(server);
	server = NULL;
}
