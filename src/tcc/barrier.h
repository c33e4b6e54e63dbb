/*
 * barrier.h
 *	  What a TCC participant remembers of each branch.
 */
#ifndef OUTBOX_BARRIER_H
#define OUTBOX_BARRIER_H

extern void barrier_define_settings(void);

/* The maintenance step that deletes finished branches once their retention has ended. */
extern bool barrier_purge(void);

#endif
