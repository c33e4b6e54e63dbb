/*
 * retention.c
 *	  How long each scope remembers.
 *
 * A backend keeps all retentions, until a trigger on their table makes it forget.
 */
#include "postgres.h"

#include "catalog/pg_collation.h"
#include "core/args.h"
#include "core/invalidation.h"
#include "core/names.h"
#include "core/retention.h"
#include "core/store.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"
#include "utils/varlena.h"

#define DEFAULT_RETENTION (7 * USECS_PER_DAY)
#define DEFAULT_SCOPE "*"

enum
{
	RETENTION_SCOPE,
	RETENTION_KEEP
};

static TableDef retention_table = {"retention", "text interval", {"retention_pkey"}};

typedef struct Retention
{
	const text *scope;
	int64 keep;
} Retention;

static struct
{
	bool valid;
	uint64 invalidations;
	int64 fallback;
	int64 shortest;
	Retention *scopes; /* in byte order */
	int count;
	MemoryContext memory;
} cached;

static void
relation_changed(Oid relid)
{
	if (!OidIsValid(relid) || relid == retention_table.oid)
	{
		cached.valid = false;
		cached.invalidations++;
	}
}

static void
read_retentions(StoreScan *scan)
{
	int room = 8;

	cached.scopes = MemoryContextAlloc(cached.memory, sizeof(Retention) * room);
	cached.count = 0;
	cached.fallback = DEFAULT_RETENTION;
	cached.shortest = LONGEST_DURATION;
	while (store_scan_next(scan, ForwardScanDirection))
	{
		int64 keep = interval_microseconds(DatumGetIntervalP(scan->values[RETENTION_KEEP]));
		MemoryContext caller = MemoryContextSwitchTo(cached.memory);
		text *scope = DatumGetTextPCopy(scan->values[RETENTION_SCOPE]);

		MemoryContextSwitchTo(caller);
		if (cached.count == room)
		{
			room *= 2;
			cached.scopes = repalloc(cached.scopes, sizeof(Retention) * room);
		}
		cached.scopes[cached.count++] = (Retention){scope, keep};
		cached.shortest = Min(cached.shortest, keep);
		if (text_equal(scope, cstring_to_text(DEFAULT_SCOPE)))
			cached.fallback = keep;
	}
	cached.shortest = Min(cached.shortest, cached.fallback);
}

static void
load_retentions(void)
{
	uint64 invalidations = cached.invalidations;
	Store retentions;
	StoreScan scan;

	if (cached.memory == NULL)
	{
		cached.memory = AllocSetContextCreate(TopMemoryContext, "outbox retentions", ALLOCSET_SMALL_SIZES);
		watch_relations(relation_changed);
	}
	MemoryContextReset(cached.memory);
	store_open(&retentions, &retention_table, AccessShareLock);
	store_scan_begin(&scan, &retentions, 0, NULL, NULL, 0);
	read_retentions(&scan);
	store_scan_end(&scan);
	store_close(&retentions);
	cached.valid = cached.invalidations == invalidations;
}

static int
compare_scopes(const void *a, const void *b)
{
	return varstr_cmp(TEXT_BYTES(((const Retention *) a)->scope), TEXT_BYTES(((const Retention *) b)->scope),
					  C_COLLATION_OID);
}

int64
retention_set_for(const text *scope)
{
	Retention wanted = {.scope = scope};
	const Retention *found;

	if (!cached.valid)
		load_retentions();
	found = bsearch(&wanted, cached.scopes, cached.count, sizeof(Retention), compare_scopes);
	return found != NULL ? found->keep : 0;
}

int64
retention_default(void)
{
	if (!cached.valid)
		load_retentions();
	return cached.fallback;
}

int64
retention_of(const text *scope)
{
	int64 own = retention_set_for(scope);

	return own > 0 ? own : retention_default();
}

int64
retention_shortest(void)
{
	if (!cached.valid)
		load_retentions();
	return cached.shortest;
}
