/*
 * barrier.h
 *	  A participant's record of the steps that it was sent.
 */
#ifndef OUTBOX_SAGA_BARRIER_H
#define OUTBOX_SAGA_BARRIER_H

/* The maintenance task that deletes records once their retention has ended. */
extern bool saga_barrier_purge(void);

#endif
