/*
 * step_workers.h
 *	  The processes in which a main worker has the functions of sagas run.
 */
#ifndef OUTBOX_STEP_WORKERS_H
#define OUTBOX_STEP_WORKERS_H

/* How long a step worker stays without being needed. */
#define STEP_LINGER_MS 5000

/* A step worker whose round has lasted this long is inside a slow function. */
#define STALLED_MS 100

/* Sees that there is a step worker.  False if there is none and no process is free. */
extern bool step_workers_start(void);

extern bool step_workers_exist(void);

/*
 * Forgets those that have ended, and starts one or sends one away as needed.
 * With "must_leave" it asks them all to end after their current call.  Call it
 * every STALLED_MS while any exist.
 */
extern void step_workers_tend(bool must_leave);

/* For before_shmem_exit(). */
extern void step_workers_terminate(int code, Datum arg);

#endif
