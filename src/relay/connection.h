/*
 * connection.h
 *	  A libpq connection that never blocks.
 */
#ifndef RELAY_CONNECTION_H
#define RELAY_CONNECTION_H

#include <libpq-fe.h>

#include "relay/loop.h"
#include "relay/text.h"

/* PostgreSQL counts microseconds from 2000, events from 1970. */
#define POSTGRES_EPOCH_MICROSECONDS UINT64_C(946684800000000)

typedef enum ConnectionFailure
{
	FAILURE_UNREACHABLE, /* no answer, or the connection broke */
	FAILURE_NOT_NOW,	 /* the server is starting, stopping or full */
	FAILURE_REJECTED	 /* a wrong user, password or database */
} ConnectionFailure;

typedef struct Connection
{
	const char *conninfo;
	Waiter *waiter;
	int timeout_ms; /* each host gets this long to accept the login, up to a limit */

	PGconn *pg;					/* NULL until it is ready for statements */
	struct ConnectJob *attempt; /* NULL unless it is connecting */
	bool was_ever_ready;
	bool standby_wait_was_cut; /* a commit has returned that a synchronous standby may lack; the owner resets this */

	/* Why connection_poll() returned false. */
	ConnectionFailure failure;
	StringInfoData error;
} Connection;

/* A malformed text is a bad_setting(). Hides its passwords from the log. */
extern void conninfo_check(const char *flag, const char *conninfo);

/* Begins to connect, unless it is connected or connecting. The waiter runs when that has ended. */
extern void connection_start(Connection *connection);

/* Also gives up connecting. The connection can be started again. */
extern void connection_close(Connection *connection);

/* At the end of the waiter's run: writes what it can, and says what to wait for. */
extern void connection_watch(Connection *connection);

/* At the start of the waiter's run: reads what has come. False: it failed, and is now closed. */
extern bool connection_poll(Connection *connection);

/* Whether the result's SQLSTATE begins with this code or class. */
extern bool result_is(const PGresult *result, const char *sqlstate);

/* Whether the same statement may well succeed later, or on a new connection. */
extern bool result_is_transient(const PGresult *result);

/* The error with its SQLSTATE and hint; valid until the next call. */
extern const char *result_message(const PGresult *result);

#endif
