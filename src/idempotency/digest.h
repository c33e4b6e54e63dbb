/*
 * digest.h
 *	  The SHA-256 of a JSON value, equal exactly when the values are.
 *
 * Digests are stored, so the format never changes.  It is given in
 * docs/reference/idempotency.md.
 */
#ifndef OUTBOX_DIGEST_H
#define OUTBOX_DIGEST_H

#include "common/sha2.h"
#include "core/compat.h"
#include "utils/jsonb.h"

/* Laid out as a bytea, so DigestGetDatum() can be stored in a bytea column. */
typedef struct Digest
{
	int32 vl_len_;
	uint8 bytes[PG_SHA256_DIGEST_LENGTH];
} Digest;

#define DigestGetDatum(digest) PointerGetDatum(digest)

/* The jsonb may be toasted. */
extern void digest_jsonb(Digest *digest, Datum jsonb);

/* The same for an array that is not yet a jsonb. */
extern void digest_json_array(Digest *digest, JsonbValue *array);

/* Compares with a bytea from a table. */
extern bool digest_matches(const Digest *digest, Datum stored);

/*
 * The digest of a value that is given piece by piece: begin, add one value,
 * finish.  An array is digest_add_array() and then that many values.  There is
 * one such digest at a time, so no user's code may run in between.
 */
extern void digest_begin(void);
extern void digest_add_null(void);
extern void digest_add_integer(int64 value);
extern void digest_add_string(const char *bytes, int length); /* in the database's encoding */
extern void digest_add_bytes(const char *bytes, int length);
extern void digest_add_array(int count);
extern void digest_add_jsonb(Datum jsonb);
extern void digest_finish(Digest *digest);

#endif
