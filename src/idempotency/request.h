/*
 * request.h
 *	  The life of an idempotency key: claimed, perhaps leased, and completed.
 *
 * The caller has checked the arguments, the capability and require_writable().
 */
#ifndef OUTBOX_REQUEST_H
#define OUTBOX_REQUEST_H

#include "idempotency/key.h"

typedef struct Request
{
	const text *scope;
	const text *key;
	Digest digest;
	TimestampTz issued_at; /* or UNDATED */
	bool wait;
	int64 lease;  /* microseconds, or 0 to complete in this transaction */
	Datum params; /* needed only with a lease */
} Request;

/* True if the caller is to do the work; else the key has the first result.  Raises OB001 to OB003. */
extern bool request_claim(const Request *request, Key *key);

/* Claims and completes in one, with no result. */
extern bool request_receive(const Request *request, Key *key);

/* These raise OB005 or OB006.  An attempt of 0 is none.  Completing returns the result that stands. */
extern Datum request_complete(const text *scope, const text *name, Datum result, int32 attempt);
extern TimestampTz request_extend(const text *scope, const text *name, int32 attempt, int64 lease);
extern void request_abandon(const text *scope, const text *name, int32 attempt);

/* Removes the key, and says whether there was one. */
extern bool request_forget(const text *scope, const text *name);

/* Drops the key's result and params, and says whether there is such a key. */
extern bool request_erase(const text *scope, const text *name);

/* Whether this transaction has claimed the key without a lease and is yet to complete it, and since when. */
extern bool request_is_open_here(const text *scope, const text *name, TimestampTz *created_at);

#endif
