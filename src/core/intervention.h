/*
 * intervention.h
 *	  The record of operator commands.
 */
#ifndef OUTBOX_INTERVENTION_H
#define OUTBOX_INTERVENTION_H

/* Records, in this transaction, that the current user called "action".  The last two may be NULL. */
extern void intervention_record(const char *action, const char *target, const text *reason, const char *detail);

#endif
