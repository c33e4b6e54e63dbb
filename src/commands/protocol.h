/*
 * protocol.h
 *	  What the coordinator asks of a commit protocol.
 *
 * The coordinator keeps the record and writes the decision in the same way for
 * 2PC and TCC.  All that differs is behind these callbacks, which each protocol
 * registers when the library loads, as a foreign data wrapper would.
 */
#ifndef OUTBOX_PROTOCOL_H
#define OUTBOX_PROTOCOL_H

#include "datatype/timestamp.h"
#include "utils/uuid.h"

typedef enum Decision
{
	DECISION_COMMIT,
	DECISION_ABORT,
	DECISION_NONE
} Decision;

/* A row of outbox.global_transaction. */
typedef struct GlobalRecord
{
	const pg_uuid_t *id;
	const struct Protocol *protocol;
	Decision decision;
	TimestampTz deadline;
	bool inherited; /* it is not this database's to act on */
} GlobalRecord;

/* A branch that enlist() is about to record. */
typedef struct NewBranch
{
	const text *id;
	const text *participant; /* or NULL */
	const char *role;
	Datum params;			/* or zero */
	const text *command_id; /* set by a protocol that sends commands */
} NewBranch;

typedef struct Protocol
{
	/* As begin_global() takes it, and as the tables store it. */
	const char *name;

	/* Optional.  Called in each transaction that begins, enlists in or decides a global transaction. */
	void (*record_written)(void);

	/* Raises an error for a branch that could never be finished. */
	void (*check_branch)(const GlobalRecord *global, NewBranch *branch);

	/*
	 * Called under the transaction's lock when decide() is about to write a
	 * decision.  For a commit it raises OB006 unless every branch is ready.  It
	 * may take long, so decide() looks at the deadline again afterwards.  Its
	 * result goes to decided().
	 */
	void *(*check_decision)(const GlobalRecord *global, Decision wanted);

	/* Called once decide() has written the decision.  It must make every branch due. */
	void (*decided)(const GlobalRecord *global, void *checked);

	/* These do the work of resolve(), for one transaction or for all.  They commit as they go. */
	void (*resolve_one)(const pg_uuid_t *id);
	void (*resolve_all)(void);
} Protocol;

#endif
