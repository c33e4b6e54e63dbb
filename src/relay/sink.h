/*
 * sink.h
 *	  The interface between the relay's core and a destination.
 *
 * The relay is one thread and one poll() loop. Each turn, the core calls
 *
 *		send()		for every event that may go now,
 *		flush()		to start the I/O and say what to wait for (loop.h),
 *		collect()	after the sleep, to read answers and notice timeouts.
 *
 * None of them may wait on the network, or leases would run out. A library
 * that has threads of its own queues its results and calls loop_wake().
 *
 * An event belongs to the sink from send() until the sink reports exactly one
 * outcome for it, which it must do within SinkOptions.timeout_ms or so. It
 * may report from any of the three calls, on the main thread only, and must
 * not touch the event afterwards. Reporting never calls back into the sink.
 *
 * The core sees to order, retries and backoff. A sink that has lost its
 * connection reports what it held as down, and connects again when it is next
 * sent something.
 */
#ifndef RELAY_SINK_H
#define RELAY_SINK_H

#include "relay/event.h"
#include "relay/log.h"

typedef struct SinkOptions
{
	int timeout_ms;	 /* for connecting, and for one event's answer */
	int concurrency; /* --concurrency, or 0 for the sink's own default */
} SinkOptions;

/* The first member of each sink's own state. */
typedef struct Sink Sink;
struct Sink
{
	void (*send)(Sink *sink, Event *event);
	void (*flush)(Sink *sink);
	void (*collect)(Sink *sink);

	/* Frees the sink. Events that it still holds need no outcome. */
	void (*close)(Sink *sink);

	/* The core never has more events than this in the sink. */
	int max_in_flight;

	/*
	 * False: the sink gets an event only when the previous one of its key is
	 * confirmed. True: it gets them all, in order, and promises never to
	 * store one without those before it; see sink_skip_if_held().
	 */
	bool keeps_order;
};

/*
 * Each sink's constructor. It checks the URL and the secrets, and calls
 * fatal(EXIT_USAGE, ...) if they are wrong: nothing is leased yet. A
 * destination that cannot be reached is no reason to fail here.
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

/* The destination works, and said no to this event. Costs an attempt. */
extern void sink_refused(Event *event, const char *format, ...) PRINTF_LIKE(2, 3);

/*
 * The event was not sent, because the protocol has no way to express it.
 * Waiting cannot help, so it uses up its attempts without backoff.
 */
extern void sink_cannot_carry(Event *event, const char *format, ...) PRINTF_LIKE(2, 3);

/*
 * The destination is unreachable, overloaded or misconfigured. Costs no
 * attempt: the core hands its leases back and pauses. One outage is logged
 * once, however many events report it. The event may be NULL.
 */
extern void sink_down(Event *event, const char *format, ...) PRINTF_LIKE(2, 3);

/*
 * Either the event or the destination may be at fault. Costs an attempt only
 * when the event fails again although later ones have been confirmed.
 */
extern void sink_in_doubt(Event *event, const char *format, ...) PRINTF_LIKE(2, 3);

/*
 * For sinks that keep order: if an earlier event of this key has failed, takes
 * the event back, which is its outcome, and returns true.
 */
extern bool sink_skip_if_held(Event *event);

/* The destination asked to be left alone for this long. Not an outcome. */
extern void sink_pause(int64_t milliseconds);

/*
 * Trying again is pointless. Logs the line and returns; the relay then hands
 * back what it holds, at no attempt, and exits with EXIT_SINK. Events that
 * the sink still holds need no outcome.
 */
extern void sink_fatal(const char *format, ...) PRINTF_LIKE(1, 2);

#endif
