/*
 * broker_batch.c
 *	  The events that go to a broker together, and what became of each.
 */
#include "postgres_fe.h"

#include "relay/broker_batch.h"

#include "common/hashfn.h"

#define KEY_SLOTS 4096

/* What a batch has of the keys with one hash. Keys that share a slot only make each other wait. */
typedef struct KeySlot
{
	const Event *first;
	bool is_closed; /* an event was left for a later batch, so those behind it must be too */
} KeySlot;

/* Returns whether the entry can join the batch without risk to the order of its key. */
static bool
admit_in_order(KeySlot *slots, BatchEntry *entry, CanFollow *can_follow, const void *sink)
{
	const Event *event = entry->event;
	KeySlot *slot = &slots[hash_bytes((const unsigned char *) event->key, (int) strlen(event->key)) % KEY_SLOTS];

	if (slot->first == NULL)
	{
		slot->first = event;
		return true;
	}
	entry->follows_another = true;
	if (strcmp(slot->first->key, event->key) != 0 || !can_follow(sink, slot->first, event))
		slot->is_closed = true;
	return !slot->is_closed;
}

void
batch_fill(Batch *batch, EventQueue *waiting, CanFollow *can_follow, const void *sink)
{
	KeySlot *slots = can_follow && waiting->head ? pg_malloc0(KEY_SLOTS * sizeof(KeySlot)) : NULL;
	EventQueue later = {0};
	size_t bytes = 0;

	while (waiting->head != NULL && batch->count < MAX_BATCH_EVENTS)
	{
		size_t event_bytes = waiting->head->body_length + waiting->head->header_pairs_length;
		BatchEntry entry = {0};

		if (bytes + event_bytes > MAX_BATCH_BYTES && batch->count > 0)
			break;
		entry.event = queue_pop(waiting);
		if (slots != NULL && sink_skip_if_held(entry.event))
			continue;
		if (slots != NULL && entry.event->key != NULL && !admit_in_order(slots, &entry, can_follow, sink))
			queue_push(&later, entry.event);
		else
		{
			batch->entries[batch->count++] = entry;
			bytes += event_bytes;
		}
	}
	queue_prepend(waiting, later);
	free(slots);
}

int
batch_report(Batch *batch, EventQueue *waiting, const char *broker)
{
	EventQueue unanswered = {0};

	for (const BatchEntry *entry = batch->entries; entry < batch->entries + batch->count; entry++)
	{
		if (entry->outcome == OUTCOME_OPEN)
			queue_push(&unanswered, entry->event);
		else
			broker_report(entry->event, entry->outcome, broker, entry->reason);
	}
	queue_prepend(waiting, unanswered);
	batch_clear(batch);
	return unanswered.length;
}

void
batch_clear(Batch *batch)
{
	for (int i = 0; i < batch->count; i++)
		free(batch->entries[i].reason);
	batch->count = 0;
}

void
entry_confirm(BatchEntry *entry)
{
	if (entry->outcome == OUTCOME_OPEN)
		entry->outcome = OUTCOME_CONFIRMED;
}

void
entry_fail(BatchEntry *entry, Outcome outcome, const char *format, ...)
{
	StringInfoData reason;
	va_list arguments;

	if (entry->outcome != OUTCOME_OPEN)
		return;
	initStringInfo(&reason);
	va_start(arguments, format);
	text_append_va(&reason, format, arguments);
	va_end(arguments);
	entry->outcome = outcome;
	entry->reason = reason.data;
}
