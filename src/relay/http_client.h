/*
 * http_client.h
 *	  Concurrent requests on libcurl, for the sinks that speak HTTP.
 *
 * Connections are reused, TLS is verified, redirects are not followed, and
 * both the time and the size of an answer are bounded.
 */
#ifndef RELAY_HTTP_CLIENT_H
#define RELAY_HTTP_CLIENT_H

#include <curl/curl.h>

#include "relay/loop.h"
#include "relay/text.h"

typedef struct HttpClient HttpClient;

typedef struct HttpRequest
{
	CURL *curl;
	void *context; /* as given to http_post() */

	/* The result, for the finished() callback. */
	CURLcode code;		   /* not CURLE_OK: the answer is missing or cut short */
	long status;		   /* 0 if there was no answer */
	StringInfoData answer; /* the start of its body */
	char error[CURL_ERROR_SIZE];

	/* The client's own. */
	HttpClient *client;
	struct curl_slist *headers;
	size_t header_bytes; /* of the answer */
	struct HttpRequest *next_idle;
	struct HttpRequest *next_created;
} HttpRequest;

typedef struct HttpSettings
{
	Waiter *waiter; /* is woken when a request has finished */
	const char *url;
	const char *ca_file; /* or NULL for the system's certificates */
	int timeout_ms;
	int max_connections;
	size_t max_answer_bytes; /* the transfer is cut off past this */
	void *owner;			 /* passed to the callbacks */

	/* Sets further options, once for each handle. May be NULL. */
	void (*configure)(void *owner, CURL *curl);

	/* The request is reused once this returns. */
	void (*finished)(void *owner, HttpRequest *request);
} HttpSettings;

/* The strings in the settings must outlive the client. */
extern HttpClient *http_client_create(const HttpSettings *settings);
extern void http_client_destroy(HttpClient *client);

/* Calls finished() for each request that has. Call this from the sink's collect(). */
extern void http_client_collect(HttpClient *client);

extern HttpRequest *http_begin(HttpClient *client);

/* The value must be free of control characters. */
extern void http_add_header(HttpRequest *request, const char *name, const char *value);

/*
 * Spends no round trip asking whether a large body is welcome. Not for signed
 * requests: libcurl 7.88 signs the Expect header that it then leaves out.
 */
extern void http_skip_expect(HttpRequest *request);

/* The body is not copied, and must stay until the request has finished. */
extern void http_post(HttpRequest *request, const char *body, size_t length, void *context);

/* Sends a GET instead. */
extern void http_get(HttpRequest *request, void *context);

#endif
