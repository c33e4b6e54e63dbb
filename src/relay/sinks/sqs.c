/*
 * sqs.c
 *	  The sink for Amazon SQS: SendMessageBatch in the JSON protocol, signed by
 *	  libcurl. Each entry is confirmed by its own success, never by the status.
 */
#include "postgres_fe.h"

#include <jansson.h>
#include <openssl/sha.h>

#include "relay/broker.h"
#include "relay/cloudevents.h"
#include "relay/http_client.h"
#include "relay/sinks/sqs_credentials.h"

#define DEFAULT_REQUESTS 16
#define MAX_ENTRIES 10
#define MAX_MESSAGE_BYTES ((size_t) 1024 * 1024)
#define MAX_GROUP_ID_BYTES 128
#define MAX_QUEUE_NAME_BYTES 80
#define MAX_ANSWER_BYTES 65536
#define FIFO_SUFFIX ".fifo"
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-"

/* SQS takes 1 MiB a batch, but services that imitate it keep to its earlier limit. */
#define MAX_BATCH_BYTES ((size_t) 256 * 1024)

typedef struct SqsBatch
{
	struct SqsBatch *next;
	char *queue;
	Event *events[MAX_ENTRIES]; /* by entry id; NULL once reported */
	int count;
	size_t message_bytes;
	bool is_closed; /* takes no more entries */
	bool is_posted;
	StringInfoData body;
} SqsBatch;

typedef struct SqsSink
{
	Sink sink;
	Url url;
	StringInfoData endpoint;
	char *account;
	const char *queue;
	char *region;
	AwsCredentials *credentials;

	HttpClient *client;
	SqsBatch *batches; /* oldest first */
	int posted;
	int max_posted;

	StringInfoData name;
	StringInfoData message;
} SqsSink;

static bool
is_fifo(const char *queue)
{
	return strcmp(queue + strspn(queue, NAME_CHARACTERS), FIFO_SUFFIX) == 0;
}

static bool
is_queue_name(const char *queue)
{
	size_t length = strspn(queue, NAME_CHARACTERS);

	return length > 0 && strlen(queue) <= MAX_QUEUE_NAME_BYTES && (queue[length] == '\0' || is_fifo(queue));
}

/* SQS allows neither U+FFFE nor U+FFFF. They can stand only in a JSON string, which can escape them. */
static void
format_message(StringInfo message, const Event *event)
{
	StringInfoData escaped = {0};
	const char *copied;

	text_reset(message);
	cloudevent_append_json(message, event);
	copied = message->data;
	for (const char *at = copied; (at = strstr(at, "\xef\xbf")) != NULL; at += 2)
	{
		if (at[2] != '\xbe' && at[2] != '\xbf')
			continue;
		if (escaped.data == NULL)
			text_reset(&escaped);
		appendBinaryStringInfo(&escaped, copied, (size_t) (at - copied));
		appendStringInfoString(&escaped, at[2] == '\xbe' ? "\\ufffe" : "\\uffff");
		copied = at + 3;
	}
	if (escaped.data != NULL)
	{
		appendStringInfoString(&escaped, copied);
		text_free(message);
		*message = escaped;
	}
}

/* An event without a key waits for no other, so it is a group of its own. */
static void
append_group_id(StringInfo body, const Event *event)
{
	const char *key = event->key ? event->key : event->id;
	unsigned char digest[SHA256_DIGEST_LENGTH];

	if (strlen(key) <= MAX_GROUP_ID_BYTES && is_printable_ascii(key))
	{
		text_append_json_string(body, key);
		return;
	}
	SHA256((const unsigned char *) key, strlen(key), digest);
	appendStringInfoString(body, "\"sha256:");
	for (size_t i = 0; i < sizeof(digest); i++)
		appendStringInfo(body, "%02x", digest[i]);
	appendStringInfoChar(body, '"');
}

/* A batch with room for this many bytes; a new one if "alone" is set. */
static SqsBatch *
find_batch(SqsSink *sqs, const char *queue, size_t bytes, bool alone)
{
	SqsBatch **link = &sqs->batches;
	SqsBatch *batch;

	for (; (batch = *link) != NULL; link = &batch->next)
	{
		if (!alone && !batch->is_closed && batch->message_bytes + bytes <= MAX_BATCH_BYTES &&
			strcmp(batch->queue, queue) == 0)
			return batch;
	}
	batch = *link = pg_malloc0(sizeof(SqsBatch));
	batch->queue = pg_strdup(queue);
	text_reset(&batch->body);
	appendStringInfo(&batch->body, "{\"QueueUrl\":\"%s/%s/%s\",\"Entries\":[", sqs->endpoint.data, sqs->account, queue);
	return batch;
}

