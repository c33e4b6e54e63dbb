/*
 * coordinator.h
 *	  The record of a global transaction, and its one decision.
 *
 * Whoever enlists, votes or decides locks the transaction's row first, and then
 * reads with a fresh snapshot.  Applying a decision needs no such lock.
 */
#ifndef OUTBOX_COORDINATOR_H
#define OUTBOX_COORDINATOR_H

#include "datatype/timestamp.h"
#include "utils/uuid.h"

typedef enum Protocol
{
	PROTOCOL_2PC,
	PROTOCOL_TCC
} Protocol;

typedef enum Decision
{
	DECISION_COMMIT,
	DECISION_ABORT,
	DECISION_NONE
} Decision;

/* For arg_choice(). */
extern const char *const protocol_names[];
extern const char *const decision_names[];

typedef struct GlobalRecord
{
	const pg_uuid_t *id;
	Protocol protocol;
	Decision decision;
	TimestampTz deadline;
	bool inherited; /* it is not this database's to act on */
} GlobalRecord;

/* Both raise 42704. */
extern GlobalRecord global_read(const pg_uuid_t *id);
extern GlobalRecord global_lock(const pg_uuid_t *id);

/* Raises OB006 for an inherited transaction. */
extern void global_require_own(const GlobalRecord *global);

/* The current transaction is flushed when it commits, and for 2PC it cannot be prepared. */
extern void global_must_commit(const GlobalRecord *global);

/*
 * Aborts that transaction, or with NULL a batch, if past the timeout and not locked.  Says whether it did.
 * A batch is of one protocol: a TCC abort publishes, and so may wait for a lock that only a 2PC abort can free.
 */
extern bool global_abort_expired(Protocol protocol, const pg_uuid_t *id);

#endif
