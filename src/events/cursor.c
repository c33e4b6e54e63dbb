/*
 * cursor.c
 *	  What a reader of the log has yet to read.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "core/arrays.h"
#include "events/cursor.h"

#define PENDING_WIDTH ((int) (sizeof(Pending) / sizeof(int64)))

void
pending_append(PendingList *list, int64 leader, int64 next, int64 last)
{
	list->items = array_make_room(list->items, list->count, &list->capacity, sizeof(Pending));
	list->items[list->count++] = (Pending){leader, next, last};
}

bool
cursor_covers(const Cursor *cursor, int64 position, int64 leader)
{
	if (position > cursor->high_water)
		return true;
	for (int i = 0; i < cursor->pending.count; i++)
	{
		const Pending *pending = &cursor->pending.items[i];

		if (position >= pending->next && position <= pending->last && (pending->leader == GAP || pending->leader == leader))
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
