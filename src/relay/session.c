/*
 * session.c
 *	  A connection to --database that runs one statement at a time.
 */
#include "postgres_fe.h"

#include "relay/session.h"

#include "relay/loop.h"
#include "relay/stop.h"

#define CONNECT_TIMEOUT_MS 30000

/* About once a minute, when the backoff has reached its cap. */
#define LOG_EVERY_FAILURES 16

void
session_init(Session *session, const char *conninfo)
{
	*session = (Session){.connection = {.conninfo = conninfo, .waiter = loop_add_waiter(), .timeout_ms = CONNECT_TIMEOUT_MS}};
}

static void
forget_statement(Session *session)
{
	PQclear(session->result);
	session->result = NULL;
	session->is_busy = false;
}

void
session_close(Session *session)
{
	forget_statement(session);
	connection_close(&session->connection);
	text_free(&session->connection.error);
}

bool
session_is_idle(const Session *session)
{
	return session->connection.pg != NULL && !session->is_busy && now_ms() >= session->resume_at;
}

static void
pause_after_failure(Session *session, const char *reason)
{
	if (session->failures++ % LOG_EVERY_FAILURES == 0)
		log_warning("database: %s; trying again", reason);
	session->resume_at = now_ms() + backoff_ms(session->failures);
	forget_statement(session);
}

void
session_send(Session *session, const char *sql, int count, const char *const *values)
{
	session->is_busy = true;
	if (!PQsendQueryParams(session->connection.pg, sql, count, NULL, values, NULL, NULL, 1))
	{
		pause_after_failure(session, "could not send a statement");
		connection_close(&session->connection);
	}
}

void
session_watch(Session *session)
{
	if (session->resume_at > now_ms())
		waiter_wake_at(loop_waiter(), session->resume_at);
	else if (session->connection.pg == NULL)
		connection_start(&session->connection);
	connection_watch(&session->connection);
}

static void
handle_lost_connection(Session *session)
{
	const Connection *connection = &session->connection;

	/* A database that was never reached is most likely a wrong --database. */
	if (!connection->was_ever_ready && connection->failure != FAILURE_NOT_NOW &&
		session->failures == 0)
	{
		stop_with_error(EXIT_DATABASE, "could not connect to --database: %s",
						connection->error.data);
		session->resume_at = INT64_MAX;
	}
	else
		pause_after_failure(session, connection->error.data);
}

static PGresult *
finish_statement(Session *session)
{
	PGresult *result = session->result;

	if (PQresultStatus(result) == PGRES_FATAL_ERROR && result_is_transient(result))
	{
		/* After a failover, a new connection may find the new primary. */
		if (result_is(result, "25006"))
			connection_close(&session->connection);
		pause_after_failure(session, result_message(result));
		return NULL;
	}

	if (session->failures > 0)
		log_info("the database is working again");
	session->failures = 0;
	session->result = NULL;
	session->is_busy = false;
	return result;
}

PGresult *
session_collect(Session *session)
{
	if (!connection_poll(&session->connection))
	{
		handle_lost_connection(session);
		return NULL;
	}
	while (session->is_busy && !PQisBusy(session->connection.pg))
	{
		PGresult *result = PQgetResult(session->connection.pg);

		if (result == NULL)
			return finish_statement(session);

		/* Rows can be followed by an error from the commit, which voids them. */
		PQclear(session->result);
		session->result = result;
	}
	return NULL;
}
