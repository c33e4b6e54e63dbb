/*
 * match_cache.h
 *	  Remembering where in the log the events of some topics are.
 */
#ifndef OUTBOX_MATCH_CACHE_H
#define OUTBOX_MATCH_CACHE_H

#include "core/store.h"
#include "events/topic_set.h"

/* One read's use of the cache.  Set all but the last field. */
typedef struct MatchSearch
{
	Store *log;
	const Datum *patterns;
	int npatterns;
	TopicSet *topics; /* of those patterns */
	uint32 lane;
	uint32 nlanes;
	uint64 generation; /* of the cache, when it was last seen to be for these patterns */
} MatchSearch;

/*
 * Returns a position at or above "from", such that no event in between has, or
 * will ever have, a matching topic and that lane.  It may scan a few thousand
 * index entries to find out, and adds their number to "examined".
 */
extern int64 match_cache_skip(MatchSearch *search, int64 from, int64 *examined);

#endif
