/*
 * blocking.c
 *	  A sink whose library waits on the network, run on a thread of its own.
 */
#include "postgres_fe.h"

#include "relay/blocking.h"

#include <pthread.h>
#include <signal.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

#include "relay/loop.h"

/* A firewall may have forgotten a connection that was silent for longer. */
#define MAX_IDLE_MS 60000

/* How long closing waits for a connect(), which nothing can interrupt. */
#define CONNECT_GRACE_SECONDS 1

typedef struct Batch
{
	struct Batch *next;
	int count;
	BatchEntry entries[];
} Batch;

typedef struct BlockingThread
{
	const BlockingMethods *methods;
	pthread_t id;

	/* The main thread's own. */
	EventQueue unflushed;
	StringInfoData broker;

	/* The thread's own. */
	bool is_connected;
	int64_t used_at;
	StringInfoData failure;

	/* Shared, under the mutex. */
	pthread_mutex_t mutex;
	pthread_cond_t has_work;
	pthread_cond_t has_connected;
	EventQueue waiting;
	Batch *finished;
	int fd;			  /* our own copy of the socket, or -1; set by the thread */
	int64_t deadline; /* 0 between batches */
	bool is_connecting;
	bool timed_out;
	bool stopping;
	char *fatal; /* from blocking_fatal(), until it is reported */
} BlockingThread;

void
entry_confirm(BatchEntry *entry)
{
	if (entry->outcome == OUTCOME_OPEN)
		entry->outcome = OUTCOME_CONFIRMED;
}

void
entry_fail(BatchEntry *entry, Outcome outcome, const char *format, ...)
{
	StringInfoData reason = {0};
	va_list arguments;

	if (entry->outcome != OUTCOME_OPEN)
		return;
	text_reset(&reason);
	va_start(arguments, format);
	text_append_va(&reason, format, arguments);
	va_end(arguments);
	entry->outcome = outcome;
	entry->reason = reason.data;
}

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
	pthread_mutex_lock(&sink->thread->mutex);
	if (sink->thread->fatal == NULL)
		sink->thread->fatal = pg_strdup(reason);
	pthread_mutex_unlock(&sink->thread->mutex);
	return blocking_fail(sink, "%s", reason);
}

/* A library may close its descriptor at any time, and the number be reused: keep a copy. */
void
blocking_watch(BlockingSink *sink, int fd)
{
	BlockingThread *thread = sink->thread;

	pthread_mutex_lock(&thread->mutex);
	if (thread->fd >= 0)
		close(thread->fd);
	thread->fd = fd < 0 ? -1 : dup(fd);
	if (thread->fd >= 0 && thread->stopping)
		shutdown(thread->fd, SHUT_RDWR);
	pthread_mutex_unlock(&thread->mutex);
	if (fd >= 0)
		blocking_progress(sink);
}

void
blocking_progress(BlockingSink *sink)
{
	pthread_mutex_lock(&sink->thread->mutex);
	sink->thread->deadline = now_ms() + sink->timeout_ms;
	sink->thread->timed_out = false;
	pthread_mutex_unlock(&sink->thread->mutex);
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
	struct pollfd watched = {.fd = thread->fd, .events = POLLIN};

	if (now_ms() - thread->used_at > MAX_IDLE_MS)
		return true;
	return thread->methods->is_stale ? thread->methods->is_stale(sink) : poll(&watched, 1, 0) != 0;
}

/* Needs the mutex, and a waiting event. */
static Batch *
take_batch(BlockingThread *thread)
{
	int limit = Min(thread->waiting.length, MAX_BATCH_EVENTS);
	Batch *batch = pg_malloc0(sizeof(Batch) + (size_t) limit * sizeof(BatchEntry));
	size_t bytes = 0;

	while (batch->count < limit)
	{
		const Event *next = thread->waiting.head;

		bytes += next->body_length + next->header_pairs_length;
		if (bytes > MAX_BATCH_BYTES && batch->count > 0)
			break;
		batch->entries[batch->count++].event = queue_pop(&thread->waiting);
	}
	return batch;
}

