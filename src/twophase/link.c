/*
 * link.c
 *	  Connections to participants that never block.
 *
 * A statement that times out is abandoned with its connection, and not
 * cancelled: libpq's cancel request blocks on a host that does not answer.
 */
#include "postgres.h"

#include "core/compat.h"
#include "core/testing.h"
#include "libpq-fe.h"
#include "mb/pg_wchar.h"
#include "pgstat.h"
#include "storage/fd.h"
#include "storage/latch.h"
#include "twophase/link.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#define IDLE_MS 2000
#define MAX_MESSAGE_BYTES 1000

/* A pooler may show one client the statements of another, so a name must always mean the same text. */
#define FREQUENT_NAME "outbox " OUTBOX_VERSION

/* Where the frequent statement stands on a connection. */
typedef enum Preparation
{
	PREPARATION_NONE,
	PREPARATION_SENT,
	PREPARATION_DONE,
	PREPARATION_FAILED
} Preparation;

struct Link
{
	Participant participant;
	bool in_use;
	MemoryContext memory; /* for options, statement and parameter */
	ConnectOptions options;

	PGconn *connection;
	bool connected;
	bool kept;		   /* from an earlier use, so it may have died unnoticed */
	int awaited;	   /* socket events */
	TimestampTz since; /* the start of this attempt to connect, statement or idleness */
	Preparation preparation;

	char *statement; /* set while in flight */
	char *parameter;
	bool is_frequent;
	bool sent;
	PGresult *result;
};

static List *all_links = NIL;

static void
disconnect(Link *link)
{
	if (link->connection != NULL)
	{
		PQfinish(link->connection);
		ReleaseExternalFD();
	}
	PQclear(link->result);
	link->result = NULL;
	link->connection = NULL;
	link->connected = link->kept = link->sent = false;
	link->preparation = PREPARATION_NONE;
}

static void
end_statement(Link *link)
{
	if (link->statement != NULL)
		pfree(link->statement);
	if (link->parameter != NULL)
		pfree(link->parameter);
	link->statement = link->parameter = NULL;
	link->sent = false;
}

static Link *
find_link(const Participant *participant)
{
	MemoryContext caller;
	ListCell *cell;
	Link *link;

	foreach(cell, all_links)
	{
		link = lfirst(cell);
		if (!link->in_use && participant_equal(&link->participant, participant))
			return link;
	}
	caller = MemoryContextSwitchTo(TopMemoryContext);
	link = palloc0(sizeof(Link));
	link->participant = (Participant){pstrdup(participant->server), pstrdup(participant->role)};
	link->memory = AllocSetContextCreate(TopMemoryContext, "outbox participant link", ALLOCSET_SMALL_SIZES);
	all_links = lappend(all_links, link);
	MemoryContextSwitchTo(caller);
	return link;
}

static bool
same_strings(const char **a, const char **b)
{
	while (*a != NULL && *b != NULL && strcmp(*a, *b) == 0)
	{
		a++;
		b++;
	}
	return *a == NULL && *b == NULL;
}

static const char **
copy_strings(MemoryContext memory, const char **strings)
{
	int count = 0;
	const char **copy;

	while (strings[count] != NULL)
		count++;
	copy = MemoryContextAllocZero(memory, sizeof(char *) * (count + 1));
	for (int i = 0; i < count; i++)
		copy[i] = MemoryContextStrdup(memory, strings[i]);
	return copy;
}

Link *
link_acquire(const Participant *participant)
{
	ConnectOptions options = participant_options(participant);
	Link *link = find_link(participant);

	if (link->connection != NULL &&
		(options.password_required != link->options.password_required ||
		 !same_strings(options.keywords, link->options.keywords) ||
		 !same_strings(options.values, link->options.values)))
		disconnect(link);

	if (link->connection == NULL)
	{
		MemoryContextReset(link->memory);
		link->options = options;
		link->options.keywords = copy_strings(link->memory, options.keywords);
		link->options.values = copy_strings(link->memory, options.values);
	}
	link->options.keep_connection = options.keep_connection;
	link->kept = link->connected;
	link->in_use = true;
	return link;
}

void
link_release(Link *link)
{
	if (link->statement != NULL || !link->options.keep_connection)
		disconnect(link);
	end_statement(link);
	link->in_use = false;
	link->since = GetCurrentTimestamp();
}

void
link_send(Link *link, const char *statement, const char *parameter)
{
	link->statement = MemoryContextStrdup(link->memory, statement);
	link->parameter = parameter == NULL ? NULL : MemoryContextStrdup(link->memory, parameter);
	link->is_frequent = false;
}

void
link_send_frequent(Link *link, const char *statement, const char *parameter)
{
	link_send(link, statement, parameter);
	link->is_frequent = true;
}

