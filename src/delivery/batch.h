/*
 * batch.h
 *	  Events that were handed to a worker, and what became of each.
 */
#ifndef OUTBOX_BATCH_H
#define OUTBOX_BATCH_H

#include "datatype/timestamp.h"
#include "utils/hsearch.h"
#include "utils/uuid.h"

/* These numbers are stored. */
typedef enum ItemState
{
	ITEM_OPEN,
	ITEM_DONE,
	ITEM_RETURNED, /* handed back */
	ITEM_BEHIND,   /* handed back because an earlier event of its key was */
	ITEM_STATES
} ItemState;

/* Counting stops here, so that the attempts and the state fit in one integer. */
#define MOST_ATTEMPTS (PG_INT32_MAX / ITEM_STATES - 1)

#define NO_ITEM (-1)

/* What is remembered of an event that has failed.  All zeroes if it never has. */
typedef struct Failure
{
	const text *error;			 /* of the last failure, or NULL */
	TimestampTz failed_at;		 /* 0 again after a redrive */
	TimestampTz first_failed_at; /* from then on a consumer may have had the event */
} Failure;

typedef struct BatchItem
{
	int64 position;
	uint32 key_hash;
	int32 attempts; /* that failed before this one */
	ItemState state;

	/* A leased event's Failure stays in outbox.parked.  A consumed one's is kept here, or this is NULL. */
	bool has_parked_row;
	const Failure *failure;

	/* Tells which item an id means once its event is erased.  It is 0 if that happened in a lease of release 0.1.0. */
	uint32 id_hash;
} BatchItem;

/* What only the log knows of an item.  Most batches are acked whole and never need it. */
typedef struct ItemDetail
{
	pg_uuid_t id;
	text *key;
	bool is_gone;		  /* from the log, so that its id and key are unknown */
	int previous_with_id; /* for an item that is gone, the previous one that is gone with its id_hash */
	int previous_of_key;
	int next_of_key;
	int next_survivor; /* for an item that is gone, the next of its key that is not */
} ItemDetail;

/* The details of a batch's first "count" items, in a memory context of their own. */
typedef struct Description
{
	MemoryContext memory;
	ItemDetail *items;
	int count;
	int capacity;
	bool is_tentative; /* this transaction may have erased items that are gone, and a rollback may bring them back */
	HTAB *last_with_id;
	HTAB *last_of_key;
	HTAB *last_gone; /* by id_hash; NULL until one is gone */
} Description;

/* Start from zeroes.  Items of one key are in the order in which they must be done. */
typedef struct Batch
{
	BatchItem *items;
	int count;
	int capacity;

	/* Called before an item stops being open. */
	void (*on_settle)(struct Batch *batch, int item);

	Description *description; /* made by batch_describe() */
} Batch;

#define batch_detail(batch, item) (&(batch)->description->items[item])

/* Whether any described item is no longer in the log. */
#define batch_lacks_events(batch) ((batch)->description->last_gone != NULL)

/* Some of a batch's items, by index. */
typedef struct Selection
{
	int *items;
	int count;
	int capacity;
} Selection;

/* It is never 0. */
extern uint32 batch_hash_id(const pg_uuid_t *id);

extern void batch_append(Batch *batch, BatchItem item);

/* Drops all but the first "count" items. */
extern void batch_truncate(Batch *batch, int count);

/* Gives an open item its final state. */
extern void batch_settle(Batch *batch, int item, ItemState state);

/* Is any item in that state? */
extern bool batch_has(const Batch *batch, ItemState state);

/* Reads from the log the details that the batch still lacks.  It must not be empty. */
extern void batch_describe(Batch *batch);

/* Drops the details, if there are any. */
extern void batch_forget_details(Batch *batch);

/* The last item with that id, or NO_ITEM.  The batch must be described. */
extern int batch_find(const Batch *batch, const pg_uuid_t *id);

/* The same among the items that are gone from the log.  The batch must lack some. */
extern int batch_find_gone(const Batch *batch, uint32 id_hash);

/* The open items from first up to, but not including, end. */
extern Selection batch_select_open(const Batch *batch, int first, int end);

extern void selection_add(Selection *selection, int item);

/* Also drops repeats.  selection_has() needs it. */
extern void selection_sort(Selection *selection);
extern bool selection_has(const Selection *selection, int item);

#endif
