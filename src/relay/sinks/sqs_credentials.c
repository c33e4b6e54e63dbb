/*
 * sqs_credentials.c
 *	  The keys that sign requests to AWS: fixed ones, or those of a role.
 *
 * The sources are tried in the order of AWS's own libraries: keys in variables,
 * a web identity token that STS exchanges for keys, and a container's agent. Each
 * is used only if its variable is set, so nothing is ever looked for on the network.
 */
#include "postgres_fe.h"

#include "relay/sinks/sqs_credentials.h"

#include <arpa/inet.h>
#include <jansson.h>
#include <time.h>

#include "relay/broker.h"
#include "relay/http_client.h"
#include "relay/secret.h"

#define MAX_TOKEN_BYTES 65536
#define MAX_CREDENTIALS_BYTES 65536
#define ECS_AGENT "169.254.170.2"

/* Neither failures nor a clock that is ahead of AWS's make renewals more frequent than this. */
#define MIN_RENEWAL_MS 1000

typedef enum CredentialSource
{
	SOURCE_FIXED,
	SOURCE_WEB_IDENTITY,
	SOURCE_CONTAINER
} CredentialSource;

struct AwsCredentials
{
	CredentialSource source;
	AwsKeys keys;
	int64_t expires_at; /* by now_ms(); 0 before there are keys */
	int64_t renew_at;

	/* For a role. */
	char *url;
	const char *token_variable;
	char *token; /* proves who we are; a container may have none */
	Waiter *waiter;
	HttpClient *client;
	bool is_renewing;
	StringInfoData form;
	StringInfoData failure; /* not yet collected */
};

/* As in AWS's libraries, an empty variable is not set. */
static const char *
get_variable(const char *name)
{
	const char *value = getenv(name);

	return value != NULL && *value != '\0' ? value : NULL;
}

static void
free_keys(AwsKeys *keys)
{
	free(keys->access_key);
	free(keys->secret_key);
	free(keys->session_token);
}

/* Renewing a role's keys */

/* The text of the first element with this name, or NULL. Keys hold nothing that XML escapes. */
static char *
xml_text(const char *xml, const char *name)
{
	char *tag = psprintf("<%s>", name);
	const char *text = strstr(xml, tag);

	text = text ? text + strlen(tag) : NULL;
	free(tag);
	if (text == NULL)
		return NULL;
	text += strspn(text, " \t\r\n");
	return strchr(text, '<') ? pnstrdup(text, strcspn(text, "<\r\n")) : NULL;
}

/* STS answers in XML and an agent in JSON, and each has its own names. The caller frees the text. */
static char *
answer_text(const AwsCredentials *credentials, const HttpRequest *request, const char *xml_name, const char *json_name)
{
	const char *value;
	json_t *answer;
	char *text;

	if (credentials->source == SOURCE_WEB_IDENTITY)
		return xml_text(request->answer.data, xml_name);
	answer = json_loadb(request->answer.data, request->answer.len, 0, NULL);
	value = json_string_value(json_object_get(answer, json_name));
	text = value ? pg_strdup(value) : NULL;
	json_decref(answer);
	return text;
}

static bool
is_credential(const char *text)
{
	return text != NULL && *text != '\0' && is_printable_ascii(text);
}

/* Returns whether the answer holds keys. They are renewed when half of their time has passed. */
static bool
take_keys(AwsCredentials *credentials, const HttpRequest *request)
{
	AwsKeys keys = {answer_text(credentials, request, "AccessKeyId", "AccessKeyId"),
					answer_text(credentials, request, "SecretAccessKey", "SecretAccessKey"),
					answer_text(credentials, request, "SessionToken", "Token")};
	char *expiration = answer_text(credentials, request, "Expiration", "Expiration");
	struct tm utc = {0};
	bool is_complete = is_credential(keys.access_key) && is_credential(keys.secret_key) &&
					   is_credential(keys.session_token) && expiration != NULL &&
					   strptime(expiration, "%Y-%m-%dT%H:%M:%S", &utc) != NULL;
	int64_t lifetime_ms = Max((timegm(&utc) - time(NULL)) * INT64CONST(1000), 2 * MIN_RENEWAL_MS);

	free(expiration);
	free_keys(is_complete ? &credentials->keys : &keys);
	if (!is_complete)
		return false;
	credentials->keys = keys;
	credentials->expires_at = now_ms() + lifetime_ms;
	credentials->renew_at = now_ms() + lifetime_ms / 2;
	return true;
}

/* While the old keys last, the next try comes when half of their remaining time has passed. */
static void
fail_renewal(AwsCredentials *credentials, const char *reason)
{
	text_reset(&credentials->failure);
	appendStringInfo(&credentials->failure, "could not get credentials from %s: %s",
					 credentials->source == SOURCE_WEB_IDENTITY ? "STS" : "the container's agent", reason);
	credentials->renew_at = now_ms() + Max((credentials->expires_at - now_ms()) / 2, MIN_RENEWAL_MS);
}

