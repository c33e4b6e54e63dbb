/*
 * connection.c
 *	  A libpq connection that never blocks.
 */
#include "relay/connection.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "relay/loop.h"

#define SQLSTATE_LENGTH 5

static bool
starts_with(const char *text, const char *prefix)
{
	return strncmp(text, prefix, strlen(prefix)) == 0;
}

/* An unescaped "@" or "/" in a URL's password moves a part of it into these. */
static bool
holds_part_of_password(const PQconninfoOption *option)
{
	if (strcmp(option->keyword, "port") == 0)
		return option->val[strspn(option->val, "0123456789, ")] != '\0';
	return strcmp(option->keyword, "host") == 0 && isalnum((unsigned char) option->val[0]) &&
		   strchr(option->val, '@') != NULL;
}

void
conninfo_check(const char *flag, const char *conninfo)
{
	char *error = NULL;
	PQconninfoOption *options;

	/* libpq takes anything else as the name of a database. */
	if (strchr(conninfo, '=') == NULL && strstr(conninfo, "://") == NULL)
		return;

	options = PQconninfoParse(conninfo, &error);
	if (options == NULL)
	{
		/* Most of libpq's messages quote the input. */
		bool is_safe = error != NULL && (starts_with(error, "invalid connection option") ||
										 starts_with(error, "invalid URI query parameter") ||
										 !(strchr(conninfo, '@') || strstr(conninfo, "password")));
		const char *problem = is_safe ? error : "not a valid connection string or URL";

		fatal(EXIT_USAGE, "invalid %s: %.*s", flag, (int) strcspn(problem, "\n"), problem);
	}
	for (const PQconninfoOption *option = options; option->keyword != NULL; option++)
	{
		if (option->val == NULL)
			continue;
		if (option->dispchar[0] == '*')
			log_hide(option->val);
		if (holds_part_of_password(option))
			fatal(EXIT_USAGE,
				  "invalid %s: bad %s; in a URL's password, write \"@\" as %%40 and \"/\" as %%2F",
				  flag, option->keyword);
	}
	PQconninfoFree(options);
}

static void
log_notice(void *unused, const PGresult *notice)
{
	if (!result_is(notice, "00"))
		log_warning("the server says: %s", result_message(notice));
}

void
connection_start(Connection *connection)
{
	/*
	 * What stands before dbname is a default, and what follows it is fixed.
	 * Without the TCP settings, a server that vanishes is awaited for hours.
	 */
	static const char *const keywords[] = {
		"fallback_application_name", "keepalives_idle", "keepalives_interval", "keepalives_count",
		"tcp_user_timeout", "dbname", "client_encoding", NULL};
	const char *const values[] = {"outbox-relay", "10", "5", "3", "20000",
								  connection->conninfo, "UTF8", NULL};

	connection->pg = PQconnectStartParams(keywords, values, true);
	if (connection->pg == NULL)
		fatal(EXIT_INTERNAL, "out of memory");
	PQsetNoticeReceiver(connection->pg, log_notice, NULL);

	/* The only way to learn the SQLSTATE of a failure to connect. */
	PQsetErrorVerbosity(connection->pg, PQERRORS_VERBOSE);
	connection->polling = PGRES_POLLING_WRITING;
	connection->deadline = now_ms() + connection->timeout_ms;
}

void
connection_close(Connection *connection)
{
	PQfinish(connection->pg);
	connection->pg = NULL;
	connection->is_ready = false;
}

void
connection_watch(Connection *connection)
{
	short events;

	if (connection->pg == NULL)
		return;
	if (connection->is_ready)
		events = PQflush(connection->pg) == 0 ? POLLIN : POLLIN | POLLOUT;
	else
	{
		events = connection->polling == PGRES_POLLING_READING ? POLLIN : POLLOUT;
		loop_wake_at(connection->deadline);
	}
	loop_watch(PQsocket(connection->pg), events);
	if (PQstatus(connection->pg) == CONNECTION_BAD)
		loop_wake_at(0);
}

static ConnectionFailure
classify_failure(PGconn *pg)
{
	const char *message = PQerrorMessage(pg);

	if (strstr(message, ":  57P0") || strstr(message, ":  53"))
		return FAILURE_NOT_NOW;
	if (PQconnectionNeedsPassword(pg) || strstr(message, ":  28") || strstr(message, ":  3D000") ||
		strstr(message, ":  42501"))
		return FAILURE_REJECTED;
	return FAILURE_UNREACHABLE;
}

