/*
 * decision.h
 *	  Writing a global transaction's one decision.
 */
#ifndef OUTBOX_DECISION_H
#define OUTBOX_DECISION_H

#include "datatype/timestamp.h"
#include "utils/uuid.h"

/* Aborts the transaction if it is this coordinator's, undecided, past its timeout and not locked.  Says if it did. */
extern bool global_abort_if_expired(const pg_uuid_t *id);

/* Does the same for a batch of transactions, each of which fails alone.  Says whether it found any. */
extern bool global_abort_expired(void);

/* The earliest deadline of this coordinator's undecided transactions, or DT_NOEND. */
extern TimestampTz global_next_deadline(void);

#endif
