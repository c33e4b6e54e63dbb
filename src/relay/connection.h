/*
 * connection.h
 *	  A libpq connection that never blocks.
 */
#ifndef RELAY_CONNECTION_H
#define RELAY_CONNECTION_H

#include <libpq-fe.h>
#include <stdint.h>

#include "relay/buffer.h"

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
	int timeout_ms; /* for connecting */

	PGconn *pg; /* NULL when closed */
	bool is_ready;
	bool was_ever_ready;
	PostgresPollingStatusType polling;
	int64_t deadline;

	/* Why connection_poll() returned false. */
	ConnectionFailure failure;
	Buffer error;
} Connection;

/* Ends the program if the text is malformed. Hides its passwords from the log. */
extern void conninfo_check(const char *flag, const char *conninfo);

extern void connection_start(Connection *connection);
extern void connection_close(Connection *connection);

/* Before a sleep: writes what it can, and says what to wait for. */
extern void connection_watch(Connection *connection);

/* After a sleep: connects or reads. False: it failed, and is now closed. */
extern bool connection_poll(Connection *connection);

/* Whether the result's SQLSTATE begins with this code or class. */
extern bool result_is(const PGresult *result, const char *sqlstate);

/* Whether the same statement may well succeed later, or on a new connection. */
extern bool result_is_transient(const PGresult *result);

/* The error with its SQLSTATE and hint; valid until the next call. */
extern const char *result_message(const PGresult *result);

/* Adds an element to the array literal in the buffer, which may be empty. */
extern void array_literal_append(Buffer *array, const char *element);

#endif
