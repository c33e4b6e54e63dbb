/*
 * event_id.c
 *	  Storing an event only once under an id that its publisher chose.
 *
 * An id that was given to publish() or import_event() is kept as a key in scope
 * outbox.import, with the event's topic as its result.  A publisher may use one
 * id on several topics; each topic after the first gets a key of its own.  A
 * default id has no key, since it leads straight to its event in the log.
 *
 * The keys are undated.  With published_at as their issued_at, the horizon
 * would refuse a delayed or redriven event, or a slow source, that is no repeat.
 */
#include "postgres.h"

#include "core/errors.h"
#include "core/ids.h"
#include "core/names.h"
#include "core/sql.h"
#include "events/log.h"
#include "events/position.h"
#include "idempotency/event_id.h"
#include "idempotency/request.h"
#include "idempotency/retention.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#define IMPORT_SCOPE RESERVED_PREFIX "import"

/* What is known of an id, beside an event that comes with it. */
typedef enum Earlier
{
	EARLIER_NONE,
	EARLIER_SAME_EVENT,
	EARLIER_OTHER_CONTENT,
	EARLIER_OTHER_TOPIC
} Earlier;

static void
digest_add_text(const text *value)
{
	if (value == NULL)
		digest_add_null();
	else
		digest_add_string(TEXT_BYTES(value));
}

/* Leaves out the headers and the times, which differ when a publisher sends one event twice. */
static void
digest_event(Digest *digest, const Event *event)
{
	digest_begin();
	digest_add_array(5);
	digest_add_text(event->topic);
	digest_add_text(event->key);
	digest_add_text(event->type);
	if (event->version == NULL)
		digest_add_null();
	else
		digest_add_integer(*event->version);
	if (event->payload != (Datum) 0)
		digest_add_jsonb(event->payload);
	else
	{
		bytea *bytes = DatumGetByteaPP(event->payload_bytes);

		digest_add_bytes(TEXT_BYTES(bytes));
	}
	digest_finish(digest);
}

static Earlier
compare_with_log(const Event *event, const Digest *digest)
{
	LogFetcher fetcher = {0};
	const EventRow *row;
	Earlier earlier = EARLIER_NONE;

	/* Most ids from elsewhere point past the end of this log, and need no probe. */
	if (log_lowest_position_for(event->id) > position_last())
		return EARLIER_NONE;
	row = log_fetch_by_default_id(&fetcher, event->id);
	if (row != NULL)
	{
		int64 version = DatumGetInt64(row->values[EVENT_VERSION]);
		Event stored = {
			.topic = DatumGetTextPP(row->values[EVENT_TOPIC]),
			.key = event_key(row),
			.type = row->nulls[EVENT_TYPE] ? NULL : DatumGetTextPP(row->values[EVENT_TYPE]),
			.payload = row->nulls[EVENT_PAYLOAD] ? (Datum) 0 : row->values[EVENT_PAYLOAD],
			.payload_bytes = row->values[EVENT_PAYLOAD_BYTES],
			.version = row->nulls[EVENT_VERSION] ? NULL : &version};
		Digest other;

		digest_event(&other, &stored);
		if (digest_matches(digest, DigestGetDatum(&other)))
			earlier = EARLIER_SAME_EVENT;
		else
			earlier = text_equal(stored.topic, event->topic) ? EARLIER_OTHER_CONTENT : EARLIER_OTHER_TOPIC;
	}
	log_fetcher_end(&fetcher);
	return earlier;
}

static Datum
topic_as_result(const text *topic)
{
	JsonbValue string = {.type = jbvString,
						 .val.string = {.len = (int) VARSIZE_ANY_EXHDR(topic), .val = VARDATA_ANY(topic)}};

	return JsonbPGetDatum(JsonbValueToJsonb(&string));
}

/* A key with no result does not tell its topic, and is taken to have this one. */
static bool
is_for_other_topic(const Key *key, const text *topic)
{
	return key->result != (Datum) 0 &&
		   !DatumGetBool(DirectFunctionCall2(jsonb_eq, key->result, topic_as_result(topic)));
}

