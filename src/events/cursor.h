/*
 * cursor.h
 *	  What a reader of the log has yet to read.
 *
 * The comment at the top of cursor.c explains the model.
 */
#ifndef OUTBOX_CURSOR_H
#define OUTBOX_CURSOR_H

/* In place of a leader: positions that had no row yet. */
#define GAP 0

/* The events from next to last that have this leader; for a gap, all of them. */
typedef struct Pending
{
	int64 leader;
	int64 next;
	int64 last;
} Pending;

typedef struct PendingList
{
	Pending *items;
	int count;
	int capacity;
} PendingList;

typedef struct Cursor
{
	int64 high_water;
	PendingList pending; /* in order of "next" */
} Cursor;

/* Adds an entry at the end.  An empty list may be all zeroes. */
extern void pending_append(PendingList *list, int64 leader, int64 next, int64 last);

/*
 * Puts the entries in the order that a cursor needs, and joins runs until few
 * transactions have more than one.  The result covers the same unread events.
 */
extern void pending_compact(PendingList *list);

/* Whether the event with this position and leader is still to be read. */
extern bool cursor_covers(const Cursor *cursor, int64 position, int64 leader);

/* Whether the cursor has nothing pending, and has read everything up to that position. */
static inline bool
cursor_is_past(const Cursor *cursor, int64 position)
{
	return cursor->high_water >= position && cursor->pending.count == 0;
}

/* A copy in the current memory context. */
extern Cursor cursor_copy(const Cursor *cursor);

/* Pending is stored as a bigint[] of triples; (Datum) 0 stands for NULL, which is none. */
extern Cursor cursor_decode(Datum high_water, Datum pending);
extern Datum cursor_encode_pending(const Cursor *cursor);

#endif