/* Fit to be stored and logged.  Errors from before the session began come in any encoding. */
static char *
one_line(const char *message)
{
	char *line = pchomp(message);
	int length = (int) strlen(line);
	bool valid = pg_verifymbstr(line, length, true);

	for (char *c = line; *c != '\0'; c++)
	{
		if ((unsigned char) *c < ' ')
			*c = ' ';
		else if (!valid && IS_HIGHBIT_SET(*c))
			*c = '?';
	}
	line[pg_mbcliplen(line, length, MAX_MESSAGE_BYTES)] = '\0';
	return line;
}

static Answer *
fail(Link *link, const char *why)
{
	Answer *answer = palloc0(sizeof(Answer));

	answer->failure = one_line(why);
	disconnect(link);
	end_statement(link);
	return answer;
}

static void
ignore_notice(void *arg, const char *message)
{
}

static bool
socket_is_ready(const Link *link)
{
	int wake_on = link->awaited | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH;

	return (WaitLatchOrSocket(NULL, wake_on, PQsocket(link->connection), 0, PG_WAIT_EXTENSION) & link->awaited) != 0;
}

/* This and the next return NULL, or why they failed. */
static const char *
start_connecting(Link *link)
{
	if (!AcquireExternalFD())
		return "there are too many open files on the coordinator";
	link->connection = PQconnectStartParams(link->options.keywords, link->options.values, false);
	if (link->connection == NULL)
	{
		ReleaseExternalFD();
		return "out of memory";
	}
	PQsetNoticeProcessor(link->connection, ignore_notice, NULL);
	link->awaited = WL_SOCKET_WRITEABLE;
	link->since = GetCurrentTimestamp();
	return PQstatus(link->connection) == CONNECTION_BAD ? PQerrorMessage(link->connection) : NULL;
}

static const char *
go_on_connecting(Link *link)
{
	while (socket_is_ready(link))
	{
		PostgresPollingStatusType status = PQconnectPoll(link->connection);

		if (status == PGRES_POLLING_FAILED)
			return PQerrorMessage(link->connection);
		if (status == PGRES_POLLING_OK)
		{
			if (link->options.password_required && !PQconnectionUsedPassword(link->connection))
				return "password is required: the server did not ask for one, and the role is not a superuser";
			link->connected = true;
			return PQsetnonblocking(link->connection, true) != 0 ? PQerrorMessage(link->connection) : NULL;
		}
		link->awaited = status == PGRES_POLLING_READING ? WL_SOCKET_READABLE : WL_SOCKET_WRITEABLE;

		/* The silence may have been ours, between two calls of maintain(). */
		link->since = GetCurrentTimestamp();
	}
	return NULL;
}

static bool
send_statement(Link *link)
{
	const char *parameter = link->parameter;
	int count = parameter != NULL;

	if (link->is_frequent && link->kept && link->preparation == PREPARATION_NONE)
	{
		link->preparation = PREPARATION_SENT;
		return PQsendPrepare(link->connection, TEST_DISABLED("statement_name") ? "" : FREQUENT_NAME, link->statement,
							 count, NULL);
	}
	if (link->is_frequent && link->preparation == PREPARATION_DONE)
		return PQsendQueryPrepared(link->connection, FREQUENT_NAME, count, &parameter, NULL, NULL, 0);
	return PQsendQueryParams(link->connection, link->statement, count, NULL, &parameter, NULL, NULL, 0);
}

/* Whether the result is not yet the statement's own.  After any error the statement is sent again as plain text. */
static bool
must_send_again(Link *link)
{
	bool failed = PQresultStatus(link->result) == PGRES_FATAL_ERROR;

	if (link->preparation != PREPARATION_SENT &&
		!(failed && link->is_frequent && link->preparation == PREPARATION_DONE))
		return false;
	link->preparation = failed ? PREPARATION_FAILED : PREPARATION_DONE;
	PQclear(link->result);
	link->result = NULL;
	link->sent = false;
	return true;
}

/* This and the next return false if the connection is lost. */
static bool
exchange_once(Link *link, bool *ended)
{
	int unsent;

	if (!link->sent)
	{
		if (!send_statement(link))
			return false;
		link->sent = true;
		link->since = GetCurrentTimestamp();
	}
	unsent = PQflush(link->connection);
	if (unsent < 0 || !PQconsumeInput(link->connection))
		return false;
	link->awaited = WL_SOCKET_READABLE | (unsent > 0 ? WL_SOCKET_WRITEABLE : 0);

	while (!*ended && !PQisBusy(link->connection))
	{
		PGresult *result = PQgetResult(link->connection);

		*ended = result == NULL;
		if (link->result == NULL)
			link->result = result;
		else
			PQclear(result);
	}
	return PQstatus(link->connection) == CONNECTION_OK;
}

