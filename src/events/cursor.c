/*
 * cursor.c
 *	  What a reader of the log has yet to read.
 *
 * The model:
 *
 * 1. Each event takes the next number from one sequence.  That is its position,
 *	  and the log has an index in order of position.
 *
 * 2. Transactions commit in another order than the one in which they took their
 *	  positions.  A reader that remembered only the highest position that it had
 *	  seen would therefore lose the events that commit late.
 *
 * 3. So a cursor has two parts.  Everything above its high water is unread.  At
 *	  or below the high water, only what its pending list names is unread.
 *
 * 4. A read (reader.c) goes through the unread positions from the lowest up,
 *	  under one snapshot, and finds each in one of four states:
 *
 *		a visible row					it returns the event
 *		a row that has not committed	the position stays pending
 *		a row that was rolled back		it forgets the position
 *		no index entry					see point 5
 *
 * 5. A position with no index entry is either unused for good, or belongs to a
 *	  publisher that is about to store its event.  To tell which, a publisher
 *	  holds a shared lock, the gate, from before it takes a position until its
 *	  index entry is in (position.c).  A reader notes the last position taken,
 *	  and then asks who holds the gate.  Once those publishers have left, every
 *	  position up to the noted one is settled: if it has no entry now, it will
 *	  never get one.  The read forgets a missing position that is settled, and
 *	  keeps any other pending as a gap.  It never waits for the gate.
 *
 * 6. An open transaction may have a million events, which no reader should
 *	  check again at every read.  So each event stores its leader, the position
 *	  of its transaction's first event that was not rolled back, and a pending
 *	  entry is a run: "the events from next to last that have this leader".
 *	  While the leader's row has not committed, a read skips the whole run.  If
 *	  the leader's row has been purged, the read checks each row of the run.
 *
 * 7. A run may span the events of other transactions, since it covers only
 *	  those with its leader.  Two runs of one leader can always be joined: a
 *	  transaction's events are read in order, so none between them has been read.
 *	  Joining keeps the list short, but whoever reads the run must step over the
 *	  index entries in between.  So the widest holes are left open.
 *
 * 8. Order follows from point 4.  If A committed before B was published, A has
 *	  the lower position, and every snapshot that shows B shows A.  The one
 *	  exception is a transaction that reads its own B under a snapshot older than
 *	  A's commit.  The read then leaves B pending too.
 *
 * An example.  A cursor has high water 10 and nothing pending.  Transaction T
 * publishes at 11 and 13, and stays open.  U publishes at 12 and commits.  V has
 * taken 14 and is still in the gate.  W publishes at 15 and commits.
 *
 * The first read returns 12 and 15.  It leaves high water 15, with the run
 * (leader 11, from 11 to 13) and the gap (from 14 to 14) pending.
 *
 * V stores its event and rolls back.  The second read checks row 11, sees that
 * T is still open, and skips the run.  It finds 14 rolled back and forgets the
 * gap.  It returns nothing.
 *
 * T commits.  The third read sees that row 11 has committed, and so goes through
 * 11 to 13.  It returns 11 and 13, but not 12, which has another leader.  Now
 * nothing is pending.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "core/arrays.h"
#include "events/cursor.h"

#define PENDING_WIDTH ((int) (sizeof(Pending) / sizeof(int64)))

/* A cursor has one run for each open transaction, and at most this many more. */
#define SPARE_RUNS 64

void
pending_append(PendingList *list, int64 leader, int64 next, int64 last)
{
	list->items = array_make_room(list->items, list->count, &list->capacity, sizeof(Pending));
	list->items[list->count++] = (Pending){leader, next, last};
}

static inline int
compare_numbers(int64 a, int64 b)
{
	return (a > b) - (a < b);
}

static int
by_position(const void *a, const void *b)
{
	return compare_numbers(((const Pending *) a)->next, ((const Pending *) b)->next);
}

static int
by_leader(const void *a, const void *b)
{
	int order = compare_numbers(((const Pending *) a)->leader, ((const Pending *) b)->leader);

	return order != 0 ? order : by_position(a, b);
}

static int
widest_first(const void *a, const void *b)
{
	return compare_numbers(*(const int64 *) b, *(const int64 *) a);
}

static inline bool
are_runs_of_one_leader(const Pending *a, const Pending *b)
{
	return a->leader == b->leader && a->leader != GAP;
}

/* Joins runs across all but the SPARE_RUNS widest holes.  The list is in order of leader. */
static void
join_runs(PendingList *list)
{
	Pending *items = list->items;
	int64 *holes = palloc(sizeof(int64) * list->count);
	int nholes = 0;

	for (int i = 1; i < list->count; i++)
	{
		if (are_runs_of_one_leader(&items[i - 1], &items[i]))
			holes[nholes++] = items[i].next - items[i - 1].last;
	}
	if (nholes > SPARE_RUNS)
	{
		int count = 1;

		qsort(holes, nholes, sizeof(int64), widest_first);
		for (int i = 1; i < list->count; i++)
		{
			Pending *previous = &items[count - 1];

			if (are_runs_of_one_leader(previous, &items[i]) && items[i].next - previous->last <= holes[SPARE_RUNS])
				previous->last = Max(previous->last, items[i].last);
			else
				items[count++] = items[i];
		}
		list->count = count;
	}
	pfree(holes);
}

void
pending_compact(PendingList *list)
{
	if (list->count > SPARE_RUNS)
	{
		qsort(list->items, list->count, sizeof(Pending), by_leader);
		join_runs(list);
	}
	if (list->count > 1)
		qsort(list->items, list->count, sizeof(Pending), by_position);
}

bool
cursor_covers(const Cursor *cursor, int64 position, int64 leader)
{
	if (position > cursor->high_water)
		return true;
	for (int i = 0; i < cursor->pending.count; i++)
	{
		const Pending *pending = &cursor->pending.items[i];

		if (position >= pending->next && position <= pending->last &&
			(pending->leader == GAP || pending->leader == leader))
			return true;
	}
	return false;
}

Cursor
cursor_copy(const Cursor *cursor)
{
	return cursor_decode(Int64GetDatum(cursor->high_water), cursor_encode_pending(cursor));
}

Cursor
cursor_decode(Datum high_water, Datum pending)
{
	Cursor cursor = {.high_water = DatumGetInt64(high_water)};
	int numbers;

	cursor.pending.items = array_to_numbers(pending, sizeof(int64), &numbers);
	cursor.pending.count = cursor.pending.capacity = numbers / PENDING_WIDTH;
	return cursor;
}

Datum
cursor_encode_pending(const Cursor *cursor)
{
	return array_from_numbers(cursor->pending.items, sizeof(int64), cursor->pending.count * PENDING_WIDTH);
}