static void
remove_batch(SqsSink *sqs, SqsBatch *batch)
{
	SqsBatch **link = &sqs->batches;

	while (*link != batch)
		link = &(*link)->next;
	*link = batch->next;
	text_free(&batch->body);
	free(batch->queue);
	free(batch);
}

static void
add_event(SqsSink *sqs, Event *event, bool alone)
{
	const char *queue = template_expand(&sqs->name, sqs->queue, event->topic);
	SqsBatch *batch;

	if (!is_queue_name(queue))
	{
		sink_cannot_carry(event,
						  "\"%s\" cannot name an SQS queue: a name has up to %d letters, digits, \"_\" and \"-\"",
						  queue, MAX_QUEUE_NAME_BYTES);
		return;
	}
	format_message(&sqs->message, event);
	if (sqs->message.len > MAX_MESSAGE_BYTES)
	{
		sink_cannot_carry(event, "the message has %d bytes, and SQS takes at most %zu", sqs->message.len,
						  MAX_MESSAGE_BYTES);
		return;
	}

	batch = find_batch(sqs, queue, sqs->message.len, alone);
	appendStringInfo(&batch->body, "%s{\"Id\":\"%d\",\"MessageBody\":", batch->count > 0 ? "," : "", batch->count);
	text_append_json_string(&batch->body, sqs->message.data);
	if (is_fifo(queue))
	{
		appendStringInfoString(&batch->body, ",\"MessageDeduplicationId\":\"");
		event_append_deduplication_id(&batch->body, event);
		appendStringInfoString(&batch->body, "\",\"MessageGroupId\":");
		append_group_id(&batch->body, event);
	}
	appendStringInfoChar(&batch->body, '}');
	batch->events[batch->count++] = event;
	batch->message_bytes += sqs->message.len;
	batch->is_closed = alone || batch->count == MAX_ENTRIES;
}

static void
report(SqsSink *sqs, SqsBatch *batch, long index, Outcome outcome, const char *code, const char *message)
{
	StringInfoData reason = {0};

	if (batch->events[index] == NULL)
		return;

	/* Past its first line, a message about a signature quotes the request, with the session token. */
	if (outcome != OUTCOME_CONFIRMED)
	{
		initStringInfo(&reason);
		appendStringInfo(&reason, "queue \"%s\": %s%s%.*s", batch->queue, code, *message ? ": " : "",
						 (int) strcspn(message, "\n"), message);
	}
	broker_report(batch->events[index], outcome, sqs->endpoint.data, reason.data);
	batch->events[index] = NULL;
	text_free(&reason);
}

static void
report_the_rest(SqsSink *sqs, SqsBatch *batch, Outcome outcome, const char *code, const char *message)
{
	for (int i = 0; i < batch->count; i++)
		report(sqs, batch, i, outcome, code, message);
}

static const char *
member_text(const json_t *object, const char *name)
{
	const char *text = json_string_value(json_object_get(object, name));

	return text ? text : "";
}

/* Codes come with varying prefixes, such as "AWS.SimpleQueueService.". */
static Outcome
outcome_of_code(const SqsSink *sqs, const char *code, Outcome otherwise)
{
	if (strstr(code, "Throttl"))
		return OUTCOME_DOWN;
	if (strstr(code, "QueueDoesNotExist") || strstr(code, "NonExistentQueue"))
		return outcome_for_name(sqs->queue, OUTCOME_REFUSED);
	if (strstr(code, "AccessDenied") || strstr(code, "Kms") || strstr(code, "KMS"))
		return outcome_for_name(sqs->queue, OUTCOME_IN_DOUBT);
	return otherwise;
}

