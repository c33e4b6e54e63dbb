/*
 * topic_set.c
 *	  Testing many topics against many patterns.
 *
 * A topic can match a pattern only if it begins with the text before the
 * pattern's first star, and ends with the text after its last.  The longer of
 * those two is the pattern's anchor, and the patterns are hashed by anchor.  A
 * test hashes the topic's own beginning or end once for each length of anchor
 * that occurs, and tries only the patterns that it finds.
 *
 * That does not help when many patterns share an anchor, as "*.a.*" and "*.b.*"
 * do.  So an answer that took many steps is also cached under its topic.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "core/names.h"
#include "events/topic_set.h"
#include "port/pg_bitutils.h"

/* Up to this many patterns, trying each is faster than hashing. */
#define FEW_PATTERNS 3

#define MAX_CACHED_ANSWERS 100000
#define CACHE_AFTER_STEPS 4

/* Which part of a name is compared. */
typedef struct Anchor
{
	bool at_end;
	int length;
} Anchor;

typedef struct HashedPattern
{
	const text *pattern;
	uint32 hash;
	int index;
	struct HashedPattern *next; /* in its bucket */
} HashedPattern;

typedef struct CachedAnswer
{
	const text *topic;
	uint32 hash;
	bool matches;
	char status;
} CachedAnswer;

#define SH_PREFIX answers
#define SH_ELEMENT_TYPE CachedAnswer
#define SH_KEY_TYPE const text *
#define SH_KEY topic
#define SH_HASH_KEY(table, key) hash_bytes((const unsigned char *) TEXT_BYTES(key))
#define SH_EQUAL(table, a, b) text_equal(a, b)
#define SH_STORE_HASH
#define SH_GET_HASH(table, entry) ((entry)->hash)
#define SH_SCOPE static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

struct TopicSet
{
	const Datum *patterns;
	int npatterns;

	Anchor *anchors; /* without repeats */
	int nanchors;
	HashedPattern **buckets;
	uint32 nbuckets;

	MemoryContext memory;
	answers_hash *cache; /* NULL until it is needed */
};

static Anchor
anchor_of(const text *pattern)
{
	const char *bytes = VARDATA_ANY(pattern);
	int length = (int) VARSIZE_ANY_EXHDR(pattern);
	int before = 0;
	int after = 0;

	while (before < length && bytes[before] != '*')
		before++;
	while (after < length && bytes[length - 1 - after] != '*')
		after++;
	return (Anchor){.at_end = after > before, .length = Max(before, after)};
}

/* The name must be at least as long as the anchor. */
static inline uint32
hash_part(const text *name, Anchor anchor)
{
	const char *start = VARDATA_ANY(name) + (anchor.at_end ? VARSIZE_ANY_EXHDR(name) - anchor.length : 0);

	return hash_bytes((const unsigned char *) start, anchor.length);
}

static void
add_anchor(TopicSet *set, Anchor anchor)
{
	for (int i = 0; i < set->nanchors; i++)
	{
		if (set->anchors[i].at_end == anchor.at_end && set->anchors[i].length == anchor.length)
			return;
	}
	set->anchors[set->nanchors++] = anchor;
}

TopicSet *
topic_set_create(const Datum *patterns, int npatterns)
{
	TopicSet *set = palloc(sizeof(TopicSet));
	HashedPattern *hashed;

	*set = (TopicSet){.patterns = patterns, .npatterns = npatterns, .memory = CurrentMemoryContext};
	if (npatterns <= FEW_PATTERNS)
		return set;

	set->anchors = palloc(sizeof(Anchor) * npatterns);
	set->nbuckets = pg_nextpower2_32(2 * npatterns);
	set->buckets = palloc0(sizeof(HashedPattern *) * set->nbuckets);
	hashed = palloc(sizeof(HashedPattern) * npatterns);
	for (int i = 0; i < npatterns; i++)
	{
		const text *pattern = (const text *) DatumGetPointer(patterns[i]);
		Anchor anchor = anchor_of(pattern);
		uint32 hash = hash_part(pattern, anchor);
		HashedPattern **bucket = &set->buckets[hash & (set->nbuckets - 1)];

		hashed[i] = (HashedPattern){pattern, hash, i, *bucket};
		*bucket = &hashed[i];
		add_anchor(set, anchor);
	}
	return set;
}

/*
 * Adds to "steps" one for each hash that it computes and each pattern that it tries.  It stops at the first match,
 * unless there is a list "found" to add all their indexes to.
 */
static bool
search_by_anchor(const TopicSet *set, const text *topic, int *steps, List **found)
{
	for (int i = 0; i < set->nanchors; i++)
	{
		uint32 hash;

		if (set->anchors[i].length > (int) VARSIZE_ANY_EXHDR(topic))
			continue;
		hash = hash_part(topic, set->anchors[i]);
		++*steps;
		for (const HashedPattern *entry = set->buckets[hash & (set->nbuckets - 1)]; entry != NULL; entry = entry->next)
		{
			if (entry->hash != hash)
				continue;
			++*steps;
			if (!name_matches(entry->pattern, topic))
				continue;
			if (found == NULL)
				return true;
			*found = lappend_int(*found, entry->index);
		}
	}
	return false;
}

static void
cache_answer(TopicSet *set, const text *topic, bool matches)
{
	text *copy;
	bool found;

	if (set->cache == NULL)
		set->cache = answers_create(set->memory, 64, NULL);
	if (set->cache->members >= MAX_CACHED_ANSWERS)
		return;
	copy = memcpy(MemoryContextAlloc(set->memory, VARSIZE_ANY(topic)), topic, VARSIZE_ANY(topic));
	answers_insert(set->cache, copy, &found)->matches = matches;
}

bool
topic_set_matches(TopicSet *set, const text *topic)
{
	const CachedAnswer *cached = set->cache != NULL ? answers_lookup(set->cache, topic) : NULL;
	int steps = 0;
	bool matches = false;

	if (set->npatterns <= FEW_PATTERNS)
	{
		for (int i = 0; i < set->npatterns && !matches; i++)
			matches = name_matches((const text *) DatumGetPointer(set->patterns[i]), topic);
		return matches;
	}
	if (cached != NULL)
		return cached->matches;
	matches = search_by_anchor(set, topic, &steps, NULL);
	if (steps > CACHE_AFTER_STEPS)
		cache_answer(set, topic, matches);
	return matches;
}

List *
topic_set_find(const TopicSet *set, const text *topic)
{
	List *found = NIL;
	int steps = 0;

	if (set->npatterns <= FEW_PATTERNS)
	{
		for (int i = 0; i < set->npatterns; i++)
		{
			if (name_matches((const text *) DatumGetPointer(set->patterns[i]), topic))
				found = lappend_int(found, i);
		}
		return found;
	}

	/* A topic that begins as it ends finds a pattern under both anchors. */
	(void) search_by_anchor(set, topic, &steps, &found);
	list_sort(found, list_int_cmp);
	for (int i = list_length(found) - 1; i > 0; i--)
	{
		if (list_nth_int(found, i) == list_nth_int(found, i - 1))
			found = list_delete_nth_cell(found, i);
	}
	return found;
}