static Earlier
compare_with_key(const Key *key, const Event *event, const Digest *digest)
{
	if (key->state == KEY_IS_UNKNOWN)
		return EARLIER_NONE;
	if (digest_matches(digest, DigestGetDatum(&key->digest)))
		return EARLIER_SAME_EVENT;
	return is_for_other_topic(key, event->topic) ? EARLIER_OTHER_TOPIC : EARLIER_OTHER_CONTENT;
}

/* The id's first key, or with a topic the key for that further topic. */
static void
init_key(Key *key, const pg_uuid_t *id, const text *topic)
{
	char *name = uuid_to_cstring(id);

	if (topic != NULL)
		name = psprintf("%s %s", name, text_to_cstring(topic));
	key_init(key, cstring_to_text(IMPORT_SCOPE), cstring_to_text(name));
}

/* Writes the key if it is unknown. */
static Earlier
claim_key(Store *keys, Key *key, const Event *event, const Digest *digest)
{
	Earlier earlier;

	(void) key_acquire(keys, key, true);
	earlier = compare_with_key(key, event, digest);
	if (earlier == EARLIER_NONE)
	{
		key->digest = *digest;
		key->attempt = 1;
		key_write_result(keys, key, topic_as_result(event->topic), GetCurrentTimestamp());
	}
	key_release(key);
	return earlier;
}

static bool
claim_id(const Event *event, bool allows_other_topics)
{
	Store keys;
	Digest digest;
	Key first;
	Key further;
	Earlier earlier;

	digest_event(&digest, event);
	init_key(&first, event->id, NULL);
	store_open(&keys, &key_table, RowExclusiveLock);
	earlier = compare_with_log(event, &digest);
	if (earlier == EARLIER_NONE)
		earlier = claim_key(&keys, &first, event, &digest);

	if (allows_other_topics && (earlier == EARLIER_OTHER_TOPIC || earlier == EARLIER_NONE))
	{
		init_key(&further, event->id, event->topic);
		if (earlier == EARLIER_OTHER_TOPIC)
			earlier = claim_key(&keys, &further, event, &digest);
		else
		{
			/* The first key is older, so it is purged sooner. */
			key_read(&keys, &further);
			earlier = compare_with_key(&further, event, &digest);
		}
	}
	store_close(&keys);

	if (earlier != EARLIER_NONE && earlier != EARLIER_SAME_EVENT)
		ereport(ERROR,
				(errcode(ERRCODE_OUTBOX_PARAMS_DIFFER),
				 errmsg("id %s already belongs to another event", uuid_to_cstring(event->id)),
				 earlier == EARLIER_OTHER_TOPIC ? errdetail("That event has another topic.")
												: errdetail("Its key, type, version or payload differs."),
				 errhint("Send a retry unchanged, and give a new event a new id.")));
	return earlier == EARLIER_NONE;
}

bool
event_id_claim(const Event *event)
{
	return claim_id(event, true);
}

bool
event_id_claim_imported(const Event *event)
{
	return claim_id(event, false);
}

bool
event_id_was_chosen(const pg_uuid_t *id)
{
	/* The keys for further topics go on with a space, which sorts just before "!". */
	return sql_run_latest("SELECT FROM outbox.idempotency_key"
						  " WHERE key >= $1 AND key < $1 || '!' AND scope = $2 LIMIT 1",
						  SQL_CSTRING(uuid_to_cstring(id)), SQL_CSTRING(IMPORT_SCOPE))
			   ->count > 0;
}

void
event_id_forget(const pg_uuid_t *id, const text *topic)
{
	Store keys;
	Key key;

	init_key(&key, id, NULL);
	store_open(&keys, &key_table, AccessShareLock);
	key_read(&keys, &key);
	store_close(&keys);
	if (key.state != KEY_IS_UNKNOWN && !is_for_other_topic(&key, topic))
		(void) request_forget(key.scope, key.key);
	init_key(&key, id, topic);
	(void) request_forget(key.scope, key.key);
}
