/*
 * sqs.c
 *	  Signed SendMessageBatch requests through libcurl, as many at once as the relay's.
 */
#include <curl/curl.h>
#include <jansson.h>
#include <stdio.h>
#include <string.h>

#include "sender.h"

#define REQUESTS 16
#define ENTRIES 10

typedef struct Request
{
	CURL *curl;
	int entries;
	char body[8192];
	char answer[4096];
	size_t answer_length;
} Request;

static char endpoint[32];
static long sent;

static size_t
on_answer(char *bytes, size_t size, size_t count, void *argument)
{
	Request *request = argument;

	require(size * count <= sizeof(request->answer) - request->answer_length, "a short answer");
	memcpy(request->answer + request->answer_length, bytes, size * count);
	request->answer_length += size * count;
	return size * count;
}

static void
configure(Request *request, struct curl_slist *headers)
{
	CURL *curl = request->curl = curl_easy_init();

	curl_easy_setopt(curl, CURLOPT_URL, endpoint);
	curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
	curl_easy_setopt(curl, CURLOPT_AWS_SIGV4, "aws:amz:eu-west-1:sqs");
	curl_easy_setopt(curl, CURLOPT_USERPWD, "bench:bench");
	curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
	curl_easy_setopt(curl, CURLOPT_PRIVATE, request);
	curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_answer);
	curl_easy_setopt(curl, CURLOPT_WRITEDATA, request);
}

static void
post_next(CURLM *multi, Request *request, long count)
{
	char *end = stpcpy(stpcpy(request->body, "{\"QueueUrl\":\""), endpoint);

	end = stpcpy(end, "/1/" TOPIC "\",\"Entries\":[");
	for (request->entries = 0; request->entries < ENTRIES && sent < count; request->entries++)
	{
		message_select(sent++);
		end += sprintf(end, "{\"Id\":\"%d\",\"MessageBody\":\"%s\"},", request->entries, message_json(true));
	}
	if (request->entries == 0)
		return;
	stpcpy(end - 1, "]}");
	request->answer_length = 0;
	curl_easy_setopt(request->curl, CURLOPT_POSTFIELDS, request->body);
	curl_multi_add_handle(multi, request->curl);
}

static void
check_answer(const Request *request)
{
	json_t *answer = json_loadb(request->answer, request->answer_length, 0, NULL);

	require(json_array_size(json_object_get(answer, "Successful")) >= (size_t) request->entries,
			"each entry's success");
	json_decref(answer);
}

void
send_all(int port, long count)
{
	static Request requests[REQUESTS];
	CURLM *multi = curl_multi_init();
	struct curl_slist *headers = curl_slist_append(NULL, "Content-Type: application/x-amz-json-1.0");

	headers = curl_slist_append(headers, "X-Amz-Target: AmazonSQS.SendMessageBatch");
	(void) snprintf(endpoint, sizeof(endpoint), "http://127.0.0.1:%d", port);
	for (int i = 0; i < REQUESTS; i++)
	{
		configure(&requests[i], headers);
		post_next(multi, &requests[i], count);
	}
	for (long confirmed = 0; confirmed < count;)
	{
		const CURLMsg *message;
		Request *request;
		int unused;

		curl_multi_poll(multi, NULL, 0, 1000, NULL);
		curl_multi_perform(multi, &unused);
		while ((message = curl_multi_info_read(multi, &unused)) != NULL)
		{
			curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, (char **) &request);
			curl_multi_remove_handle(multi, request->curl);
			check_answer(request);
			confirmed += request->entries;
			post_next(multi, request, count);
		}
	}
}
