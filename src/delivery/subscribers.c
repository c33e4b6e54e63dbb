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
index_patterns(Subscribers *subscribers, Subscriber *subscriber)
{
	const Subscription *subscription = subscriber->lanes.subscription;

	for (int i = 0; i < subscription->ntopics; i++)
	{
		const text *pattern = DatumGetTextPP(subscription->topics[i]);

		if (memchr(VARDATA_ANY(pattern), '*', VARSIZE_ANY_EXHDR(pattern)) != NULL)
		{
			subscribers->with_wildcards = lappend(subscribers->with_wildcards, subscriber);
			return;
		}
	}
	for (int i = 0; i < subscription->ntopics; i++)
	{
		const text *pattern = DatumGetTextPP(subscription->topics[i]);
		bool known;
		TopicSubscribers *entry = hash_search(subscribers->by_exact_pattern, (const void *) &pattern, HASH_ENTER, &known);

		entry->subscribers = lappend(known ? entry->subscribers : NIL, subscriber);
	}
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
	subscribers->by_exact_pattern = create_topic_table();
	subscribers->memory = CurrentMemoryContext;
	foreach(cell, subscriptions)
	{
		Subscriber *subscriber = &subscribers->all[subscribers->count];

		subscriber->index = subscribers->count++;
		read_lanes(subscriber, lfirst(cell), snapshot);
		index_patterns(subscribers, subscriber);
	}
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
	const TopicSubscribers *exact = hash_search(subscribers->by_exact_pattern, (const void *) &copy, HASH_FIND, NULL);
	List *matching = exact == NULL ? NIL : list_copy(exact->subscribers);
	TopicSubscribers *entry;
	ListCell *cell;

	foreach(cell, subscribers->with_wildcards)
	{
		Subscriber *subscriber = lfirst(cell);
		LogFilter filter = subscription_filter(subscriber->lanes.subscription, EVERY_LANE);

		if (filter_wants_topic(&filter, topic))
			matching = lappend(matching, subscriber);
	}
	list_sort(matching, compare_progress);
	entry = hash_search(subscribers->by_topic, (const void *) &copy, HASH_ENTER, NULL);
	*entry = (TopicSubscribers){copy, matching};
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
