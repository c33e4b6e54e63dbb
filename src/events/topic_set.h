/*
 * topic_set.h
 *	  Testing many topics against many patterns.
 */
#ifndef OUTBOX_TOPIC_SET_H
#define OUTBOX_TOPIC_SET_H

#include "nodes/pg_list.h"

typedef struct TopicSet TopicSet;

/*
 * The topics that match any of these patterns, which are detoasted texts and
 * must outlive the set.  It lives in the current memory context.  Creating it
 * takes time in proportion to the number of patterns.
 */
extern TopicSet *topic_set_create(const Datum *patterns, int npatterns);

/* Whether name_matches() holds for any pattern.  The usual cost does not depend on how many there are. */
extern bool topic_set_matches(TopicSet *set, const text *topic);

/* The indexes of all patterns that match, in rising order. */
extern List *topic_set_find(const TopicSet *set, const text *topic);

#endif
