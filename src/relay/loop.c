/*
 * loop.c
 *	  The relay's event loop, which is libevent's.
 */
#include "postgres_fe.h"

#include "relay/loop.h"

#include <event2/event.h>
#include <event2/thread.h>
#include <signal.h>
#include <time.h>
#include <unistd.h>

#include "relay/log.h"

struct Waiter
{
	void (*run)(void *owner);
	void *owner;
	struct event *socket;
	struct event *timer;
	struct event *wake;
	int64_t wake_at; /* when the timer is set for, or INT64_MAX */
	bool is_ready;
};

/* It starts far above zero, so that an event can have failed long before this machine was started. */
int64_t
now_us(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return ((int64_t) now.tv_sec + INT32_MAX) * 1000000 + now.tv_nsec / 1000;
}

int64_t
now_ms(void)
{
	return now_us() / 1000;
}

static void
log_libevent_message(int severity, const char *message)
{
	if (severity >= EVENT_LOG_WARN)
		log_warning("libevent: %s", message);
}

struct event_base *
loop_base(void)
{
	static struct event_base *base;
	struct event_config *config;

	if (base != NULL)
		return base;
	event_set_log_callback(log_libevent_message);
	if (evthread_use_pthreads() == 0 && (config = event_config_new()) != NULL)
	{
		/* Timers must agree with now_ms(), or they would fire before their owners think them due. */
		event_config_set_flag(config, EVENT_BASE_FLAG_PRECISE_TIMER | EVENT_BASE_FLAG_NO_CACHE_TIME);
		base = event_base_new_with_config(config);
		event_config_free(config);
	}
	if (base == NULL)
		fatal(EXIT_INTERNAL, "could not start libevent");
	srandom((unsigned int) (getpid() ^ now_ms()));
	return base;
}

static void
run_owner(evutil_socket_t fd, short what, void *argument)
{
	Waiter *waiter = argument;

	event_del(waiter->socket);
	event_del(waiter->timer);
	waiter->wake_at = INT64_MAX;
	waiter->is_ready = (what & (EV_READ | EV_WRITE)) != 0;
	waiter->run(waiter->owner);
}

Waiter *
waiter_create(void (*run)(void *owner), void *owner)
{
	Waiter *waiter = pg_malloc(sizeof(Waiter));

	*waiter = (Waiter){.run = run,
					   .owner = owner,
					   .socket = event_new(loop_base(), -1, 0, run_owner, waiter),
					   .timer = event_new(loop_base(), -1, 0, run_owner, waiter),
					   .wake = event_new(loop_base(), -1, 0, run_owner, waiter),
					   .wake_at = INT64_MAX};
	if (waiter->socket == NULL || waiter->timer == NULL || waiter->wake == NULL)
		fatal(EXIT_INTERNAL, "out of memory");
	return waiter;
}

void
waiter_destroy(Waiter *waiter)
{
	event_free(waiter->socket);
	event_free(waiter->timer);
	event_free(waiter->wake);
	free(waiter);
}

void
waiter_watch(Waiter *waiter, int fd, short events)
{
	short what = (short) ((events & POLLIN ? EV_READ : 0) | (events & POLLOUT ? EV_WRITE : 0));

	waiter_unwatch(waiter);
	if (fd >= 0 && (event_assign(waiter->socket, loop_base(), fd, what, run_owner, waiter) != 0 ||
					event_add(waiter->socket, NULL) != 0))
		fatal(EXIT_INTERNAL, "could not watch a socket: %s", strerror(errno));
}

void
waiter_unwatch(Waiter *waiter)
{
	event_del(waiter->socket);
	waiter->is_ready = false;
}

void
waiter_wake_at(Waiter *waiter, int64_t time_ms)
{
	int64_t delay;

	if (time_ms >= waiter->wake_at)
		return;
	waiter->wake_at = time_ms;
	delay = time_ms == 0 ? 0 : time_ms - now_ms();
	delay = Max(delay, 0);
	event_add(waiter->timer, &(struct timeval){delay / 1000, delay % 1000 * 1000});
}

bool
waiter_is_due(Waiter *waiter, int64_t time_ms)
{
	if (now_ms() >= time_ms)
		return true;
	waiter_wake_at(waiter, time_ms);
	return false;
}

void
waiter_wake(Waiter *waiter)
{
	event_active(waiter->wake, EV_TIMEOUT, 0);
}

bool
waiter_is_ready(const Waiter *waiter)
{
	return waiter->is_ready;
}

/* Signals are the main thread's; in another they would only interrupt a library. */
pthread_t
thread_start(void *(*run)(void *argument), void *argument)
{
	sigset_t all_signals;
	sigset_t previous;
	pthread_t thread;
	int error;

	sigfillset(&all_signals);
	pthread_sigmask(SIG_SETMASK, &all_signals, &previous);
	error = pthread_create(&thread, NULL, run, argument);
	pthread_sigmask(SIG_SETMASK, &previous, NULL);
	if (error != 0)
		fatal(EXIT_INTERNAL, "could not start a thread: %s", strerror(error));
	return thread;
}
