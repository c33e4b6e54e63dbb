/*
 * blocking.c
 *	  A sink whose library waits on the network, run on a thread of its own.
 *
 * There is one batch. The main thread fills it, the sink's thread delivers it,
 * and the main thread reports its outcomes. So every failure is known before
 * the next batch is chosen.
 */
#include "postgres_fe.h"

#include "relay/blocking.h"

#include <pthread.h>
#include <sys/socket.h>
#include <unistd.h>

/* A firewall may have forgotten a connection that was silent for longer. */
#define MAX_IDLE_MS 60000

#define NO_DEADLINE INT64_MAX

typedef enum BatchState
{
	BATCH_EMPTY,
	BATCH_SENDING,
	BATCH_FINISHED
} BatchState;

typedef struct BlockingThread
{
	const BlockingMethods *methods;

	/* The main thread's own. */
	pthread_t id;
	bool is_started;
	EventQueue waiting;
	StringInfoData broker;

	/* These are the sink's thread's while the state is BATCH_SENDING, and the main thread's otherwise. */
	Batch batch;
	bool is_connected;
	int64_t used_at;
	StringInfoData failure; /* why it is not connected */
	bool is_fatal;

	/* Shared, under the mutex. */
	pthread_mutex_t mutex;
	pthread_cond_t changed;
	BatchState state;
	int fd; /* our own copy of the socket, or -1 */
	int64_t deadline;
	bool timed_out;
	char *outage;		/* for the main thread to report, or NULL */
	bool is_delivering; /* the thread is in deliver() */
	bool is_closed;
} BlockingThread;

/* For the methods */

bool
blocking_fail(BlockingSink *sink, const char *format, ...)
{
	va_list arguments;

	text_reset(&sink->thread->failure);
	va_start(arguments, format);
	text_append_va(&sink->thread->failure, format, arguments);
	va_end(arguments);
	return false;
}

bool
blocking_fatal(BlockingSink *sink, const char *reason)
{
	sink->thread->is_fatal = true;
	return blocking_fail(sink, "%s", reason);
}

/* A library may close its descriptor at any time, and the number be reused, so this keeps a copy. */
void
blocking_watch(BlockingSink *sink, int fd)
{
	BlockingThread *thread = sink->thread;

	pthread_mutex_lock(&thread->mutex);
	if (thread->fd >= 0)
		close(thread->fd);
	thread->fd = fd < 0 ? -1 : dup(fd);
	if (thread->fd >= 0 && thread->is_closed)
		shutdown(thread->fd, SHUT_RDWR);
	pthread_mutex_unlock(&thread->mutex);
	if (fd >= 0)
		blocking_progress(sink);
}

void
blocking_progress(BlockingSink *sink)
{
	BlockingThread *thread = sink->thread;

	pthread_mutex_lock(&thread->mutex);
	if (thread->deadline == NO_DEADLINE)
		waiter_wake(sink->sink.waiter);
	thread->deadline = now_ms() + sink->timeout_ms;
	thread->timed_out = false;
	pthread_mutex_unlock(&thread->mutex);
}

void
blocking_suspend_timeout(BlockingSink *sink, const char *reason)
{
	BlockingThread *thread = sink->thread;

	pthread_mutex_lock(&thread->mutex);
	thread->deadline = NO_DEADLINE;
	free(thread->outage);
	thread->outage = pg_strdup(reason);
	waiter_wake(sink->sink.waiter);
	pthread_mutex_unlock(&thread->mutex);
}

/* The sink's thread */

static bool
has_input(int fd)
{
	return poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, 0) != 0;
}

static void
disconnect(BlockingSink *sink)
{
	sink->thread->methods->disconnect(sink);
	sink->thread->is_connected = false;
	blocking_watch(sink, -1);
}

