/*
 * find.c
 *	  Finding retained events by their id or key.
 */
#include "postgres.h"

#include "core/arrays.h"
#include "core/ids.h"
#include "core/names.h"
#include "events/publish.h"
#include "idempotency/event_id.h"
#include "lib/qunique.h"
#include "repair/find.h"
#include "utils/array.h"
#include "utils/datum.h"

static void
add_copy(FoundEvents *events, const EventRow *event)
{
	EventRow copy = {NULL, palloc(sizeof(Datum) * EVENT_COLUMNS), palloc(sizeof(bool) * EVENT_COLUMNS)};

	memcpy(copy.values, event->values, sizeof(Datum) * EVENT_COLUMNS);
	memcpy(copy.nulls, event->nulls, sizeof(bool) * EVENT_COLUMNS);
	copy.nulls[EVENT_PAYLOAD] = copy.nulls[EVENT_PAYLOAD_BYTES] = true;
	copy.nulls[EVENT_HEADERS] = copy.nulls[EVENT_TYPE] = true;
	copy.values[EVENT_ID] = datumCopy(event->values[EVENT_ID], false, UUID_LEN);
	copy.values[EVENT_TOPIC] = PointerGetDatum(DatumGetTextPCopy(event->values[EVENT_TOPIC]));
	if (!event->nulls[EVENT_KEY])
		copy.values[EVENT_KEY] = PointerGetDatum(DatumGetTextPCopy(event->values[EVENT_KEY]));
	events->items = array_make_room(events->items, events->count, &events->capacity, sizeof(EventRow));
	events->items[events->count++] = copy;
}

static int
compare_with_position(const void *position, const void *event)
{
	int64 other = event_position((const EventRow *) event);

	return (*(const int64 *) position > other) - (*(const int64 *) position < other);
}

static int
compare_events(const void *a, const void *b)
{
	int64 position = event_position((const EventRow *) a);

	return compare_with_position(&position, b);
}

static void
sort_events(FoundEvents *events)
{
	if (events->count < 2)
		return;
	qsort(events->items, events->count, sizeof(EventRow), compare_events);
	events->count = (int) qunique(events->items, events->count, sizeof(EventRow), compare_events);
}

static void
add_positions(FoundEvents *events, const SqlResult *positions)
{
	LogFetcher fetcher = {0};

	for (uint64 i = 0; i < positions->count; i++)
	{
		const EventRow *event = log_fetch(&fetcher, sql_int8(positions, i, 0));

		CHECK_FOR_INTERRUPTS();
		if (event != NULL)
			add_copy(events, event);
	}
	log_fetcher_end(&fetcher);
}

FoundEvents
find_by_positions(const SqlResult *positions)
{
	FoundEvents events = {0};

	add_positions(&events, positions);
	sort_events(&events);
	return events;
}

static SqlArg
uuid_array(const Datum *ids, int nids)
{
	return sql_pointer_arg(UUIDARRAYOID,
						   construct_array(unconstify(Datum *, ids), nids, UUIDOID, UUID_LEN, false, TYPALIGN_CHAR));
}

FoundEvents
find_by_ids(const Datum *ids, int nids)
{
	FoundEvents events = {0};
	LogFetcher fetcher = {0};
	Datum *others = palloc(sizeof(Datum) * nids);
	int nothers = 0;

	for (int i = 0; i < nids; i++)
	{
		const EventRow *event = log_fetch_by_default_id(&fetcher, DatumGetUUIDP(ids[i]));

		CHECK_FOR_INTERRUPTS();
		if (event != NULL && !event_id_was_chosen(DatumGetUUIDP(ids[i])))
			add_copy(&events, event);
		else
			others[nothers++] = ids[i];
	}
	log_fetcher_end(&fetcher);

	/* Comparing with one value is twice as fast as looking into a hash table. */
	if (nothers == 1)
		add_positions(&events, sql_run_latest("SELECT position FROM outbox.event WHERE id = $1",
											  SQL_UUID(DatumGetUUIDP(others[0]))));
	else if (nothers > 1)
		add_positions(&events, sql_run_latest("SELECT position FROM outbox.event WHERE id IN (SELECT unnest($1))",
											  uuid_array(others, nothers)));
	sort_events(&events);
	return events;
}

