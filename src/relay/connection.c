/*
 * connection.c
 *	  A libpq connection that never blocks.
 *
 * Connecting takes a thread. PQconnectPoll() waits for name lookups, and it
 * ignores connect_timeout, so it never gets past a host that accepts the
 * connection and then says nothing. The blocking call has neither fault.
 */
#include "postgres_fe.h"

#include "relay/connection.h"

#include <ctype.h>
#include <pthread.h>

#include "relay/log.h"

#define SQLSTATE_LENGTH 5
#define MAX_CONNECT_SECONDS 10

/* Belongs to the thread until it is done, and to the connection after, unless that has given up on it. */
typedef struct ConnectJob
{
	char *conninfo;
	char timeout[16];
	const char *session_attributes;
	bool wants_sqlstate;

	/* Under the mutex. */
	Waiter *waiter; /* NULL once the connection has given up */
	bool is_done;
	PGconn *pg;
} ConnectJob;

static pthread_mutex_t job_mutex = PTHREAD_MUTEX_INITIALIZER;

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

		bad_setting("invalid %s: %.*s", flag, (int) strcspn(problem, "\n"), problem);
	}
	for (const PQconninfoOption *option = options; option->keyword != NULL; option++)
	{
		if (option->val == NULL)
			continue;
		if (option->dispchar[0] == '*')
			log_hide(option->val);
		if (holds_part_of_password(option))
			bad_setting("invalid %s: bad %s; in a URL's password, write \"@\" as %%40 and \"/\" as %%2F",
						flag, option->keyword);
	}
	PQconninfoFree(options);
}

static void
take_notice(void *argument, const PGresult *notice)
{
	Connection *connection = argument;
	const char *origin = PQresultErrorField(notice, PG_DIAG_SOURCE_FUNCTION);

	/* That warning has no SQLSTATE of its own, and its text is translated. */
	if (origin != NULL && strcmp(origin, "SyncRepWaitForLSN") == 0)
		connection->standby_wait_was_cut = true;
	if (!result_is(notice, "00"))
		log_warning("the server says: %s", result_message(notice));
}

static void
free_job(ConnectJob *job)
{
	PQfinish(job->pg);
	free(job->conninfo);
	free(job);
}

static void *
run_job(void *argument)
{
	/*
	 * What stands before dbname is a default, and what follows it is fixed.
	 * Without the TCP settings, a server that vanishes is awaited for hours.
	 */
	static const char *const keywords[] = {
		"fallback_application_name", "connect_timeout", "keepalives_idle", "keepalives_interval", "keepalives_count",
		"tcp_user_timeout", "target_session_attrs", "dbname", "client_encoding", NULL};
	ConnectJob *job = argument;
	const char *const values[] = {"outbox-relay", job->timeout, "10", "5", "3", "20000",
								  job->session_attributes, job->conninfo, "UTF8", NULL};
	PGconn *pg = PQconnectdbParams(keywords, values, true);
	bool is_wanted;

	/* Only a verbose message has the SQLSTATE. A server's message has two spaces after its severity. */
	PQsetErrorVerbosity(pg, PQERRORS_VERBOSE);
	if (PQstatus(pg) != CONNECTION_OK && job->wants_sqlstate && strstr(PQerrorMessage(pg), ":  ") != NULL)
		PQreset(pg);

	pthread_mutex_lock(&job_mutex);
	job->pg = pg;
	job->is_done = true;
	is_wanted = job->waiter != NULL;
	if (is_wanted)
		waiter_wake(job->waiter);
	pthread_mutex_unlock(&job_mutex);
	if (!is_wanted)
		free_job(job);
	return NULL;
}

/* A standby that is the only host is worth waiting for; one of several is to be passed over. */
static bool
names_several_hosts(const char *conninfo)
{
	PQconninfoOption *options = PQconninfoParse(conninfo, NULL);
	const char *hosts = getenv("PGHOST");
	bool has_several;

	for (const PQconninfoOption *option = options; option != NULL && option->keyword != NULL; option++)
	{
		if (starts_with(option->keyword, "host") && option->val != NULL)
			hosts = option->val;
	}
	has_several = hosts != NULL && strchr(hosts, ',') != NULL;
	PQconninfoFree(options);
	return has_several;
}

void
connection_start(Connection *connection)
{
	ConnectJob *job;

	if (connection->pg != NULL || connection->attempt != NULL)
		return;
	job = connection->attempt = pg_malloc(sizeof(ConnectJob));
	*job = (ConnectJob){.conninfo = pg_strdup(connection->conninfo),
						.wants_sqlstate = !connection->was_ever_ready,
						.waiter = connection->waiter};

	/* An empty value leaves the choice to the variable. */
	if (getenv("PGTARGETSESSIONATTRS") == NULL && names_several_hosts(connection->conninfo))
		job->session_attributes = "read-write";
	if (getenv("PGCONNECT_TIMEOUT") == NULL)
		(void) snprintf(job->timeout, sizeof(job->timeout), "%d",
						Min((connection->timeout_ms + 999) / 1000, MAX_CONNECT_SECONDS));
	pthread_detach(thread_start(run_job, job));
}

