/*
 * ids.c
 *	  Random bytes and UUIDs.
 */
#include "postgres.h"

#include <math.h>

#include "core/ids.h"
#include "port/pg_bswap.h"
#include "utils/fmgrprotos.h"

#define UNIX_TO_POSTGRES_EPOCH_US ((POSTGRES_EPOCH_JDATE - UNIX_EPOCH_JDATE) * USECS_PER_DAY)

/* One call to the generator costs as much as a publish, so it fills a pool.  Only backends do. */
static unsigned char pool[4096];
static size_t pool_left = 0;

void
random_bytes(void *destination, size_t length)
{
	if (pool_left < length)
	{
		if (!pg_strong_random(pool, sizeof(pool)))
			ereport(ERROR, (errcode(ERRCODE_INTERNAL_ERROR), errmsg("could not generate random values")));
		pool_left = sizeof(pool);
	}
	pool_left -= length;
	memcpy(destination, pool + pool_left, length);
}

double
random_fraction(void)
{
	uint32 bits;

	random_bytes(&bits, sizeof(bits));
	return ldexp(bits, -32);
}

void
uuid_generate(pg_uuid_t *id, TimestampTz time)
{
	uint64 microseconds = time + UNIX_TO_POSTGRES_EPOCH_US;

	/* 48 bits of milliseconds, the version, and 12 bits of the millisecond's fraction (RFC 9562). */
	uint64 head = pg_hton64((microseconds / 1000) << 16 | 0x7000 | (microseconds % 1000) * 4096 / 1000);

	memcpy(id->data, &head, sizeof(head));
	random_bytes(id->data + sizeof(head), UUID_LEN - sizeof(head));
	id->data[8] = (id->data[8] & 0x3f) | 0x80;
}

char *
uuid_to_cstring(const pg_uuid_t *id)
{
	return DatumGetCString(DirectFunctionCall1(uuid_out, PointerGetDatum(id)));
}
