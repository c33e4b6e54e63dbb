/*
 * sink.h
 *	  The interface between the relay's core and a destination.
 *
 * Each route has a sink of its own, so a sink keeps all its state in its
 * struct. Whenever the route's waiter fires (loop.h), the core calls
 *
 *		collect()	to read answers and notice timeouts,
 *		send()		for every event that may go now,
 *		flush()		to start the I/O and tell the waiter what to wait for.
 *
 * None of them may wait on the network, or every route would. A library that
 * has threads of its own queues its results and calls waiter_wake().
 *
 * An event belongs to the sink from send() until the sink reports exactly one
 * outcome for it, which it must do within SinkOptions.timeout_ms or so. It
 * may report from any of the three calls, on the main thread only, and must
 * not touch the event afterwards. Reporting never calls back into the sink.
 *
 * A failure is of one of three kinds:
 *
 *		sink_down()		the destination is away, whatever the event;
 *		sink_refused()	it works, and says no to this event;
 *		sink_in_doubt()	anything else.
 *
 * The core sees to order, attempts and pauses. A sink that has lost its
 * connection reports what it held as down, and connects again when it is next
 * sent something.
 */
#ifndef RELAY_SINK_H
#define RELAY_SINK_H

#include "relay/event.h"
#include "relay/log.h"
#include "relay/loop.h"

#define SECRET_KEY_COUNT 9

/* These last as long as the sink, and so does its URL. */
typedef struct SinkOptions
{
	Waiter *waiter;
	int timeout_ms;	 /* for connecting, and for one event's answer */
	int concurrency; /* --concurrency, or 0 for the sink's own default */
	bool reply;		 /* --reply, which only the HTTP sink is given */

	const char *secret_files[SECRET_KEY_COUNT]; /* for secret_read() */
} SinkOptions;

/* The first member of each sink's own state. */
typedef struct Sink Sink;
struct Sink
{
	void (*send)(Sink *sink, Event *event);
	void (*flush)(Sink *sink);
	void (*collect)(Sink *sink);

	/*
	 * Frees the sink, while other routes go on. Events that it still holds need
	 * no outcome. Afterwards no thread may touch them, or the waiter.
	 */
	void (*close)(Sink *sink);

	/* close() may wait on the network, so it gets a thread of its own. It must then neither report nor log. */
	bool closes_slowly;

	/* The core never has more events than this in the sink. */
	int max_in_flight;

	/*
	 * False: the sink gets an event only when the previous one of its key is
	 * confirmed. True: it gets them all, in order, and promises never to
	 * store one without those before it; see sink_skip_if_held().
	 */
	bool keeps_order;

	/* The core sets these when the constructor has returned. */
	Waiter *waiter;
	struct Route *route;
};

/*
 * Each sink's constructor. It checks the URL and the secrets, and calls
 * bad_setting() if they are wrong. It connects to nothing, since --check and a
 * reload open sinks that are never used. A sink that wants to connect before
 * its first event does so in flush(), which is called when the route starts.
 */
typedef Sink *SinkOpen(const char *url, const SinkOptions *options);

extern SinkOpen stdout_sink_open;
extern SinkOpen http_sink_open;
extern SinkOpen postgresql_sink_open;
extern SinkOpen kafka_sink_open;
extern SinkOpen amqp_sink_open;
extern SinkOpen nats_sink_open;
extern SinkOpen redis_sink_open;
extern SinkOpen sqs_sink_open;

/* The destination has the event for good. */
extern void sink_confirmed(Event *event);

/* The same, for an event that wants_reply. The result is JSON text or NULL, and is copied. */
extern void sink_replied(Event *event, bool ok, const char *result);

/* The destination works, and said no to this event. Costs an attempt. */
extern void sink_refused(Event *event, const char *format, ...) pg_attribute_printf(2, 3);

/*
 * The event was not sent, because the protocol has no way to express it.
 * Waiting cannot help, so it uses up its attempts without backoff.
 */
extern void sink_cannot_carry(Event *event, const char *format, ...) pg_attribute_printf(2, 3);

/*
 * The destination is away: there is no connection, the login is bad, or it asks
 * for less. Costs no attempt. Once nothing gets through, the route slows to
 * probes. One outage is logged once, however many events report it.
 */
extern void sink_down(Event *event, const char *format, ...) pg_attribute_printf(2, 3);

/*
 * Either the event or the destination may be at fault. The event is set aside
 * and others go on. A retry costs an attempt only if another event has been
 * confirmed since this one last failed.
 */
extern void sink_in_doubt(Event *event, const char *format, ...) pg_attribute_printf(2, 3);

/*
 * For sinks that keep order: if an earlier event of this key has failed, takes
 * the event back, which is its outcome, and returns true.
 */
extern bool sink_skip_if_held(Event *event);

/* The functions below are about the route, and are no event's outcome. */

/* The destination is away, though no event has shown it yet. */
extern void sink_outage(Sink *sink, const char *format, ...) pg_attribute_printf(2, 3);

/* The destination asked to be left alone for this long. */
extern void sink_pause(Sink *sink, int64_t milliseconds);

/*
 * Trying again is pointless. Logs the line and returns; the route then hands
 * back what it holds, at no attempt, and stops. If no other route is left, the
 * relay exits with EXIT_SINK. Events that the sink still holds need no outcome.
 */
extern void sink_fatal(Sink *sink, const char *format, ...) pg_attribute_printf(2, 3);

#endif