void
connection_close(Connection *connection)
{
	ConnectJob *job = connection->attempt;

	if (job != NULL)
	{
		bool is_done;

		pthread_mutex_lock(&job_mutex);
		job->waiter = NULL;
		is_done = job->is_done;
		pthread_mutex_unlock(&job_mutex);
		if (is_done)
			free_job(job);
		connection->attempt = NULL;
	}
	if (connection->pg != NULL)
		waiter_unwatch(connection->waiter);
	PQfinish(connection->pg);
	connection->pg = NULL;
}

void
connection_watch(Connection *connection)
{
	short events;

	if (connection->pg == NULL)
		return;
	events = PQflush(connection->pg) == 0 ? POLLIN : POLLIN | POLLOUT;
	waiter_watch(connection->waiter, PQsocket(connection->pg), events);
	if (PQstatus(connection->pg) == CONNECTION_BAD)
		waiter_wake_at(connection->waiter, 0);
}

/* PgBouncer has one SQLSTATE for every failure, so only its words tell. */
static bool
pooler_rejects_login(const char *message)
{
	return strstr(message, ":  08P01") &&
		   (strstr(message, "authentication failed") || strstr(message, "no such database") ||
			strstr(message, "no such user"));
}

static ConnectionFailure
classify_failure(PGconn *pg)
{
	const char *message = PQerrorMessage(pg);

	if (strstr(message, ":  57P0") || strstr(message, "session is read-only") || strstr(message, ":  53"))
		return FAILURE_NOT_NOW;
	if (PQconnectionNeedsPassword(pg) || strstr(message, ":  28") || strstr(message, ":  3D000") ||
		strstr(message, ":  42501") || pooler_rejects_login(message))
		return FAILURE_REJECTED;
	return FAILURE_UNREACHABLE;
}

/* libpq's message, less its indented advice and source locations. */
static void
append_connection_error(StringInfo text, const char *line)
{
	while (*line != '\0')
	{
		size_t length = strcspn(line, "\n");

		if (*line != '\t' && !starts_with(line, "LOCATION:"))
			appendStringInfo(text, "%s%.*s", text->len > 0 ? "; " : "", (int) length, line);
		line += length + (line[length] == '\n');
	}
}

static bool
fail(Connection *connection)
{
	text_reset(&connection->error);
	append_connection_error(&connection->error, PQerrorMessage(connection->pg));
	connection->failure = classify_failure(connection->pg);
	connection_close(connection);
	return false;
}

/* Takes the connection from the thread, if that is done. */
static bool
finish_connecting(Connection *connection)
{
	ConnectJob *job = connection->attempt;
	bool is_done;

	pthread_mutex_lock(&job_mutex);
	is_done = job->is_done;
	pthread_mutex_unlock(&job_mutex);
	if (!is_done)
		return true;

	connection->pg = job->pg;
	connection->attempt = NULL;
	job->pg = NULL;
	free_job(job);
	if (PQstatus(connection->pg) != CONNECTION_OK)
		return fail(connection);
	PQsetNoticeReceiver(connection->pg, take_notice, connection);
	PQsetnonblocking(connection->pg, true);
	connection->was_ever_ready = true;
	return true;
}

bool
connection_poll(Connection *connection)
{
	PGconn *pg = connection->pg;

	if (connection->attempt != NULL)
		return finish_connecting(connection);
	if (pg != NULL && (PQstatus(pg) == CONNECTION_BAD || (waiter_is_ready(connection->waiter) && !PQconsumeInput(pg))))
		return fail(connection);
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
	static StringInfoData text;
	const char *message = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);
	const char *code = PQresultErrorField(result, PG_DIAG_SQLSTATE);
	const char *hint = PQresultErrorField(result, PG_DIAG_MESSAGE_HINT);

	text_reset(&text);
	if (message == NULL || code == NULL)
	{
		append_connection_error(&text, PQresultErrorMessage(result));
		return text.data;
	}
	if (result_is(result, "3F000") || result_is(result, "42883"))
		hint = "Run CREATE EXTENSION outbox, or ALTER EXTENSION outbox UPDATE, in that database.";
	appendStringInfo(&text, "%s (SQLSTATE %.*s)", message, SQLSTATE_LENGTH, code);
	if (hint != NULL)
		appendStringInfo(&text, ". %s", hint);
	return text.data;
}