FoundEvents
require_by_ids(const Datum *ids, int nids)
{
	FoundEvents events = find_by_ids(ids, nids);
	Datum *known = palloc(sizeof(Datum) * events.count);
	SqlResult *unknown;

	for (int i = 0; i < events.count; i++)
		known[i] = events.items[i].values[EVENT_ID];
	unknown = sql_run("SELECT unnest($1) EXCEPT SELECT unnest($2) LIMIT 1", uuid_array(ids, nids),
					  uuid_array(known, events.count));
	if (unknown->count > 0)
		ereport(ERROR,
				(errcode(ERRCODE_UNDEFINED_OBJECT),
				 errmsg("event %s does not exist", uuid_to_cstring(sql_uuid(unknown, 0, 0))),
				 errhint("Take the id from outbox.trace() or outbox.failures. "
						 "An event that was purged, withdrawn or erased is gone.")));
	return events;
}

FoundEvents
find_by_key(const text *key)
{
	uint32 key_hash = event_hash_key(key);
	FoundEvents events = {0};
	LogFetcher fetcher = {0};
	Store log;
	IndexScanDesc entries;
	const LogEntry *entry;

	store_open(&log, &event_table, AccessShareLock);
	entries = log_entries_begin(&log);
	log_entries_seek(entries, 0);
	while ((entry = log_entries_next(entries, ForwardScanDirection)) != NULL)
	{
		const EventRow *event = entry->key_hash == key_hash ? log_fetch(&fetcher, entry->position) : NULL;

		CHECK_FOR_INTERRUPTS();
		if (event != NULL && !event->nulls[EVENT_KEY] && text_equal(DatumGetTextPP(event->values[EVENT_KEY]), key))
			add_copy(&events, event);
	}
	log_fetcher_end(&fetcher);
	index_endscan(entries);
	store_close(&log);

	/* An amended event can have two index entries. */
	sort_events(&events);
	return events;
}

FoundEvents
find_delayed_by_id(const pg_uuid_t *id)
{
	FoundEvents events = {0};
	LogFetcher fetcher = {0};
	const EventRow *event = log_fetch_by_default_id(&fetcher, id);
	bool needs_search = event == NULL || event_id_was_chosen(id);

	if (!needs_search && event_deliver_at(event) > GetCurrentTimestamp())
		add_copy(&events, event);
	log_fetcher_end(&fetcher);
	if (!needs_search)
		return events;
	return find_by_positions(sql_run_latest("SELECT position FROM outbox.event WHERE deliver_at > $1 AND id = $2",
											SQL_TIME(GetCurrentTimestamp()), SQL_UUID(id)));
}

FoundEvents
find_delayed_by_key(const text *key)
{
	return find_by_positions(
		sql_run_latest("SELECT position FROM outbox.event WHERE deliver_at > $1 AND key_hash = $2 AND key = $3",
					   SQL_TIME(GetCurrentTimestamp()), SQL_INT4((int32) event_hash_key(key)), SQL_TEXT(key)));
}

int
found_index(const FoundEvents *events, int64 position)
{
	const EventRow *event;

	if (events->count == 0)
		return -1;
	event = bsearch(&position, events->items, events->count, sizeof(EventRow), compare_with_position);
	return event == NULL ? -1 : (int) (event - events->items);
}

bool
found_has(int64 position, void *events)
{
	return found_index(events, position) >= 0;
}

SqlArg
found_positions(const FoundEvents *events)
{
	int64 *positions = palloc(sizeof(int64) * events->count);

	for (int i = 0; i < events->count; i++)
		positions[i] = event_position(&events->items[i]);
	return SQL_ARG(INT8ARRAYOID, array_from_numbers(positions, sizeof(int64), events->count), false);
}
