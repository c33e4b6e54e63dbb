/*
 * session.c
 *	  A connection to a route's database that runs one statement at a time.
 */
#include "postgres_fe.h"

#include "relay/session.h"

#include "relay/log.h"
#include "relay/pace.h"

#define CONNECT_TIMEOUT_MS 10000
#define LONGEST_PAUSE_MS 5000
#define LOG_INTERVAL_MS 60000

void
session_init(Session *session, Database *database, void (*run)(void *owner), void *owner)
{
	*session = (Session){.database = database,
						 .connection = {.conninfo = database->conninfo,
										.waiter = waiter_create(run, owner),
										.timeout_ms = CONNECT_TIMEOUT_MS}};
}

static void
forget_statement(Session *session)
{
	PQclear(session->result);
	session->result = NULL;
	session->is_busy = false;
}

void
session_destroy(Session *session)
{
	forget_statement(session);
	connection_close(&session->connection);
	text_free(&session->connection.error);
	waiter_destroy(session->connection.waiter);
}

bool
session_is_idle(const Session *session)
{
	return session->connection.pg != NULL && !session->is_busy && now_ms() >= session->resume_at;
}

static void
note_failure(Session *session, const char *reason)
{
	Database *database = session->database;
	int64_t now = now_ms();

	if (database->failure_logged_at == 0 || now - database->failure_logged_at >= LOG_INTERVAL_MS)
	{
		log_warning("database: %s; trying again", reason);
		database->failure_logged_at = now;
	}
	session->failures++;
}

static void
pause_after_failure(Session *session, const char *reason)
{
	note_failure(session, reason);
	session->resume_at = now_ms() + backoff_ms(session->failures, LONGEST_PAUSE_MS);
}

void
session_reconnect(Session *session, const char *reason)
{
	pause_after_failure(session, reason);
	forget_statement(session);
	connection_close(&session->connection);
	waiter_wake_at(session->connection.waiter, 0);
}

static void
begin_statement(Session *session, bool was_sent)
{
	session->is_busy = true;
	if (!was_sent)
		session_reconnect(session, "could not send a statement");
}

void
session_send(Session *session, const char *sql, int count, const char *const *values)
{
	begin_statement(session, PQsendQueryParams(session->connection.pg, sql, count, NULL, values, NULL, NULL, 1));
}

void
session_send_copy(Session *session, const char *sql, TakeRow *take_row, void *argument)
{
	session->take_row = take_row;
	session->take_row_argument = argument;
	begin_statement(session, PQsendQuery(session->connection.pg, sql));
}

void
session_watch(Session *session)
{
	if (session->database->refusal == NULL && waiter_is_due(session->connection.waiter, session->resume_at))
		connection_start(&session->connection);
	connection_watch(&session->connection);
}

void
session_poll(Session *session)
{
	Database *database = session->database;
	Connection *connection = &session->connection;

	if (connection_poll(connection))
	{
		database->was_reached |= connection->pg != NULL;
		return;
	}
	forget_statement(session);

	/* A database that was never reached is most likely a wrong --database. */
	if (database->must_be_reachable && !database->was_reached && connection->failure != FAILURE_NOT_NOW &&
		database->failure_logged_at == 0)
	{
		if (database->refusal == NULL)
			database->refusal = pg_strdup(connection->error.data);
	}
	else
		pause_after_failure(session, connection->error.data);
}

static PGresult *
finish_statement(Session *session)
{
	PGresult *result = session->result;

	session->result = NULL;
	session->is_busy = false;
	if (PQresultStatus(result) == PGRES_FATAL_ERROR && result_is_transient(result))
	{
		/* After a failover, a new connection may find the new primary. */
		if (result_is(result, "25006"))
			session_reconnect(session, result_message(result));
		else if (!(session->meets_locks && result_is(result, "55P03")))
			note_failure(session, result_message(result));
		return result;
	}
	if (session->failures > 0 && session->database->failure_logged_at != 0)
	{
		log_info("the database is working again");
		session->database->failure_logged_at = 0;
	}
	session->failures = 0;
	return result;
}

/* Returns whether the rows have come to an end. */
static bool
read_rows(Session *session)
{
	char *row;
	int length;

	while ((length = PQgetCopyData(session->connection.pg, &row, true)) > 0)
		session->take_row(session->take_row_argument, row, length);
	return length < 0;
}

PGresult *
session_collect(Session *session)
{
	while (session->is_busy && !PQisBusy(session->connection.pg))
	{
		PGresult *result = PQgetResult(session->connection.pg);

		if (result == NULL)
			return finish_statement(session);

		/* Rows can be followed by an error from the commit, which voids them. */
		PQclear(session->result);
		session->result = result;
		if (PQresultStatus(result) == PGRES_COPY_OUT && !read_rows(session))
			break;
	}
	return NULL;
}
