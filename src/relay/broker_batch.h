/*
 * broker_batch.h
 *	  The events that go to a broker together, and what became of each.
 */
#ifndef RELAY_BROKER_BATCH_H
#define RELAY_BROKER_BATCH_H

#include "relay/broker.h"

#define MAX_BATCH_EVENTS 1000

/* A larger event makes a batch of its own. */
#define MAX_BATCH_BYTES ((size_t) 1024 * 1024)

typedef struct BatchEntry
{
	Event *event;
	bool follows_another; /* the batch has an earlier event of its key */
	Outcome outcome;
	char *reason;
} BatchEntry;

typedef struct Batch
{
	int count;
	BatchEntry entries[MAX_BATCH_EVENTS];
} Batch;

/* Whether the broker can be sent both events of a key together, and will not store the later without the first. */
typedef bool CanFollow(const void *sink, const Event *first, const Event *later);

/*
 * Moves events from the queue into an empty batch, oldest first. A sink that
 * keeps order gives can_follow, and others NULL. With it, events behind a failed
 * one go back to the core, and those that cannot follow stay in the queue.
 */
extern void batch_fill(Batch *batch, EventQueue *waiting, CanFollow *can_follow, const void *sink);

/* Reports the outcomes and empties the batch. Events with none return to the queue's front; says how many. */
extern int batch_report(Batch *batch, EventQueue *waiting, const char *broker);

/* Empties the batch without touching its events. */
extern void batch_clear(Batch *batch);

/* These leave an entry alone if it has its outcome already. Any thread may call them. */
extern void entry_confirm(BatchEntry *entry);
extern void entry_fail(BatchEntry *entry, Outcome outcome, const char *format, ...) pg_attribute_printf(3, 4);

#endif
