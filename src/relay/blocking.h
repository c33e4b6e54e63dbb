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

#include "relay/broker.h"

#define MAX_BATCH_EVENTS 1000

/* A larger event makes a batch of its own. */
#define MAX_BATCH_BYTES ((size_t) 1024 * 1024)

typedef struct BatchEntry
{
	Event *event;
	Outcome outcome;
	char *reason;
} BatchEntry;

typedef struct BlockingSink BlockingSink;

typedef struct BlockingMethods
{
	/*
	 * Both return true, or blocking_fail(). Then every entry that is still
	 * open is down, and disconnect() is called.
	 */
	bool (*connect)(BlockingSink *sink);
	bool (*deliver)(BlockingSink *sink, BatchEntry *entries, int count);

	/* Also cleans up after a connect() that failed. */
	void (*disconnect)(BlockingSink *sink);

	/* Frees what the sink's own state points to, as the thread's last act. */
	void (*destroy)(BlockingSink *sink);

	/*
	 * For a library that hides its socket from blocking_watch(); else NULL.
	 * The first says whether the broker has hung up. The second is called on
	 * the main thread, to make deliver() return soon.
	 */
	bool (*is_stale)(BlockingSink *sink);
	void (*interrupt)(BlockingSink *sink);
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
extern Sink *blocking_start(BlockingSink *sink, const BlockingMethods *methods, const SinkOptions *options);

/* The functions below are for the methods. */

/*
 * Names the connection's socket. It is shut down when the broker is silent for
 * too long, which ends any call that waits on it. If it has anything to read
 * between batches, the broker is taken to have hung up.
 */
extern void blocking_watch(BlockingSink *sink, int fd);

/* The broker has answered: the timeout starts again. */
extern void blocking_progress(BlockingSink *sink);

/* Notes why the connection is of no further use. Returns false. */
extern bool blocking_fail(BlockingSink *sink, const char *format, ...) pg_attribute_printf(2, 3);

/* The same, but trying again is pointless: the route stops, as by sink_fatal(). */
extern bool blocking_fatal(BlockingSink *sink, const char *reason);

/* These leave an entry alone if it has its outcome already. */
extern void entry_confirm(BatchEntry *entry);
extern void entry_fail(BatchEntry *entry, Outcome outcome, const char *format, ...) pg_attribute_printf(3, 4);

#endif
