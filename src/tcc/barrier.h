/*
 * barrier.h
 *	  What a TCC participant remembers of each branch.
 */
#ifndef OUTBOX_TCC_BARRIER_H
#define OUTBOX_TCC_BARRIER_H

/* Call it when the library loads. */
extern void tcc_barrier_define_settings(void);

/* The maintenance task that deletes finished branches once their retention has ended. */
extern bool tcc_barrier_purge(void);

#endif