static bool
exchange(Link *link, bool *ended)
{
	while (exchange_once(link, ended))
	{
		if (!*ended || !must_send_again(link))
			return true;
		*ended = false;
	}
	return false;
}

static Answer *
take_answer(Link *link)
{
	const PGresult *result = link->result;
	const char *code = PQresultErrorField(result, PG_DIAG_SQLSTATE);
	const char *message = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);
	int ncolumns = PQnfields(result);
	Answer *answer = palloc0(sizeof(Answer));

	if (PQresultStatus(result) != PGRES_COMMAND_OK && PQresultStatus(result) != PGRES_TUPLES_OK)
	{
		if (code == NULL || strlen(code) != 5 || message == NULL)
			return fail(link, PQerrorMessage(link->connection));
		answer->sqlstate = MAKE_SQLSTATE(code[0], code[1], code[2], code[3], code[4]);
		answer->error = one_line(message);
	}
	answer->nrows = PQntuples(result);
	answer->ncolumns = ncolumns;
	answer->values = palloc0(sizeof(char *) * answer->nrows * ncolumns);
	for (int i = 0; i < answer->nrows * ncolumns; i++)
	{
		if (!PQgetisnull(result, i / ncolumns, i % ncolumns))
			answer->values[i] = one_line(PQgetvalue(result, i / ncolumns, i % ncolumns));
	}

	PQclear(link->result);
	link->result = NULL;
	link->kept = false;
	end_statement(link);
	return answer;
}

static int
time_allowed_ms(const Link *link)
{
	return link->connected ? participant_timeout_ms : link->options.connect_timeout_ms;
}

static long
time_left_ms(const Link *link)
{
	TimestampTz deadline = TimestampTzPlusMilliseconds(link->since, (int64) time_allowed_ms(link));

	return TimestampDifferenceMilliseconds(GetCurrentTimestamp(), deadline);
}

Answer *
link_poll(Link *link)
{
	const char *failure = NULL;
	bool ended = false;

	if (link->kept && !exchange(link, &ended))
	{
		disconnect(link);
		ended = false;
	}
	if (link->connection == NULL)
		failure = start_connecting(link);
	if (failure == NULL && !link->connected)
		failure = go_on_connecting(link);
	if (failure == NULL && link->connected && !link->kept && !exchange(link, &ended))
		failure = PQerrorMessage(link->connection);

	if (failure != NULL)
		return fail(link, failure);
	if (ended)
		return take_answer(link);
	if (time_left_ms(link) == 0)
		return fail(link, psprintf("timed out after %d ms %s", time_allowed_ms(link),
								   link->connected ? "waiting for an answer" : "connecting"));
	return NULL;
}

void
links_wait(List *links, long timeout_ms)
{
	WaitEventSet *events = compat_create_wait_set(list_length(links) + 2);

	PG_TRY();
	{
		long wait_ms = timeout_ms;
		WaitEvent event;
		ListCell *cell;

		AddWaitEventToSet(events, WL_LATCH_SET, PGINVALID_SOCKET, MyLatch, NULL);
		if (IsUnderPostmaster)
			AddWaitEventToSet(events, WL_EXIT_ON_PM_DEATH, PGINVALID_SOCKET, NULL, NULL);
		foreach(cell, links)
		{
			const Link *link = lfirst(cell);
			long left_ms = time_left_ms(link);

			AddWaitEventToSet(events, link->awaited, PQsocket(link->connection), NULL, NULL);
			wait_ms = Min(wait_ms, left_ms);
		}
		(void) WaitEventSetWait(events, wait_ms, &event, 1, PG_WAIT_EXTENSION);
	}
	PG_FINALLY();
	{
		FreeWaitEventSet(events);
	}
	PG_END_TRY();
	ResetLatch(MyLatch);
	CHECK_FOR_INTERRUPTS();
}

void
links_close_idle(void)
{
	ListCell *cell;

	foreach(cell, all_links)
	{
		Link *link = lfirst(cell);

		if (!link->in_use && TimestampDifferenceExceeds(link->since, GetCurrentTimestamp(), IDLE_MS))
			disconnect(link);
	}
}

TimestampTz
links_next_close(void)
{
	TimestampTz first = DT_NOEND;
	ListCell *cell;

	foreach(cell, all_links)
	{
		const Link *link = lfirst(cell);

		if (!link->in_use && link->connection != NULL)
			first = Min(first, TimestampTzPlusMilliseconds(link->since, (int64) IDLE_MS));
	}
	return first;
}
