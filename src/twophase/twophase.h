/*
 * twophase.h
 *	  Two-phase commit, as a protocol of the coordinator.
 */
#ifndef OUTBOX_TWOPHASE_H
#define OUTBOX_TWOPHASE_H

#include "commands/protocol.h"

extern const Protocol twophase_protocol;

/* Defines the settings of two-phase commit and registers the protocol.  Call it when the library loads. */
extern void twophase_init(void);

#endif