static void
on_renewal_finished(void *owner, HttpRequest *request)
{
	AwsCredentials *credentials = owner;

	credentials->is_renewing = false;
	if (request->code != CURLE_OK)
		fail_renewal(credentials, request->error);
	else if (request->status != 200)
	{
		char *message = answer_text(credentials, request, "Message", "message");
		bool is_shown = message != NULL && (credentials->token == NULL || strstr(message, credentials->token) == NULL);
		char *reason = psprintf("HTTP %ld %s", request->status, is_shown ? message : "");

		fail_renewal(credentials, reason);
		free(reason);
		free(message);
	}
	else if (!take_keys(credentials, request))
		fail_renewal(credentials, "the answer lacks a key, the token or the time when they expire");
}

/* Kubernetes replaces the file before its token expires, so it is read for every renewal. */
static void
read_token(void *argument)
{
	AwsCredentials *credentials = argument;
	const char *path = get_variable(credentials->token_variable);
	const char *fixed = get_variable("AWS_CONTAINER_AUTHORIZATION_TOKEN");
	size_t length;

	if (path == NULL && fixed == NULL)
		return;
	free(credentials->token);
	credentials->token = NULL; /* in case the file cannot be read */
	credentials->token = path ? read_text_file(credentials->token_variable, path, MAX_TOKEN_BYTES) : pg_strdup(fixed);
	length = strlen(credentials->token);
	while (length > 0 && strchr(" \t\n", credentials->token[length - 1]) != NULL)
		credentials->token[--length] = '\0';
	if (length == 0 || strpbrk(credentials->token, "\r\n") != NULL)
		bad_setting("the token in %s must be one line", path ? path : "AWS_CONTAINER_AUTHORIZATION_TOKEN");
}

static void
append_form_field(StringInfo form, const char *name, const char *value)
{
	appendStringInfo(form, "&%s=", name);
	text_append_percent_encoded(form, value, is_plain_in_url);
}

static void
ask_sts(AwsCredentials *credentials, HttpRequest *request)
{
	const char *session = get_variable("AWS_ROLE_SESSION_NAME");
	StringInfo form = &credentials->form;

	text_reset(form);
	appendStringInfoString(form, "Action=AssumeRoleWithWebIdentity&Version=2011-06-15");
	append_form_field(form, "RoleArn", get_variable("AWS_ROLE_ARN"));
	append_form_field(form, "RoleSessionName", session ? session : "outbox-relay");
	append_form_field(form, "WebIdentityToken", credentials->token);
	http_post(request, form->data, form->len, NULL);
}

/* The agent is on this machine, and a proxy would see the token and the keys. */
static void
ask_agent(const AwsCredentials *credentials, HttpRequest *request)
{
	curl_easy_setopt(request->curl, CURLOPT_PROXY, "");
	if (credentials->token != NULL)
		http_add_header(request, "Authorization", credentials->token);
	http_get(request, NULL);
}

const AwsKeys *
aws_credentials_get(AwsCredentials *credentials)
{
	bool is_valid = now_ms() < credentials->expires_at;

	if (!credentials->is_renewing && credentials->failure.len == 0 && (!is_valid || now_ms() >= credentials->renew_at))
	{
		char *problem = try_settings(read_token, credentials);

		credentials->is_renewing = problem == NULL;
		if (problem != NULL)
		{
			fail_renewal(credentials, problem);
			waiter_wake(credentials->waiter);
		}
		else if (credentials->source == SOURCE_WEB_IDENTITY)
			ask_sts(credentials, http_begin(credentials->client));
		else
			ask_agent(credentials, http_begin(credentials->client));
		free(problem);
	}
	return is_valid ? &credentials->keys : NULL;
}

const char *
aws_credentials_collect(AwsCredentials *credentials)
{
	if (credentials->client != NULL)
		http_client_collect(credentials->client);
	if (credentials->failure.len == 0)
		return NULL;

	/* The text stays where it is until the next failure. */
	credentials->failure.len = 0;
	if (now_ms() >= credentials->expires_at)
		return credentials->failure.data;
	log_warning("%s; the present ones are still valid", credentials->failure.data);
	return NULL;
}

bool
aws_credentials_expire(AwsCredentials *credentials)
{
	if (credentials->source == SOURCE_FIXED)
		return false;
	credentials->expires_at = 0;
	return true;
}

/* Choosing the source */

static char *
read_key(const SinkOptions *options, const char *variable)
{
	char *value = secret_read_optional(options, variable);

	if (value != NULL && !is_printable_ascii(value))
		bad_setting("%s holds a space or another character that no credential has", variable);
	return value;
}

/* Returns whether there are any. */
static bool
read_fixed_keys(AwsKeys *keys, const SinkOptions *options)
{
	keys->access_key = read_key(options, "AWS_ACCESS_KEY_ID");
	keys->secret_key = read_key(options, "AWS_SECRET_ACCESS_KEY");
	keys->session_token = read_key(options, "AWS_SESSION_TOKEN");
	if ((keys->access_key == NULL) != (keys->secret_key == NULL))
		bad_setting("AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY must be given together");
	return keys->access_key != NULL;
}

