/*
 * amqp_connection.c
 *	  A connection to an AMQP 0-9-1 broker, with one channel in confirm mode.
 */
#include "postgres_fe.h"

#include "relay/sinks/amqp_connection.h"

#include <amqp_ssl_socket.h>
#include <amqp_tcp_socket.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/ssl.h>
#include <sys/socket.h>

#define DEFAULT_TLS_PORT 5671
#define KEEPALIVE_SECONDS 10

bool
amqp_library_failed(AmqpConnection *amqp, const char *action, int status)
{
	amqp->is_open = false;
	return blocking_fail(&amqp->base, "%s: %s", action, amqp_error_string2(status));
}

void
amqp_note_close(AmqpConnection *amqp, const amqp_method_t *method)
{
	const amqp_connection_close_t *connection = method->decoded;
	const amqp_channel_close_t *channel = method->decoded;
	bool is_channel = method->id == AMQP_CHANNEL_CLOSE_METHOD;
	amqp_bytes_t text = is_channel ? channel->reply_text : connection->reply_text;

	amqp->close_code = is_channel ? channel->reply_code : connection->reply_code;
	text_reset(&amqp->close_text);
	appendStringInfo(&amqp->close_text, "%d %.*s", amqp->close_code, (int) text.len, (char *) text.bytes);
	amqp->is_open &= is_channel;
}

bool
amqp_call_succeeded(AmqpConnection *amqp, const char *action, amqp_rpc_reply_t reply)
{
	if (reply.reply_type == AMQP_RESPONSE_NORMAL)
		return true;
	if (reply.reply_type != AMQP_RESPONSE_SERVER_EXCEPTION)
		return amqp_library_failed(amqp, action, reply.library_error);
	amqp_note_close(amqp, &reply.reply);
	return blocking_fail(&amqp->base, "%s: %s", action, amqp->close_text.data);
}

bool
amqp_open_channel(AmqpConnection *amqp)
{
	amqp->next_tag = 1;
	amqp_channel_open(amqp->state, AMQP_CHANNEL);
	if (!amqp_call_succeeded(amqp, "could not open a channel", amqp_get_rpc_reply(amqp->state)))
		return false;
	amqp_confirm_select(amqp->state, AMQP_CHANNEL);
	return amqp_call_succeeded(amqp, "could not ask for confirms", amqp_get_rpc_reply(amqp->state));
}

/* Returns NULL, or the parameter whose file is of no use. */
static const char *
load_tls_files(const TlsFiles *tls, amqp_socket_t *socket)
{
	if (tls->ca == NULL)
		SSL_CTX_set_default_verify_paths(amqp_ssl_socket_get_context(socket));
	else if (amqp_ssl_socket_set_cacert(socket, tls->ca) != AMQP_STATUS_OK)
		return "ca_file";
	if (tls->cert != NULL && amqp_ssl_socket_set_key(socket, tls->cert, tls->key) != AMQP_STATUS_OK)
		return "cert_file or key_file";
	return NULL;
}

static void
check_tls_files(const TlsFiles *tls)
{
	amqp_connection_state_t connection = amqp_new_connection();
	amqp_socket_t *socket = connection ? amqp_ssl_socket_new(connection) : NULL;
	const char *bad_file = socket ? load_tls_files(tls, socket) : NULL;

	if (bad_file != NULL)
		bad_setting("could not load %s: it must be in PEM format", bad_file);
	amqp_destroy_connection(connection);
}

static bool
log_in(AmqpConnection *amqp)
{
	const Url *url = &amqp->base.url;
	const char *vhost = *url->path != '\0' ? url->path : AMQP_DEFAULT_VHOST;
	amqp_table_entry_t capability = {amqp_cstring_bytes("connection.blocked"),
									 {AMQP_FIELD_KIND_BOOLEAN, {.boolean = 1}}};
	amqp_table_entry_t entries[] = {
		{amqp_cstring_bytes("connection_name"), {AMQP_FIELD_KIND_UTF8, {.bytes = amqp_cstring_bytes("outbox-relay")}}},
		{amqp_cstring_bytes("capabilities"), {AMQP_FIELD_KIND_TABLE, {.table = {1, &capability}}}}};
	amqp_table_t properties = {lengthof(entries), entries};
	amqp_sasl_method_enum method = amqp->logs_in_by_certificate ? AMQP_SASL_METHOD_EXTERNAL : AMQP_SASL_METHOD_PLAIN;

	/* No heartbeats: nothing would send them between batches. */
	amqp->is_open = amqp_call_succeeded(
		amqp, "could not log in",
		amqp_login_with_properties(amqp->state, vhost, 0, AMQP_DEFAULT_FRAME_SIZE, 0, &properties, method,
								   url->user ? url->user : "guest", url->password ? url->password : "guest"));
	return amqp->is_open;
}

