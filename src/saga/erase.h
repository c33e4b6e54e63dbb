/*
 * erase.h
 *	  Removing finished sagas, or the data that they hold.
 */
#ifndef OUTBOX_SAGA_ERASE_H
#define OUTBOX_SAGA_ERASE_H

#include "saga/state.h"

/* Drops every copy of an open, finished saga's input, results and errors.  Its key stays in use. */
extern void saga_erase(const Saga *saga);

/* A maintenance task: deletes a batch of sagas whose retention is over, and says whether more may be due. */
extern bool sagas_purge(void);

#endif
