/*
 * loop.h
 *	  The relay's one place to sleep.
 *
 * What to wait for is said anew before every sleep.
 */
#ifndef RELAY_LOOP_H
#define RELAY_LOOP_H

#include <poll.h>
#include <stdint.h>

/* Milliseconds on a clock that never steps. Always above zero. */
extern int64_t now_ms(void);

/* Ends the next sleep when the descriptor has POLLIN or POLLOUT. */
extern void loop_watch(int fd, short events);

/* Ends the next sleep at this now_ms() at the latest. */
extern void loop_wake_at(int64_t time_ms);

/* Ends the current or next sleep. Safe in any thread and in a signal handler. */
extern void loop_wake(void);

/* What poll() said of a descriptor in the last sleep; 0 if it was not watched. */
extern short loop_ready(int fd);

/* A pause after this many failures in a row: growing, capped and jittered. */
extern int64_t backoff_ms(int failures);

/* For the core. */
extern void loop_init(void);
extern void loop_sleep(void);

#endif
