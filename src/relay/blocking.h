/*
 * blocking.h
 *	  A sink whose library waits on the network, run on a thread of its own.
 *
 * The thread takes what has been sent so far as one batch, connects if it has
 * to, and has deliver() send the batch and wait for the answers. Outcomes
 * reach the core from the main thread. The methods must not log.
 */
#ifndef RELAY_BLOCKING_H
#define RELAY_BLOCKING_H

#include <sys/time.h>

#include "relay/broker_batch.h"

typedef struct BlockingSink BlockingSink;

typedef struct BlockingMethods
{
	/*
	 * Both return true, or blocking_fail(). After a failure every entry that is
	 * still open is down, and disconnect() is called. After a success, such an
	 * entry goes in the next batch; so deliver() must settle one at least.
	 */
	bool (*connect)(BlockingSink *sink);
	bool (*deliver)(BlockingSink *sink, BatchEntry *entries, int count);

	/* Also cleans up after a connect() that failed. */
	void (*disconnect)(BlockingSink *sink);

	/* Frees what the sink's own state points to. Any thread may call it. */
	void (*destroy)(BlockingSink *sink);

	/* The rest are optional. */

	/* Whether the broker has hung up since the last batch. By default, any input on the socket means that. */
	bool (*is_stale)(BlockingSink *sink);

	/* Called on another thread to end deliver(), if the library hides its socket from blocking_watch(). */
	void (*interrupt)(BlockingSink *sink);

	/* Makes this a sink that keeps order. Called on the main thread, between batches. */
	CanFollow *can_follow;

	/* The broker holds back its publishers by not reading, and says so first. The timeout does not apply to that. */
	bool broker_may_stop_reading;
} BlockingMethods;

/* The first member of the sink's own state, which comes from pg_malloc0(). */
struct BlockingSink
{
	Sink sink;
	Url url;
	struct timeval timeout;
	int timeout_ms;
	struct BlockingThread *thread;
};

/* Call last in the constructor, with sink->url parsed. */
extern Sink *blocking_open(BlockingSink *sink, const BlockingMethods *methods, const SinkOptions *options);

/* The functions below are for the methods. */

/* Names the connection's socket. It is shut down when the broker is silent for too long, which ends any wait on it. */
extern void blocking_watch(BlockingSink *sink, int fd);

/* The broker has answered: the timeout starts again. */
extern void blocking_progress(BlockingSink *sink);

/* The broker has said that its answers will be late. Logs an outage, and lifts the timeout until the next progress. */
extern void blocking_suspend_timeout(BlockingSink *sink, const char *reason);

/* Notes why the connection is of no further use. Returns false. */
extern bool blocking_fail(BlockingSink *sink, const char *format, ...) pg_attribute_printf(2, 3);

/* The same, but trying again is pointless: the route stops, as by sink_fatal(). */
extern bool blocking_fatal(BlockingSink *sink, const char *reason);

#endif