static void
report_entries(SqsSink *sqs, SqsBatch *batch, const json_t *answer)
{
	const json_t *entry;
	size_t i;
	long id;

	json_array_foreach(json_object_get(answer, "Failed"), i, entry)
	{
		const char *code = member_text(entry, "Code");
		Outcome outcome = json_is_true(json_object_get(entry, "SenderFault")) ? OUTCOME_REFUSED : OUTCOME_IN_DOUBT;

		if (parse_integer(member_text(entry, "Id"), 0, batch->count - 1, &id))
			report(sqs, batch, id, outcome_of_code(sqs, code, outcome), code, member_text(entry, "Message"));
	}
	json_array_foreach(json_object_get(answer, "Successful"), i, entry)
	{
		if (parse_integer(member_text(entry, "Id"), 0, batch->count - 1, &id))
			report(sqs, batch, id, OUTCOME_CONFIRMED, "", "");
	}
	report_the_rest(sqs, batch, OUTCOME_DOWN, "HTTP 200", "the answer does not say what became of the message");
}

static void
report_failed_request(SqsSink *sqs, SqsBatch *batch, long status, const json_t *answer)
{
	const char *type = member_text(answer, "__type");
	const char *code = strchr(type, '#') ? strchr(type, '#') + 1 : type;
	const char *message = member_text(answer, json_object_get(answer, "message") ? "message" : "Message");
	bool is_about_a_message = status == 413 || strstr(code, "BatchRequestTooLong") ||
							  strstr(code, "InvalidMessageContents") ||
							  (strstr(code, "InvalidParameterValue") && strstr(message, "must be shorter"));
	StringInfoData summary = {0};

	text_reset(&summary);
	appendStringInfo(&summary, "HTTP %ld%s%s", status, *code ? " " : "", code);

	/* One message fails the whole request. Which one shows when each is sent alone. */
	if (is_about_a_message && batch->count > 1)
	{
		for (int i = 0; i < batch->count; i++)
			add_event(sqs, batch->events[i], true);
	}
	else if (strstr(code, "ExpiredToken") && !aws_credentials_expire(sqs->credentials))
		sink_fatal(&sqs->sink, "%s: AWS_SESSION_TOKEN has expired: start the relay with fresh credentials",
				   sqs->endpoint.data);
	else
		report_the_rest(sqs, batch, is_about_a_message ? OUTCOME_REFUSED : outcome_of_code(sqs, code, OUTCOME_DOWN),
						summary.data, message);
	text_free(&summary);
}

static void
on_finished(void *owner, HttpRequest *request)
{
	SqsSink *sqs = owner;
	SqsBatch *batch = request->context;
	json_t *answer = json_loadb(request->answer.data, request->answer.len, 0, NULL);

	if (request->code != CURLE_OK)
		report_the_rest(sqs, batch, OUTCOME_DOWN, request->error, "");
	else if (request->status == 200)
		report_entries(sqs, batch, answer);
	else
		report_failed_request(sqs, batch, request->status, answer);
	json_decref(answer);
	remove_batch(sqs, batch);
	sqs->posted--;
}

static void
configure_request(void *owner, CURL *curl)
{
	SqsSink *sqs = owner;
	char *scope = psprintf("aws:amz:%s:sqs", sqs->region);

	if (curl_easy_setopt(curl, CURLOPT_AWS_SIGV4, scope) != CURLE_OK)
		sink_fatal(&sqs->sink, "this libcurl cannot sign requests for AWS");
	free(scope);
}

static void
post_batch(SqsSink *sqs, SqsBatch *batch, const AwsKeys *keys)
{
	HttpRequest *request = http_begin(sqs->client);

	batch->is_closed = batch->is_posted = true;
	sqs->posted++;
	appendStringInfoString(&batch->body, "]}");
	curl_easy_setopt(request->curl, CURLOPT_USERNAME, keys->access_key);
	curl_easy_setopt(request->curl, CURLOPT_PASSWORD, keys->secret_key);
	http_add_header(request, "Content-Type", "application/x-amz-json-1.0");
	http_add_header(request, "X-Amz-Target", "AmazonSQS.SendMessageBatch");
	if (keys->session_token != NULL)
		http_add_header(request, "X-Amz-Security-Token", keys->session_token);
	http_post(request, batch->body.data, batch->body.len, batch);
}

static void
sqs_send(Sink *sink, Event *event)
{
	add_event((SqsSink *) sink, event, false);
}

static void
sqs_flush(Sink *sink)
{
	SqsSink *sqs = (SqsSink *) sink;

	for (SqsBatch *batch = sqs->batches; batch != NULL && sqs->posted < sqs->max_posted; batch = batch->next)
	{
		const AwsKeys *keys;

		if (batch->is_posted)
			continue;
		keys = aws_credentials_get(sqs->credentials);
		if (keys == NULL)
			return;
		post_batch(sqs, batch, keys);
	}
}

