/*
 * command.h
 *	  The command that a step's function or participant is given.
 */
#ifndef OUTBOX_SAGA_COMMAND_H
#define OUTBOX_SAGA_COMMAND_H

#include "saga/state.h"

/* The command of an active step.  It is the same for each attempt. */
extern Jsonb *saga_command(const Saga *saga, const Step *step);

#endif