static bool
connection_is_stale(BlockingSink *sink)
{
	const BlockingThread *thread = sink->thread;

	if (thread->methods->is_stale ? thread->methods->is_stale(sink) : has_input(thread->fd))
		return true;
	return now_ms() - thread->used_at > MAX_IDLE_MS;
}

/* Returns false if the sink is closed, and so nothing more is to be sent. */
static bool
set_delivering(BlockingThread *thread, bool is_delivering)
{
	bool is_open;

	pthread_mutex_lock(&thread->mutex);
	is_open = !thread->is_closed;
	thread->is_delivering = is_delivering && is_open;
	pthread_mutex_unlock(&thread->mutex);
	return is_open;
}

static void
deliver_batch(BlockingSink *sink)
{
	BlockingThread *thread = sink->thread;
	bool is_usable = false;

	if (thread->is_connected && connection_is_stale(sink))
		disconnect(sink);
	if (!thread->is_connected)
		thread->is_connected = thread->methods->connect(sink);
	if (thread->is_connected && set_delivering(thread, true))
	{
		is_usable = thread->methods->deliver(sink, thread->batch.entries, thread->batch.count);
		(void) set_delivering(thread, false);
	}
	if (!is_usable)
		disconnect(sink);
	thread->used_at = now_ms();
}

static void *
run_thread(void *argument)
{
	BlockingSink *sink = argument;
	BlockingThread *thread = sink->thread;

	pthread_mutex_lock(&thread->mutex);
	while (!thread->is_closed)
	{
		if (thread->state != BATCH_SENDING)
		{
			pthread_cond_wait(&thread->changed, &thread->mutex);
			continue;
		}
		pthread_mutex_unlock(&thread->mutex);
		deliver_batch(sink);
		pthread_mutex_lock(&thread->mutex);
		if (thread->timed_out && !thread->is_connected)
			blocking_fail(sink, "no answer within %d ms", sink->timeout_ms);
		thread->state = BATCH_FINISHED;
		waiter_wake(sink->sink.waiter);
	}
	pthread_mutex_unlock(&thread->mutex);
	disconnect(sink);
	return NULL;
}

/* The main thread */

static void
blocking_send(Sink *sink, Event *event)
{
	queue_push(&((BlockingSink *) sink)->thread->waiting, event);
}

static void
blocking_flush(Sink *base)
{
	BlockingSink *sink = (BlockingSink *) base;
	BlockingThread *thread = sink->thread;
	bool is_new = thread->batch.count == 0;
	int64_t now = now_ms();

	if (is_new)
		batch_fill(&thread->batch, &thread->waiting, thread->methods->can_follow, sink);
	if (thread->batch.count == 0)
		return;
	if (!thread->is_started)
		thread->id = thread_start(run_thread, sink);
	thread->is_started = true;

	pthread_mutex_lock(&thread->mutex);
	if (is_new)
	{
		thread->state = BATCH_SENDING;
		thread->deadline = now + sink->timeout_ms;
		thread->timed_out = false;
	}

	/* A deadline passes without effect while there is no socket, and the thread sets another once there is. */
	if (thread->deadline != NO_DEADLINE)
		waiter_wake_at(base->waiter, thread->deadline > now ? thread->deadline : now + sink->timeout_ms);
	pthread_mutex_unlock(&thread->mutex);
	if (is_new)
		pthread_cond_broadcast(&thread->changed);
}

/* Needs the mutex. */
static void
enforce_deadline(BlockingThread *thread)
{
	if (thread->state != BATCH_SENDING || thread->fd < 0 || thread->timed_out || now_ms() < thread->deadline)
		return;

	/* The thread has left input unread, so it is stuck in a write, and cannot see why the broker takes no more. */
	if (thread->methods->broker_may_stop_reading && thread->is_delivering && has_input(thread->fd))
	{
		thread->deadline = NO_DEADLINE;
		free(thread->outage);
		thread->outage = pg_strdup("the broker has stopped reading, as it does when it is short of memory or disk");
		return;
	}
	shutdown(thread->fd, SHUT_RDWR);
	thread->timed_out = true;
}

