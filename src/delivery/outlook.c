/*
 * outlook.c
 *	  Seeing whether a lane has work, without changing it.
 */
#include "postgres.h"

#include "delivery/outlook.h"
#include "delivery/parked.h"
#include "utils/timestamp.h"

#define LOOK_BOUND 50000

TimestampTz
outlook_next_work(Outlook *outlook, const Lane *lane, Snapshot snapshot, LogExtent extent)
{
	ReadOptions options = {snapshot, extent, subscription_filter(lane->subscription, lane->number)};
	TimestampTz now = GetCurrentTimestamp();
	LogReader *reader;
	const EventRow *event;
	bool found;

	if (outlook->revision != lane->revision)
		*outlook = (Outlook){lane->revision, lane->cursor, lane->next_due};
	if (outlook->next_due <= now || cursor_is_past(&outlook->cursor, extent.last))
		return outlook->next_due;

	reader = reader_begin(&outlook->cursor, &options);
	while ((event = reader_peek(reader, LOOK_BOUND)) != NULL)
	{
		if (event_deliver_at(event) > now)
			outlook->next_due = Min(outlook->next_due, event_deliver_at(event));
		else if (event->nulls[EVENT_KEY] || !parked_holds_key(lane, event_key(event), event_key_hash(event), snapshot))
			break;
		reader_advance(reader);
	}
	found = event != NULL || reader_examined(reader) >= LOOK_BOUND;
	outlook->cursor = reader_end(reader);
	return found ? DT_NOBEGIN : outlook->next_due;
}
