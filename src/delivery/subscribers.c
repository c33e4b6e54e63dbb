/*
 * subscribers.c
 *	  Many subscriptions at once, found by topic.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "core/names.h"
#include "delivery/subscribers.h"

static uint32
hash_topic(const void *entry, Size size)
{
	return hash_bytes((const unsigned char *) TEXT_BYTES(*(const text *const *) entry));
}

static int
topics_differ(const void *a, const void *b, Size size)
{
	return !text_equal(*(const text *const *) a, *(const text *const *) b);
}

static HTAB *
create_topic_table(void)
{
	HASHCTL control = {.keysize = sizeof(text *), .entrysize = sizeof(TopicSubscribers), .hcxt = CurrentMemoryContext};

	control.hash = hash_topic;
	control.match = topics_differ;
	return hash_create("outbox topics", 64, &control, HASH_ELEM | HASH_FUNCTION | HASH_COMPARE | HASH_CONTEXT);
}

static void
index_patterns(Subscribers *subscribers)
{
	Datum *patterns;
	int count = 0;

	for (int i = 0; i < subscribers->count; i++)
		count += subscribers->all[i].lanes.subscription->ntopics;
	patterns = palloc(sizeof(Datum) * count);
	subscribers->pattern_owners = palloc(sizeof(int) * count);
	count = 0;
	for (int i = 0; i < subscribers->count; i++)
	{
		const Subscription *subscription = subscribers->all[i].lanes.subscription;

		for (int j = 0; j < subscription->ntopics; j++)
		{
			patterns[count] = subscription->topics[j];
			subscribers->pattern_owners[count++] = i;
		}
	}
	subscribers->patterns = topic_set_create(patterns, count);
}

static void
read_lanes(Subscriber *subscriber, const Subscription *subscription, Snapshot snapshot)
{
	subscriber->lanes = lane_set_empty(subscription);
	subscriber->read_through = PG_INT64_MAX;
	for (int32 number = 0; number < subscription->nlanes; number++)
	{
		Lane *lane = subscriber->lanes.lanes[number] = lane_read(subscription, number, snapshot);

		/* Nobody knows how far it had come. */
		if (lane->is_foreign)
			lane->cursor = (Cursor){0};
		subscriber->read_through = Min(subscriber->read_through, lane_read_through(lane));
		subscriber->unread_above = Max(subscriber->unread_above, Max(lane->cursor.high_water, lane->former_through));
	}
}

Subscribers *
subscribers_load(const List *subscriptions, Snapshot snapshot)
{
	Subscribers *subscribers = palloc0(sizeof(Subscribers));
	const ListCell *cell;

	subscribers->all = palloc0(sizeof(Subscriber) * list_length(subscriptions));
	subscribers->by_topic = create_topic_table();
	subscribers->memory = CurrentMemoryContext;
	foreach(cell, subscriptions)
	{
		Subscriber *subscriber = &subscribers->all[subscribers->count];

		subscriber->index = subscribers->count++;
		read_lanes(subscriber, lfirst(cell), snapshot);
	}
	index_patterns(subscribers);
	return subscribers;
}

static int
compare_progress(const ListCell *a, const ListCell *b)
{
	int64 left = ((const Subscriber *) lfirst(a))->unread_above;
	int64 right = ((const Subscriber *) lfirst(b))->unread_above;

	return (left > right) - (left < right);
}

static TopicSubscribers *
add_topic(Subscribers *subscribers, const text *topic)
{
	MemoryContext caller = MemoryContextSwitchTo(subscribers->memory);
	const text *copy = DatumGetTextPCopy(PointerGetDatum(topic));
	List *matching = NIL;
	int64 read_through = PG_INT64_MAX;
	TopicSubscribers *entry;
	ListCell *cell;

	foreach(cell, topic_set_find(subscribers->patterns, topic))
	{
		Subscriber *subscriber = &subscribers->all[subscribers->pattern_owners[lfirst_int(cell)]];

		if (matching == NIL || llast(matching) != subscriber)
			matching = lappend(matching, subscriber);
		read_through = Min(read_through, subscriber->read_through);
	}
	list_sort(matching, compare_progress);
	entry = hash_search(subscribers->by_topic, (const void *) &copy, HASH_ENTER, NULL);
	*entry = (TopicSubscribers){copy, matching, read_through};
	MemoryContextSwitchTo(caller);
	return entry;
}

TopicSubscribers *
subscribers_of(Subscribers *subscribers, const EventRow *event)
{
	const text *topic = DatumGetTextPP(event->values[EVENT_TOPIC]);
	TopicSubscribers *entry = subscribers->last_topic;

	if (entry == NULL || !text_equal(entry->topic, topic))
		entry = hash_search(subscribers->by_topic, (const void *) &topic, HASH_FIND, NULL);
	subscribers->last_topic = entry != NULL ? entry : add_topic(subscribers, topic);
	return subscribers->last_topic;
}