/* libpq's message, less its indented advice and source locations. */
static void
append_connection_error(Buffer *text, const char *line)
{
	while (*line != '\0')
	{
		size_t length = strcspn(line, "\n");

		if (*line != '\t' && !starts_with(line, "LOCATION:"))
			buffer_printf(text, "%s%.*s", text->length > 0 ? "; " : "", (int) length, line);
		line += length + (line[length] == '\n');
	}
}

static bool
fail(Connection *connection, const char *message)
{
	buffer_reset(&connection->error);
	append_connection_error(&connection->error, message);
	connection->failure = classify_failure(connection->pg);
	connection_close(connection);
	return false;
}

static bool
continue_connecting(Connection *connection)
{
	PGconn *pg = connection->pg;

	if (loop_ready(PQsocket(pg)))
		connection->polling = PQconnectPoll(pg);
	else if (now_ms() >= connection->deadline)
	{
		Buffer message = {0};

		buffer_printf(&message, "connection to \"%s\", port %s timed out", PQhost(pg), PQport(pg));
		fail(connection, message.data);
		buffer_free(&message);
		return false;
	}

	if (connection->polling == PGRES_POLLING_FAILED)
		return fail(connection, PQerrorMessage(pg));
	if (connection->polling == PGRES_POLLING_OK)
	{
		PQsetnonblocking(pg, true);
		connection->is_ready = connection->was_ever_ready = true;
	}
	return true;
}

bool
connection_poll(Connection *connection)
{
	PGconn *pg = connection->pg;

	if (pg == NULL)
		return true;
	if (PQstatus(pg) == CONNECTION_BAD)
		return fail(connection, PQerrorMessage(pg));
	if (!connection->is_ready)
		return continue_connecting(connection);
	if (loop_ready(PQsocket(pg)) && !PQconsumeInput(pg))
		return fail(connection, PQerrorMessage(pg));
	return true;
}

bool
result_is(const PGresult *result, const char *sqlstate)
{
	const char *code = PQresultErrorField(result, PG_DIAG_SQLSTATE);

	return code != NULL && starts_with(code, sqlstate);
}

bool
result_is_transient(const PGresult *result)
{
	static const char *const transient[] = {
		"08",	 /* connection exception */
		"25006", /* read-only: a standby, or a primary that was demoted */
		"40",	 /* serialization failure, deadlock */
		"53",	 /* out of disk, memory or connections */
		"55P03", /* lock_timeout */
		"57",	 /* cancelled, statement_timeout, shutdown */
		"58",	 /* I/O error */
	};

	for (size_t i = 0; i < lengthof(transient); i++)
	{
		if (result_is(result, transient[i]))
			return true;
	}

	/* libpq's own errors, which have no code, are about the connection. */
	return PQresultErrorField(result, PG_DIAG_SQLSTATE) == NULL;
}

const char *
result_message(const PGresult *result)
{
	static Buffer text;
	const char *message = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);
	const char *code = PQresultErrorField(result, PG_DIAG_SQLSTATE);
	const char *hint = PQresultErrorField(result, PG_DIAG_MESSAGE_HINT);

	buffer_reset(&text);
	if (message == NULL || code == NULL)
	{
		append_connection_error(&text, PQresultErrorMessage(result));
		return text.data;
	}
	if (result_is(result, "3F000") || result_is(result, "42883"))
		hint = "Run CREATE EXTENSION outbox in that database.";
	buffer_printf(&text, "%s (SQLSTATE %.*s)", message, SQLSTATE_LENGTH, code);
	if (hint != NULL)
		buffer_printf(&text, ". %s", hint);
	return text.data;
}

void
array_literal_append(Buffer *array, const char *element)
{
	if (array->length == 0)
		buffer_append_char(array, '{');
	else
		array->data[array->length - 1] = ',';

	buffer_append_char(array, '"');
	for (; *element != '\0'; element++)
	{
		if (*element == '"' || *element == '\\')
			buffer_append_char(array, '\\');
		buffer_append_char(array, *element);
	}
	buffer_append_text(array, "\"}");
}