/* Needs the mutex. */
static void
finish_batch(BlockingThread *thread, Batch *batch)
{
	Batch **last = &thread->finished;

	while (*last != NULL)
		last = &(*last)->next;
	*last = batch;
}

/* Returns whether any entry was still open. */
static bool
fail_open_entries(Batch *batch, const char *reason)
{
	bool found = false;

	for (int i = 0; i < batch->count; i++)
	{
		found |= batch->entries[i].outcome == OUTCOME_OPEN;
		entry_fail(&batch->entries[i], OUTCOME_DOWN, "%s", reason);
	}
	return found;
}

/* Returns whether the sink is still open. If not, the events may be gone. */
static bool
set_connecting(BlockingThread *thread, bool is_connecting)
{
	bool is_open;

	pthread_mutex_lock(&thread->mutex);
	is_open = !thread->stopping;
	thread->is_connecting = is_connecting && is_open;
	pthread_cond_signal(&thread->has_connected);
	pthread_mutex_unlock(&thread->mutex);
	return is_open;
}

static void
deliver_batch(BlockingSink *sink, Batch *batch)
{
	BlockingThread *thread = sink->thread;

	blocking_fail(sink, "the broker did not answer");
	if (thread->is_connected && connection_is_stale(sink))
		disconnect(sink);
	blocking_progress(sink);
	if (!thread->is_connected && set_connecting(thread, true))
	{
		thread->is_connected = thread->methods->connect(sink);
		thread->is_connected &= set_connecting(thread, false);
	}
	if (!thread->is_connected || !thread->methods->deliver(sink, batch->entries, batch->count))
		disconnect(sink);
	thread->used_at = now_ms();
}

static void *
run_thread(void *argument)
{
	BlockingSink *sink = argument;
	BlockingThread *thread = sink->thread;

	pthread_mutex_lock(&thread->mutex);
	while (!thread->stopping)
	{
		Batch *batch;
		bool is_down;

		if (thread->waiting.head == NULL)
		{
			pthread_cond_wait(&thread->has_work, &thread->mutex);
			continue;
		}
		batch = take_batch(thread);
		pthread_mutex_unlock(&thread->mutex);
		deliver_batch(sink, batch);
		pthread_mutex_lock(&thread->mutex);

		if (thread->timed_out)
			blocking_fail(sink, "no answer within %d ms", sink->timeout_ms);
		thread->deadline = 0;
		is_down = fail_open_entries(batch, thread->failure.data);
		finish_batch(thread, batch);

		/* The others would each wait out a timeout of their own. */
		while (is_down && !thread->stopping && thread->waiting.head != NULL)
		{
			batch = take_batch(thread);
			fail_open_entries(batch, thread->failure.data);
			finish_batch(thread, batch);
		}
		if (!thread->stopping)
			waiter_wake(sink->sink.waiter);
	}
	pthread_mutex_unlock(&thread->mutex);

	disconnect(sink);
	thread->methods->destroy(sink);
	return NULL;
}

static void
blocking_send(Sink *sink, Event *event)
{
	queue_push(&((BlockingSink *) sink)->thread->unflushed, event);
}

static void
blocking_flush(Sink *sink)
{
	BlockingThread *thread = ((BlockingSink *) sink)->thread;
	bool has_work = thread->unflushed.head != NULL;

	pthread_mutex_lock(&thread->mutex);
	while (thread->unflushed.head != NULL)
		queue_push(&thread->waiting, queue_pop(&thread->unflushed));
	if (thread->deadline > now_ms())
		waiter_wake_at(sink->waiter, thread->deadline);
	else if (thread->waiting.head != NULL)
		waiter_wake_at(sink->waiter, now_ms() + ((BlockingSink *) sink)->timeout_ms);
	pthread_mutex_unlock(&thread->mutex);
	if (has_work)
		pthread_cond_signal(&thread->has_work);
}

/* Frees a list of batches, and reports their outcomes if "broker" is given. */
static void
release_batches(Batch *batch, const char *broker)
{
	while (batch != NULL)
	{
		Batch *next = batch->next;

		for (BatchEntry *entry = batch->entries; entry < batch->entries + batch->count; entry++)
		{
			if (broker != NULL)
				broker_report(entry->event, entry->outcome, broker, entry->reason);
			free(entry->reason);
		}
		free(batch);
		batch = next;
	}
}

