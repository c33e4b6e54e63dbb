/*
 * branch_id.h
 *	  The ids that enlist() gives to branches.
 *
 * An id is "outbox_", the coordinator's fingerprint, "_", the global
 * transaction's id, "_", and a version 7 UUID of the time of enlisting.
 */
#ifndef OUTBOX_BRANCH_ID_H
#define OUTBOX_BRANCH_ID_H

#include "datatype/timestamp.h"
#include "utils/uuid.h"

/* Every branch id begins with this prefix, and so is LIKE the pattern. */
#define BRANCH_ID_PREFIX "outbox_"
#define BRANCH_ID_PATTERN "outbox\\_%"

/* A new id, which no copy of this database will ever make again. */
extern text *branch_id_generate(const pg_uuid_t *global_id, TimestampTz enlisted_at);

/* Reads the time of enlisting out of an id.  False for text that enlist() did not make. */
extern bool branch_id_time(const text *id, TimestampTz *enlisted_at);

#endif