static bool
ends_with(const char *text, const char *suffix)
{
	return strlen(text) >= strlen(suffix) && strcmp(text + strlen(text) - strlen(suffix), suffix) == 0;
}

/* Only a queue at AWS implies AWS's STS. A token is never sent there on behalf of an imitation. */
static char *
choose_sts_url(const char *queue_host, const char *region)
{
	const char *url = get_variable("AWS_ENDPOINT_URL_STS");

	if (url != NULL && !starts_with(url, "https://") && !starts_with(url, "http://"))
		bad_setting("AWS_ENDPOINT_URL_STS must be an https:// or http:// URL");
	if (url != NULL)
		return pg_strdup(url);
	if (ends_with(queue_host, ".amazonaws.com") || ends_with(queue_host, ".api.aws"))
		return psprintf("https://sts.%s.amazonaws.com/", region);
	if (ends_with(queue_host, ".amazonaws.com.cn"))
		return psprintf("https://sts.%s.amazonaws.com.cn/", region);
	bad_setting("the queue's host is not one of AWS's, so a web identity needs AWS_ENDPOINT_URL_STS");
}

/* Without TLS, the token and the keys must not leave the machine. AWS's libraries allow the same hosts. */
static bool
is_safe_agent_url(const char *text)
{
	static const char *const local_hosts[] = {"localhost", "[::1]", ECS_AGENT, "169.254.170.23", "[fd00:ec2::23]"};
	CURLU *url = curl_url();
	bool is_safe = starts_with(text, "https://");
	char *host = NULL;
	struct in_addr address;

	if (starts_with(text, "http://") && curl_url_set(url, CURLUPART_URL, text, 0) == CURLUE_OK &&
		curl_url_get(url, CURLUPART_HOST, &host, 0) == CURLUE_OK)
	{
		is_safe = inet_pton(AF_INET, host, &address) == 1 && ntohl(address.s_addr) >> 24 == IN_LOOPBACKNET;
		for (size_t i = 0; i < lengthof(local_hosts); i++)
			is_safe |= strcmp(host, local_hosts[i]) == 0;
	}
	curl_free(host);
	curl_url_cleanup(url);
	return is_safe;
}

static char *
choose_agent_url(void)
{
	const char *path = get_variable("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI");
	const char *url = get_variable("AWS_CONTAINER_CREDENTIALS_FULL_URI");

	if (path != NULL && *path != '/')
		bad_setting("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI must begin with \"/\"");
	if (path != NULL)
		return psprintf("http://" ECS_AGENT "%s", path);
	if (url == NULL)
		bad_setting("the sqs sink needs AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or the variables of a role on ECS "
					"or EKS; it looks for credentials nowhere else");
	if (!is_safe_agent_url(url))
		bad_setting("AWS_CONTAINER_CREDENTIALS_FULL_URI must be an https:// URL, or an http:// URL on loopback or at "
					"the address of ECS's or EKS's agent");
	return pg_strdup(url);
}

AwsCredentials *
aws_credentials_open(const SinkOptions *options, const char *queue_host, const char *region, const char *ca_file)
{
	AwsCredentials *credentials = pg_malloc0(sizeof(AwsCredentials));

	credentials->waiter = options->waiter;
	if (read_fixed_keys(&credentials->keys, options))
	{
		credentials->source = SOURCE_FIXED;
		credentials->expires_at = credentials->renew_at = INT64_MAX;
		return credentials;
	}
	if (get_variable("AWS_WEB_IDENTITY_TOKEN_FILE") != NULL)
	{
		if (get_variable("AWS_ROLE_ARN") == NULL)
			bad_setting("AWS_WEB_IDENTITY_TOKEN_FILE needs AWS_ROLE_ARN");
		credentials->source = SOURCE_WEB_IDENTITY;
		credentials->url = choose_sts_url(queue_host, region);
		credentials->token_variable = "AWS_WEB_IDENTITY_TOKEN_FILE";
	}
	else
	{
		credentials->source = SOURCE_CONTAINER;
		credentials->url = choose_agent_url();
		credentials->token_variable = "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE";
	}
	read_token(credentials);
	credentials->client = http_client_create(&(HttpSettings){.waiter = options->waiter,
															 .url = credentials->url,
															 .ca_file = ca_file,
															 .timeout_ms = options->timeout_ms,
															 .max_connections = 1,
															 .max_answer_bytes = MAX_CREDENTIALS_BYTES,
															 .owner = credentials,
															 .finished = on_renewal_finished});
	return credentials;
}

void
aws_credentials_close(AwsCredentials *credentials)
{
	if (credentials->client != NULL)
		http_client_destroy(credentials->client);
	free_keys(&credentials->keys);
	free(credentials->url);
	free(credentials->token);
	text_free(&credentials->form);
	text_free(&credentials->failure);
	free(credentials);
}