static void
blocking_collect(Sink *sink)
{
	BlockingThread *thread = ((BlockingSink *) sink)->thread;
	Batch *finished;

	pthread_mutex_lock(&thread->mutex);
	if (thread->fd >= 0 && thread->deadline != 0 && now_ms() >= thread->deadline)
	{
		shutdown(thread->fd, SHUT_RDWR);
		thread->timed_out = true;
	}
	if (thread->fatal != NULL)
		sink_fatal(sink, "%s: %s", thread->broker.data, thread->fatal);
	free(thread->fatal);
	thread->fatal = NULL;
	finished = thread->finished;
	thread->finished = NULL;
	pthread_mutex_unlock(&thread->mutex);
	release_batches(finished, thread->broker.data);
}

/* Returns false if the thread is stuck in connect(). It then touches no event again. */
static bool
stop_thread(BlockingSink *sink)
{
	BlockingThread *thread = sink->thread;
	struct timespec deadline;
	bool is_stuck;

	clock_gettime(CLOCK_REALTIME, &deadline);
	deadline.tv_sec += CONNECT_GRACE_SECONDS;

	pthread_mutex_lock(&thread->mutex);
	thread->stopping = true;
	pthread_cond_signal(&thread->has_work);
	if (thread->fd >= 0 && thread->deadline != 0)
		shutdown(thread->fd, SHUT_RDWR);
	else if (thread->methods->interrupt != NULL && thread->deadline != 0)
		thread->methods->interrupt(sink);
	while (thread->is_connecting && pthread_cond_timedwait(&thread->has_connected, &thread->mutex, &deadline) == 0)
		continue;
	is_stuck = thread->is_connecting;
	pthread_mutex_unlock(&thread->mutex);
	return !is_stuck;
}

static void
blocking_close(Sink *sink)
{
	BlockingThread *thread = ((BlockingSink *) sink)->thread;

	/* The program is about to end, and the thread with it. */
	if (!stop_thread((BlockingSink *) sink))
		return;
	pthread_join(thread->id, NULL);

	release_batches(thread->finished, NULL);
	pthread_cond_destroy(&thread->has_connected);
	pthread_cond_destroy(&thread->has_work);
	pthread_mutex_destroy(&thread->mutex);
	text_free(&thread->broker);
	text_free(&thread->failure);
	free(thread->fatal);
	free(thread);
	url_free(&((BlockingSink *) sink)->url);
	free(sink);
}

Sink *
blocking_start(BlockingSink *sink, const BlockingMethods *methods, const SinkOptions *options)
{
	BlockingThread *thread = sink->thread = pg_malloc0(sizeof(BlockingThread));
	sigset_t all_signals;
	sigset_t previous;
	int error;

	sink->sink = (Sink){.send = blocking_send,
						.flush = blocking_flush,
						.collect = blocking_collect,
						.close = blocking_close,
						.max_in_flight = options->concurrency ? options->concurrency : 2 * MAX_BATCH_EVENTS};
	sink->timeout_ms = options->timeout_ms;
	sink->timeout = (struct timeval){options->timeout_ms / 1000, options->timeout_ms % 1000 * 1000L};
	thread->methods = methods;
	thread->fd = -1;
	text_reset(&thread->broker);
	appendStringInfo(&thread->broker, "%s://%s", sink->url.scheme, sink->url.host_list);
	pthread_mutex_init(&thread->mutex, NULL);
	pthread_cond_init(&thread->has_work, NULL);
	pthread_cond_init(&thread->has_connected, NULL);

	/* Signals are the main thread's; here they would only interrupt a library. */
	sigfillset(&all_signals);
	pthread_sigmask(SIG_SETMASK, &all_signals, &previous);
	error = pthread_create(&thread->id, NULL, run_thread, sink);
	pthread_sigmask(SIG_SETMASK, &previous, NULL);
	if (error != 0)
		fatal(EXIT_INTERNAL, "could not start a thread: %s", strerror(error));
	return &sink->sink;
}
