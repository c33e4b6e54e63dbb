/*
 * ids.h
 *	  Random bytes and UUIDs.
 */
#ifndef OUTBOX_IDS_H
#define OUTBOX_IDS_H

#include "datatype/timestamp.h"
#include "utils/uuid.h"

/* Fit for secrets.  At most 64 bytes a call. */
extern void random_bytes(void *destination, size_t length);

/* Uniform in [0, 1). */
extern double random_fraction(void);

/* A version 7 UUID for that time. */
extern void uuid_generate(pg_uuid_t *id, TimestampTz time);

static inline bool
uuid_equal(const pg_uuid_t *a, const pg_uuid_t *b)
{
	return memcmp(a->data, b->data, UUID_LEN) == 0;
}

extern char *uuid_to_cstring(const pg_uuid_t *id);

#endif
