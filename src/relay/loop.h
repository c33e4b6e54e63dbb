/*
 * loop.h
 *	  The relay's event loop, which is libevent's.
 *
 * Whatever has to wait, such as a route or a database connection, owns a
 * Waiter. The waiter runs its owner's function when a socket is ready, a time
 * has come or somebody wakes it. Each run forgets the socket and the time, so
 * the function says anew what to wait for before it returns. That suits libpq,
 * which may close its socket and open another in any call.
 */
#ifndef RELAY_LOOP_H
#define RELAY_LOOP_H

#include <poll.h>
#include <pthread.h>

typedef struct Waiter Waiter;

/* Microseconds and milliseconds on a clock that never steps. Always above zero. */
extern int64_t now_us(void);
extern int64_t now_ms(void);

/* The one event base, for code that needs more of libevent than a waiter gives. */
extern struct event_base *loop_base(void);

/* The function may destroy its own waiter. */
extern Waiter *waiter_create(void (*run)(void *owner), void *owner);
extern void waiter_destroy(Waiter *waiter);

/* Runs the owner when the descriptor has POLLIN or POLLOUT. A waiter watches one descriptor at most. */
extern void waiter_watch(Waiter *waiter, int fd, short events);

/* Call this before closing a descriptor that may be watched. */
extern void waiter_unwatch(Waiter *waiter);

/* Runs the owner at this now_ms() at the latest; 0 is in the loop's next round. */
extern void waiter_wake_at(Waiter *waiter, int64_t time_ms);

/* Whether the time has come. If not, the owner is run when it does. */
extern bool waiter_is_due(Waiter *waiter, int64_t time_ms);

/* Runs the owner soon. This alone may be called from another thread. */
extern void waiter_wake(Waiter *waiter);

/* Whether the watched descriptor caused the current run. */
extern bool waiter_is_ready(const Waiter *waiter);

/* Starts a thread that takes no signals, for what would make the loop wait. The caller joins or detaches it. */
extern pthread_t thread_start(void *(*run)(void *argument), void *argument);

#endif
