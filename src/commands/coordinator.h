/*
 * coordinator.h
 *	  The record of a global transaction.
 *
 * Whoever enlists, votes or decides locks the transaction's row first, and then
 * reads with a fresh snapshot.  Applying a decision needs no such lock.
 */
#ifndef OUTBOX_COORDINATOR_H
#define OUTBOX_COORDINATOR_H

#include "commands/protocol.h"

/* For arg_choice(). */
extern const char *const decision_names[];

/* Makes a protocol known.  Call it when the library loads. */
extern void protocol_register(const Protocol *protocol);

/* The protocols in the order of registration, ending with NULL. */
extern const Protocol *const *protocols_registered(void);

/* Reads a transaction's latest row; the second also locks it.  Both raise 42704 if there is none. */
extern GlobalRecord global_read(const pg_uuid_t *id);
extern GlobalRecord global_lock(const pg_uuid_t *id);

/* Raises OB006 for an inherited transaction. */
extern void global_require_own(const GlobalRecord *global);

/* Has the current transaction flushed when it commits, and tells the protocol that it writes the record. */
extern void global_must_commit(const GlobalRecord *global);

#endif
