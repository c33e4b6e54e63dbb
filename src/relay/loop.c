/*
 * loop.c
 *	  The relay's one place to sleep.
 */
#include "relay/loop.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "relay/buffer.h"

#define MAX_SLEEP_MS 1000
#define FIRST_BACKOFF_MS 100
#define MAX_BACKOFF_MS 5000

static int wake_pipe[2] = {-1, -1};
static int64_t wake_time = INT64_MAX;

static struct pollfd *watched;
static size_t watched_count;
static size_t watched_capacity;

/* The last sleep's results, by descriptor. */
static short *ready;
static size_t ready_count;

int64_t
now_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (int64_t) now.tv_sec * 1000 + now.tv_nsec / 1000000 + 1;
}

void
loop_init(void)
{
	if (pipe(wake_pipe) != 0 || fcntl(wake_pipe[0], F_SETFL, O_NONBLOCK) != 0 ||
		fcntl(wake_pipe[1], F_SETFL, O_NONBLOCK) != 0)
		fatal(EXIT_INTERNAL, "could not create a pipe: %s", strerror(errno));
	srandom((unsigned int) (getpid() ^ now_ms()));
}

void
loop_watch(int fd, short events)
{
	if (fd < 0)
		return;
	if (watched_count == watched_capacity)
	{
		watched_capacity = 2 * watched_capacity + 16;
		watched = xrealloc(watched, watched_capacity * sizeof(struct pollfd));
	}
	watched[watched_count++] = (struct pollfd){.fd = fd, .events = events};

	if ((size_t) fd >= ready_count)
	{
		size_t count = 2 * (size_t) fd + 1;

		ready = xrealloc(ready, count * sizeof(short));
		memset(ready + ready_count, 0, (count - ready_count) * sizeof(short));
		ready_count = count;
	}
}

void
loop_wake_at(int64_t time_ms)
{
	wake_time = Min(wake_time, time_ms);
}

void
loop_wake(void)
{
	int saved_errno = errno;

	/* A full pipe wakes the loop just as well. */
	ssize_t written = write(wake_pipe[1], "", 1);

	(void) written;
	errno = saved_errno;
}

short
loop_ready(int fd)
{
	if (fd < 0 || (size_t) fd >= ready_count)
		return 0;
	return ready[fd];
}

void
loop_sleep(void)
{
	int64_t timeout = Max(0, Min(wake_time - now_ms(), MAX_SLEEP_MS));
	char discarded[256];

	loop_watch(wake_pipe[0], POLLIN);
	if (poll(watched, watched_count, (int) timeout) < 0 && errno != EINTR)
		fatal(EXIT_INTERNAL, "poll() failed: %s", strerror(errno));

	memset(ready, 0, ready_count * sizeof(short));
	for (size_t i = 0; i < watched_count; i++)
		ready[watched[i].fd] = (short) (ready[watched[i].fd] | watched[i].revents);
	watched_count = 0;
	wake_time = INT64_MAX;

	if (loop_ready(wake_pipe[0]))
	{
		while (read(wake_pipe[0], discarded, sizeof(discarded)) == sizeof(discarded))
			continue;
	}
}

int64_t
backoff_ms(int failures)
{
	int64_t ceiling = FIRST_BACKOFF_MS;

	while (--failures > 0 && ceiling < MAX_BACKOFF_MS)
		ceiling = Min(2 * ceiling, MAX_BACKOFF_MS);
	return ceiling / 2 + random() % (ceiling / 2 + 1);
}
