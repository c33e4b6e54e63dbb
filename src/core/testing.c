/*
 * testing.c
 *	  Injection points.  They exist only in a build with OUTBOX_TESTING.
 */
#include "postgres.h"

#include "core/testing.h"

#ifdef OUTBOX_TESTING

#include "common/hashfn.h"
#include "utils/fmgrprotos.h"
#include "utils/guc.h"

#define STALL_ONE_IN 8
#define LONGEST_STALL_US 3000

static char *blocked_points;
static char *stalled_points;
static char *disabled_protections;

void
testing_define_settings(void)
{
	DefineCustomStringVariable("outbox.test_block", "Injection points that wait for an advisory lock.",
							   NULL, &blocked_points, "", PGC_USERSET, 0, NULL, NULL, NULL);
	DefineCustomStringVariable("outbox.test_stall", "Injection points that now and then pause.",
							   NULL, &stalled_points, "", PGC_USERSET, 0, NULL, NULL, NULL);
	DefineCustomStringVariable("outbox.test_disable", "Protections that are taken out.",
							   NULL, &disabled_protections, "", PGC_USERSET, 0, NULL, NULL, NULL);
}

static bool
is_listed(const char *list, const char *name)
{
	while (*list != '\0')
	{
		size_t length = strcspn(list, ", ");

		if (length == strlen(name) && strncmp(list, name, length) == 0)
			return true;
		list += length + strspn(list + length, ", ");
	}
	return false;
}

void
testing_point(const char *name)
{
	static uint32 passes = 0;

	if (is_listed(blocked_points, name))
	{
		Datum key = Int64GetDatum((int32) hash_bytes((const unsigned char *) name, (int) strlen(name)));

		DirectFunctionCall1(pg_advisory_lock_shared_int8, key);
		DirectFunctionCall1(pg_advisory_unlock_shared_int8, key);
	}
	if (is_listed(stalled_points, name))
	{
		uint32 draw = hash_bytes_uint32(++passes);

		if (draw % STALL_ONE_IN == 0)
			pg_usleep((draw / STALL_ONE_IN) % LONGEST_STALL_US);
	}
}

bool
testing_disabled(const char *name)
{
	return is_listed(disabled_protections, name);
}

#endif
