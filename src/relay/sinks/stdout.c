/*
 * stdout.c
 *	  One CloudEvents JSON object a line, on standard output.
 *
 * An event is confirmed when its whole line has been written.
 *
 * The descriptor is shared with other processes, so it cannot be made
 * non-blocking. Instead a pipe, socket or terminal is given no more than
 * PIPE_BUF bytes whenever poll() says that there is room. Such writes end at
 * line ends where they can, so that relays can share one pipe.
 */
#include "postgres_fe.h"

#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

#include "relay/cloudevents.h"
#include "relay/loop.h"
#include "relay/sink.h"

#define MAX_IN_FLIGHT 1024
#define BUFFERED_BYTES 65536

typedef struct StdoutSink
{
	Sink sink;
	bool may_block;
	EventQueue waiting;
	EventQueue buffered; /* sink_number is where the event's line ends */
	StringInfoData lines;
	size_t written;
} StdoutSink;

/* Routes share the descriptor. While one has written only a part of a line, the others wait. */
static const StdoutSink *in_mid_line;

/* A route was closed in mid-line, so the next output must begin a new one. */
static bool has_broken_line;

static void
stdout_send(Sink *sink, Event *event)
{
	queue_push(&((StdoutSink *) sink)->waiting, event);
}

static void
fill_buffer(StdoutSink *out)
{
	text_reset(&out->lines);
	out->written = 0;
	while (out->waiting.length > 0 && out->lines.len < BUFFERED_BYTES)
	{
		Event *event = queue_pop(&out->waiting);

		cloudevent_append_json(&out->lines, event);
		appendStringInfoChar(&out->lines, '\n');
		event->sink_number = (int64_t) out->lines.len;
		queue_push(&out->buffered, event);
	}
}

/* How many bytes can be written now without blocking. */
static size_t
writable_bytes(const StdoutSink *out)
{
	struct pollfd output = {.fd = STDOUT_FILENO, .events = POLLOUT};
	size_t length = 0;

	if (!out->may_block)
		return out->lines.len - out->written;
	if ((in_mid_line != NULL && in_mid_line != out) || poll(&output, 1, 0) <= 0)
		return 0;
	for (const Event *event = out->buffered.head; event != NULL; event = event->next)
	{
		if ((size_t) event->sink_number - out->written > PIPE_BUF)
			break;
		length = (size_t) event->sink_number - out->written;
	}
	return length > 0 ? length : PIPE_BUF;
}

static void
stdout_flush(Sink *sink)
{
	StdoutSink *out = (StdoutSink *) sink;

	while (out->buffered.length > 0 || out->waiting.length > 0)
	{
		size_t length;
		ssize_t result;

		if (out->buffered.length == 0)
			fill_buffer(out);
		length = writable_bytes(out);
		if (length > 0 && has_broken_line)
		{
			has_broken_line = write(STDOUT_FILENO, "\n", 1) < 0 && (errno == EAGAIN || errno == EINTR);
			continue;
		}
		result = length > 0 ? write(STDOUT_FILENO, out->lines.data + out->written, length) : 0;
		if (result < 0 && errno != EAGAIN && errno != EINTR)
		{
			sink_fatal(sink, "could not write to standard output: %s", strerror(errno));
			return;
		}
		if (result <= 0)
		{
			waiter_watch(sink->waiter, STDOUT_FILENO, POLLOUT);
			return;
		}
		out->written += (size_t) result;
		in_mid_line = out->lines.data[out->written - 1] == '\n' ? NULL : out;
		while (out->buffered.head && (size_t) out->buffered.head->sink_number <= out->written)
			sink_confirmed(queue_pop(&out->buffered));
	}
}

static void
stdout_collect(Sink *sink)
{
	/* Nobody answers: flush() has reported all there is. */
}

static void
stdout_close(Sink *sink)
{
	if (in_mid_line == (StdoutSink *) sink)
	{
		in_mid_line = NULL;
		has_broken_line = true;
	}
	text_free(&((StdoutSink *) sink)->lines);
	free(sink);
}

Sink *
stdout_sink_open(const char *url, const SinkOptions *options)
{
	StdoutSink *out = pg_malloc0(sizeof(StdoutSink));
	struct stat status;

	out->sink = (Sink){
		.send = stdout_send,
		.flush = stdout_flush,
		.collect = stdout_collect,
		.close = stdout_close,
		.max_in_flight = options->concurrency ? options->concurrency : MAX_IN_FLIGHT,
		.keeps_order = true,
	};
	out->may_block = fstat(STDOUT_FILENO, &status) != 0 || !S_ISREG(status.st_mode);
	return &out->sink;
}