static void
sqs_collect(Sink *sink)
{
	SqsSink *sqs = (SqsSink *) sink;
	const char *failure;

	http_client_collect(sqs->client);
	failure = aws_credentials_collect(sqs->credentials);
	for (SqsBatch *batch = sqs->batches, *next; failure != NULL && batch != NULL; batch = next)
	{
		next = batch->next;
		if (batch->is_posted)
			continue;
		report_the_rest(sqs, batch, OUTCOME_DOWN, failure, "");
		remove_batch(sqs, batch);
	}
}

static void
sqs_close(Sink *sink)
{
	SqsSink *sqs = (SqsSink *) sink;

	http_client_destroy(sqs->client);
	aws_credentials_close(sqs->credentials);
	while (sqs->batches != NULL)
		remove_batch(sqs, sqs->batches);
	url_free(&sqs->url);
	text_free(&sqs->endpoint);
	text_free(&sqs->name);
	text_free(&sqs->message);
	free(sqs->account);
	free(sqs->region);
	free(sqs);
}

static void
read_queue(SqsSink *sqs)
{
	const char *path = sqs->url.path;
	size_t account_length = strspn(path, NAME_CHARACTERS);

	if (sqs->url.host_count > 1 || sqs->url.user != NULL || account_length == 0 || path[account_length] != '/')
		bad_setting("an sqs URL is the queue's URL with another scheme: sqs://host/account/queue");
	sqs->account = pnstrdup(path, account_length);
	sqs->queue = path + account_length + 1;
	if (!is_queue_name(template_expand(&sqs->name, sqs->queue, "t")))
		bad_setting("the queue's name in the sqs URL has up to %d letters, digits, \"_\" and \"-\", "
					"may hold {topic}, and may end in \".fifo\"",
					MAX_QUEUE_NAME_BYTES);
}

/* Amazon's hosts are sqs.REGION.amazonaws.com, and variations on that. */
static void
read_region(SqsSink *sqs)
{
	const char *region = url_parameter(&sqs->url, "region", NULL);
	const char *host = sqs->url.hosts[0].name;
	const char *label = strstr(host, "sqs.") ? strstr(host, "sqs.") : strstr(host, "sqs-fips.");
	char end = '\0';
	size_t length;

	if (region == NULL && label != NULL && (strstr(label, ".amazonaws.com") || strstr(label, ".api.aws")))
	{
		region = strchr(label, '.') + 1;
		end = '.';
	}
	if (region == NULL)
		region = getenv("AWS_REGION") ? getenv("AWS_REGION") : getenv("AWS_DEFAULT_REGION");
	length = region ? strspn(region, NAME_CHARACTERS) : 0;
	if (length == 0 || region[length] != end)
		bad_setting("the sqs sink needs a region, such as eu-west-1: add ?region= or set AWS_REGION");
	sqs->region = pnstrdup(region, length);
}

Sink *
sqs_sink_open(const char *text, const SinkOptions *options)
{
	SqsSink *sqs = pg_malloc0(sizeof(SqsSink));
	HttpSettings settings = {.waiter = options->waiter,
							 .timeout_ms = options->timeout_ms,
							 .max_answer_bytes = MAX_ANSWER_BYTES,
							 .owner = sqs,
							 .configure = configure_request,
							 .finished = on_finished};

	url_parse(text, &sqs->url);
	read_queue(sqs);
	read_region(sqs);
	text_reset(&sqs->endpoint);
	appendStringInfo(&sqs->endpoint, "%s://%s", url_boolean(&sqs->url, "tls", true) ? "https" : "http",
					 sqs->url.host_list);
	settings.url = sqs->endpoint.data;
	settings.ca_file = broker_file(&sqs->url, "ca_file");
	url_check_all_used(&sqs->url);
	sqs->credentials = aws_credentials_open(options, sqs->url.hosts[0].name, sqs->region, settings.ca_file);

	settings.max_connections = sqs->max_posted = options->concurrency ? options->concurrency : DEFAULT_REQUESTS;
	sqs->client = http_client_create(&settings);
	sqs->sink = (Sink){.send = sqs_send,
					   .flush = sqs_flush,
					   .collect = sqs_collect,
					   .close = sqs_close,
					   .max_in_flight = sqs->max_posted * MAX_ENTRIES};
	return &sqs->sink;
}
