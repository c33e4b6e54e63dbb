/*
 * branch_id.c
 *	  The ids that enlist() gives to branches.
 */
#include "postgres.h"

#include "commands/branch_id.h"
#include "commands/identity.h"
#include "core/ids.h"
#include "core/names.h"
#include "utils/builtins.h"

#define UUID_V7_SHAPE "xxxxxxxx-xxxx-7xxx-xxxx-xxxxxxxxxxxx"

text *
branch_id_generate(const pg_uuid_t *global_id, TimestampTz enlisted_at)
{
	pg_uuid_t own;

	uuid_generate(&own, enlisted_at);
	return cstring_to_text(psprintf(BRANCH_ID_PREFIX "%s_%s_%s", coordinator_fingerprint(),
									uuid_to_cstring(global_id), uuid_to_cstring(&own)));
}

static bool
starts_with_uuid(const char *part)
{
	for (const char *shape = UUID_V7_SHAPE; *shape != '\0'; shape++, part++)
	{
		if (*shape == 'x' ? !isxdigit((unsigned char) *part) : *part != *shape)
			return false;
	}
	return true;
}

/* The inverse of uuid_generate(): 48 bits of milliseconds, and after the version 12 bits of their fraction. */
static TimestampTz
time_of_uuid(const char *uuid)
{
	int64 milliseconds = strtoll(uuid, NULL, 16) << 16 | strtoll(uuid + 9, NULL, 16);
	int64 microseconds = (strtoll(uuid + 15, NULL, 16) * 1000 + 4095) / 4096;

	return milliseconds * 1000 + microseconds - (POSTGRES_EPOCH_JDATE - UNIX_EPOCH_JDATE) * USECS_PER_DAY;
}

/* The last UUID counts.  An id that 0.1.0 made has only the global transaction's, which is a little older. */
bool
branch_id_time(const text *id, TimestampTz *enlisted_at)
{
	const char *uuid = NULL;

	if (!text_has_prefix(id, BRANCH_ID_PREFIX))
		return false;
	for (const char *at = strchr(text_to_cstring(id), '_'); at != NULL; at = strchr(at + 1, '_'))
	{
		if (starts_with_uuid(at + 1))
			uuid = at + 1;
	}
	if (uuid != NULL)
		*enlisted_at = time_of_uuid(uuid);
	return uuid != NULL;
}
