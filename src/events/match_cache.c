/*
 * match_cache.c
 *	  Remembering where in the log the events of some topics are.
 *
 * Each lane has its own cursor, so 256 lanes would scan a long stretch of other
 * topics 256 times.  Instead the first lane's scan notes the entries that match,
 * and the others go straight to theirs.  A backend remembers one stretch, for
 * one list of patterns.  The stretch is settled, so it never gains an entry.
 */
#include "postgres.h"

#include "core/arrays.h"
#include "core/invalidation.h"
#include "core/names.h"
#include "events/log.h"
#include "events/match_cache.h"
#include "events/position.h"
#include "utils/datum.h"
#include "utils/memutils.h"

#define ENTRIES_PER_SCAN 2048
#define MAX_MATCHES 65536

typedef struct Match
{
	int64 position;
	uint32 key_hash;
} Match;

static struct
{
	MemoryContext memory;
	uint64 generation;
	Oid log; /* InvalidOid if nothing is cached */
	Datum *patterns;
	int npatterns;

	/* The stretch, and its matching entries in order of position. */
	int64 first;
	int64 last;
	Match *matches;
	int nmatches;
	int capacity;
} cache;

/* After TRUNCATE the positions may be used again. */
static void
forget_matches(Oid relation)
{
	if (!OidIsValid(relation) || relation == cache.log)
		cache.log = InvalidOid;
}

static bool
cache_serves(const MatchSearch *search, int64 from)
{
	if (!OidIsValid(cache.log) || from < cache.first || from > cache.last + 1 || cache.npatterns != search->npatterns ||
		(from > cache.last && cache.nmatches >= MAX_MATCHES))
		return false;
	for (int i = 0; search->generation != cache.generation && i < cache.npatterns; i++)
	{
		if (!text_equal((text *) DatumGetPointer(cache.patterns[i]), (text *) DatumGetPointer(search->patterns[i])))
			return false;
	}
	return true;
}

static void
restart_cache(const MatchSearch *search, int64 from)
{
	MemoryContext caller;

	if (cache.memory == NULL)
	{
		watch_relations(forget_matches);
		cache.memory = AllocSetContextCreate(TopMemoryContext, "outbox matches", ALLOCSET_DEFAULT_SIZES);
	}
	cache.log = InvalidOid;
	cache.generation++;
	MemoryContextReset(cache.memory);
	caller = MemoryContextSwitchTo(cache.memory);
	cache.patterns = palloc(sizeof(Datum) * search->npatterns);
	for (cache.npatterns = 0; cache.npatterns < search->npatterns; cache.npatterns++)
		cache.patterns[cache.npatterns] = datumCopy(search->patterns[cache.npatterns], false, -1);
	MemoryContextSwitchTo(caller);

	cache.first = from;
	cache.last = from - 1;
	cache.matches = NULL;
	cache.nmatches = cache.capacity = 0;
	cache.log = RelationGetRelid(search->log->heap);
}

static void
add_match(const LogEntry *entry)
{
	MemoryContext caller = MemoryContextSwitchTo(cache.memory);

	cache.matches = array_make_room(cache.matches, cache.nmatches, &cache.capacity, sizeof(Match));
	cache.matches[cache.nmatches++] = (Match){entry->position, entry->key_hash};
	MemoryContextSwitchTo(caller);
}

/* The cache is right after each entry, in case an error ends the scan. */
static void
extend_cache(const MatchSearch *search, int64 settled, int64 *examined)
{
	IndexScanDesc entries = log_entries_begin(search->log);

	log_entries_seek(entries, cache.last + 1);
	for (int i = 0; i < ENTRIES_PER_SCAN; i++)
	{
		const LogEntry *entry = log_entries_next(entries, ForwardScanDirection);

		if (entry == NULL || entry->position > settled)
		{
			cache.last = settled;
			break;
		}
		if (topic_set_matches(search->topics, (const text *) entry->topic))
			add_match(entry);
		cache.last = entry->position;
		++*examined;
	}
	index_endscan(entries);
}

/* The index of the first match at or above a position. */
static int
first_match_from(int64 position)
{
	int low = 0;
	int high = cache.nmatches;

	while (low < high)
	{
		int middle = low + (high - low) / 2;

		if (cache.matches[middle].position < position)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

int64
match_cache_skip(MatchSearch *search, int64 from, int64 *examined)
{
	int64 settled = position_settled();

	if (from > settled)
		return from;
	if (!cache_serves(search, from))
		restart_cache(search, from);
	search->generation = cache.generation;
	if (from > cache.last)
		extend_cache(search, settled, examined);

	for (int i = first_match_from(from); i < cache.nmatches; i++)
	{
		if (cache.matches[i].key_hash % search->nlanes == search->lane)
			return cache.matches[i].position;
	}
	return cache.last + 1;
}