/* The library turns keepalives on, but by default it takes two hours to notice that a blocking broker is gone. */
static void
shorten_keepalives(int fd)
{
#ifdef TCP_KEEPIDLE
	int seconds = KEEPALIVE_SECONDS;

	setsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &seconds, sizeof(seconds));
	setsockopt(fd, IPPROTO_TCP, TCP_KEEPINTVL, &seconds, sizeof(seconds));
#endif
}

static bool
connect_to_host(AmqpConnection *amqp, const UrlHost *host)
{
	int default_port = amqp->uses_tls ? DEFAULT_TLS_PORT : AMQP_PROTOCOL_PORT;
	amqp_socket_t *socket = NULL;
	const char *bad_file;
	int status;

	amqp->state = amqp_new_connection();
	if (amqp->state != NULL)
		socket = amqp->uses_tls ? amqp_ssl_socket_new(amqp->state) : amqp_tcp_socket_new(amqp->state);
	if (socket == NULL)
		return blocking_fail(&amqp->base, "could not create a socket");
	if (amqp->uses_tls && (bad_file = load_tls_files(&amqp->tls, socket)) != NULL)
		return blocking_fail(&amqp->base, "could not load %s", bad_file);

	status = amqp_socket_open_noblock(socket, host->name, host->port ? host->port : default_port, &amqp->base.timeout);
	if (status != AMQP_STATUS_OK)
		return amqp_library_failed(amqp, "could not connect", status);
	blocking_watch(&amqp->base, amqp_get_sockfd(amqp->state));
	shorten_keepalives(amqp_get_sockfd(amqp->state));
	amqp_set_rpc_timeout(amqp->state, &amqp->base.timeout);
	return log_in(amqp) && amqp_open_channel(amqp);
}

void
amqp_disconnect(BlockingSink *sink)
{
	AmqpConnection *amqp = (AmqpConnection *) sink;

	if (amqp->is_open && amqp->blocked.len == 0)
		amqp_connection_close(amqp->state, AMQP_REPLY_SUCCESS);
	if (amqp->state != NULL)
		amqp_destroy_connection(amqp->state);
	amqp->state = NULL;
	amqp->is_open = false;
	text_reset(&amqp->blocked);
}

bool
amqp_connect(BlockingSink *sink)
{
	AmqpConnection *amqp = (AmqpConnection *) sink;

	for (int tries = 0; tries < sink->url.host_count; tries++)
	{
		if (connect_to_host(amqp, &sink->url.hosts[amqp->host]))
			return true;
		amqp_disconnect(sink);
		amqp->host = (amqp->host + 1) % sink->url.host_count;
	}
	return false;
}

bool
amqp_note_blocking(AmqpConnection *amqp, const amqp_frame_t *frame)
{
	amqp_method_number_t id = frame->frame_type == AMQP_FRAME_METHOD ? frame->payload.method.id : 0;

	if (id != AMQP_CONNECTION_BLOCKED_METHOD && id != AMQP_CONNECTION_UNBLOCKED_METHOD)
		return false;
	text_reset(&amqp->blocked);
	if (id == AMQP_CONNECTION_BLOCKED_METHOD)
	{
		amqp_bytes_t reason = ((amqp_connection_blocked_t *) frame->payload.method.decoded)->reason;

		appendStringInfo(&amqp->blocked, "the broker has blocked the connection: %.*s", (int) reason.len,
						 (char *) reason.bytes);
	}
	return true;
}

/* Between batches the broker has nothing else to say, unless it is hanging up. */
bool
amqp_is_stale(BlockingSink *sink)
{
	AmqpConnection *amqp = (AmqpConnection *) sink;
	amqp_frame_t frame;
	int status;

	do
		status = amqp_simple_wait_frame_noblock(amqp->state, &frame, &(struct timeval){0});
	while (status == AMQP_STATUS_OK && amqp_note_blocking(amqp, &frame));
	amqp->is_open &= status == AMQP_STATUS_TIMEOUT;
	return !amqp->is_open;
}

void
amqp_read_login(AmqpConnection *amqp, const SinkOptions *options)
{
	Url *url = &amqp->base.url;

	broker_read_password(url, options, "OUTBOX_AMQP_PASSWORD");
	amqp->uses_tls = strcmp(url->scheme, "amqps") == 0;
	amqp->tls = broker_tls_files(url, amqp->uses_tls);
	if (amqp->uses_tls)
		check_tls_files(&amqp->tls);
	if (url->user != NULL && url->password == NULL)
		bad_setting("the amqp URL has a user and no password: write user:password@, or set OUTBOX_AMQP_PASSWORD");
	amqp->logs_in_by_certificate = amqp->tls.cert != NULL && url->user == NULL && url->password == NULL;
}