static void
report_batch(BlockingSink *sink)
{
	BlockingThread *thread = sink->thread;
	const char *broker = thread->broker.data;

	if (thread->is_fatal)
	{
		sink_fatal(&sink->sink, "%s: %s", broker, thread->failure.data);
		batch_clear(&thread->batch);
		thread->waiting = (EventQueue){0};
		return;
	}
	if (batch_report(&thread->batch, &thread->waiting, broker) == 0 || thread->is_connected)
		return;

	/* All that waits fails with the connection, or each batch would wait out a timeout of its own. */
	while (thread->waiting.head != NULL)
		broker_report(queue_pop(&thread->waiting), OUTCOME_DOWN, broker, thread->failure.data);
}

static void
blocking_collect(Sink *base)
{
	BlockingSink *sink = (BlockingSink *) base;
	BlockingThread *thread = sink->thread;
	bool is_finished;
	char *outage;

	pthread_mutex_lock(&thread->mutex);
	enforce_deadline(thread);
	is_finished = thread->state == BATCH_FINISHED;
	if (is_finished)
		thread->state = BATCH_EMPTY;
	outage = thread->outage;
	thread->outage = NULL;
	pthread_mutex_unlock(&thread->mutex);

	if (outage != NULL)
		sink_outage(base, "%s: %s", thread->broker.data, outage);
	free(outage);
	if (is_finished)
		report_batch(sink);
}

/* The thread that closes the sink */

/* Nothing can interrupt an attempt to connect, so this may take as long as the timeout. */
static void
stop_thread(BlockingSink *sink)
{
	BlockingThread *thread = sink->thread;

	pthread_mutex_lock(&thread->mutex);
	thread->is_closed = true;
	pthread_cond_broadcast(&thread->changed);
	if (thread->state == BATCH_SENDING && thread->fd >= 0)
		shutdown(thread->fd, SHUT_RDWR);
	else if (thread->is_delivering && thread->methods->interrupt != NULL)
		thread->methods->interrupt(sink);
	pthread_mutex_unlock(&thread->mutex);
	pthread_join(thread->id, NULL);
}

static void
blocking_close(Sink *base)
{
	BlockingSink *sink = (BlockingSink *) base;
	BlockingThread *thread = sink->thread;

	if (thread->is_started)
		stop_thread(sink);
	thread->methods->destroy(sink);
	batch_clear(&thread->batch);
	pthread_cond_destroy(&thread->changed);
	pthread_mutex_destroy(&thread->mutex);
	text_free(&thread->broker);
	text_free(&thread->failure);
	free(thread->outage);
	free(thread);
	url_free(&sink->url);
	free(sink);
}

Sink *
blocking_open(BlockingSink *sink, const BlockingMethods *methods, const SinkOptions *options)
{
	BlockingThread *thread = sink->thread = pg_malloc0(sizeof(BlockingThread));

	sink->sink = (Sink){.send = blocking_send,
						.flush = blocking_flush,
						.collect = blocking_collect,
						.close = blocking_close,
						.closes_slowly = true,
						.max_in_flight = options->concurrency ? options->concurrency : 2 * MAX_BATCH_EVENTS,
						.keeps_order = methods->can_follow != NULL};
	sink->timeout_ms = options->timeout_ms;
	sink->timeout = (struct timeval){options->timeout_ms / 1000, options->timeout_ms % 1000 * 1000L};
	thread->methods = methods;
	thread->fd = -1;
	initStringInfo(&thread->failure);
	initStringInfo(&thread->broker);
	appendStringInfo(&thread->broker, "%s://%s", sink->url.scheme, sink->url.host_list);
	pthread_mutex_init(&thread->mutex, NULL);
	pthread_cond_init(&thread->changed, NULL);
	return &sink->sink;
}
