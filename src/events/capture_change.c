/*
 * capture_change.c
 *	  Turning a changed row into events.
 *
 * A new row that no event can carry is refused together with its write.  An old
 * row may be from before the capture, and refusing it would make it impossible
 * to correct or delete.  So its event goes without whatever cannot be carried.
 */
#include "postgres.h"

#include "access/tableam.h"
#include "core/args.h"
#include "core/json.h"
#include "core/names.h"
#include "core/utf8.h"
#include "events/capture_change.h"
#include "events/publish.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

/* NULL if the row has no key. */
static text *
key_of(const CapturePlan *plan, const TupleTableSlot *row)
{
	JsonbValue parts;

	if (plan->nkeys == 0 || (plan->nkeys == 1 && row->tts_isnull[plan->keys->index]))
		return NULL;
	if (plan->nkeys == 1)
		return value_to_text(row->tts_values[plan->keys->index], plan->keys->type);
	parts = row_to_json_array(plan->keys, plan->nkeys, row->tts_values, row->tts_isnull);
	return cstring_to_text(JsonbToCString(NULL, &json_encode(&parts)->root, 0));
}

/* No earlier event can have had a key that is not valid, so leaving it out breaks no order. */
static text *
key_of_deleted(const CapturePlan *plan, const TupleTableSlot *row)
{
	text *key = key_of(plan, row);

	if (key == NULL || VARSIZE_ANY_EXHDR(key) == 0 || VARSIZE_ANY_EXHDR(key) > MAX_KEY_BYTES ||
		!utf8_text_has_form(key))
		return NULL;
	return key;
}

/* For a primary key, which has no NULLs. */
static bool
key_has_changed(const CapturePlan *plan, const TupleTableSlot *old, const TupleTableSlot *new)
{
	for (int i = 0; i < plan->nkeys; i++)
	{
		int index = plan->keys[i].index;
		Form_pg_attribute column = TupleDescAttr(old->tts_tupleDescriptor, index);

		if (!datum_image_eq(old->tts_values[index], new->tts_values[index], column->attbyval, column->attlen))
			return !text_equal(key_of(plan, old), key_of(plan, new));
	}
	return false;
}

static JsonbValue
side_of(const CapturePlan *plan, const TupleTableSlot *row)
{
	if (row == NULL)
		return (JsonbValue){.type = jbvNull};
	return row_to_json_object(plan->columns, plan->ncolumns, row->tts_values, row->tts_isnull);
}

static Jsonb *
encode_change(JsonbValue old, JsonbValue new)
{
	/* In the order in which jsonb keeps them. */
	JsonbPair members[] = {{.key = {.type = jbvString, .val.string = {.len = 3, .val = "new"}}, .value = new},
						   {.key = {.type = jbvString, .val.string = {.len = 3, .val = "old"}}, .value = old}};

	return json_encode(&(JsonbValue){.type = jbvObject, .val.object = {.nPairs = lengthof(members), .pairs = members}});
}

static bool
can_be_carried(Jsonb *payload)
{
	return json_is_within_limits(payload, MAX_JSON_DEPTH) && utf8_jsonb_has_form(payload);
}

/* Removes the columns that would break a limit even if each had an event to itself. */
static void
leave_out_unfit_columns(JsonbValue *old)
{
	JsonbPair *columns = old->val.object.pairs;
	int kept = 0;

	for (int i = 0; i < old->val.object.nPairs; i++)
	{
		JsonbValue alone = {.type = jbvObject, .val.object = {.nPairs = 1, .pairs = &columns[i]}};
		Jsonb *payload = encode_change(alone, (JsonbValue){.type = jbvNull});

		if (can_be_carried(payload))
			columns[kept++] = columns[i];
		else
			ereport(WARNING,
					(errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
					 errmsg("the old value of column %s is left out of its event",
							quoted_cstring(pnstrdup(columns[i].key.val.string.val, columns[i].key.val.string.len))),
					 errdetail("It is over outbox.max_payload, is nested too deeply, or has no UTF-8 form.")));
		pfree(payload);
	}
	old->val.object.nPairs = kept;
}

static Datum
payload_of(const CapturePlan *plan, const TupleTableSlot *old_row, const TupleTableSlot *new_row)
{
	JsonbValue new = side_of(plan, new_row);
	JsonbValue old = side_of(plan, old_row);
	Jsonb *payload = encode_change(old, new);

	if (old_row != NULL)
	{
		if (can_be_carried(payload))
			return JsonbPGetDatum(payload);
		leave_out_unfit_columns(&old);
		payload = encode_change(old, new);
	}
	return check_payload(JsonbPGetDatum(payload), "payload");
}

static void
publish(const CapturePlan *plan, const char *type, const TupleTableSlot *old, const TupleTableSlot *new)
{
	Event event = {.topic = plan->topic, .type = cstring_to_text(type), .payload = payload_of(plan, old, new)};

	event.key = new != NULL ? key_of(plan, new) : key_of_deleted(plan, old);
	if (event.key != NULL)
		event.key = check_text(PointerGetDatum(event.key), "key", MAX_KEY_BYTES);
	(void) event_publish(&event);
}

/* Looks in the table for a row that has the old row's primary key, after all of this statement's changes. */
static bool
find_successor(const CapturePlan *plan, Relation table, const TupleTableSlot *old, TupleTableSlot *successor)
{
	Relation index = index_open(plan->deferrable_key, AccessShareLock);
	IndexScanDesc scan = compat_index_beginscan(table, index, SnapshotSelf, plan->nkeys);
	ScanKeyData keys[INDEX_MAX_KEYS];
	bool found;

	for (int i = 0; i < plan->nkeys; i++)
	{
		Oid type = index->rd_opcintype[i];
		Oid equals = get_opfamily_member(index->rd_opfamily[i], type, type, BTEqualStrategyNumber);

		ScanKeyEntryInitialize(&keys[i], 0, (AttrNumber) (i + 1), BTEqualStrategyNumber, InvalidOid,
							   index->rd_indcollation[i], get_opcode(equals), old->tts_values[plan->keys[i].index]);
	}
	index_rescan(scan, keys, plan->nkeys, NULL, 0);
	found = index_getnext_slot(scan, ForwardScanDirection, successor);
	if (found)
		slot_getallattrs(successor);
	index_endscan(scan);
	index_close(index, NoLock);
	return found && !key_has_changed(plan, old, successor);
}

/*
 * Under a deferrable primary key, another row may take a key before the old row
 * gives it up, as in SET id = id + 1.  A delete would then remove the wrong row
 * from a mirror, so the event is an update to the row that has the key now.
 */
static void
publish_delete(const CapturePlan *plan, Relation table, const TupleTableSlot *old)
{
	bool may_be_shared = plan->key_is_identity && OidIsValid(plan->deferrable_key);
	TupleTableSlot *successor = may_be_shared ? table_slot_create(table, NULL) : NULL;

	if (may_be_shared && find_successor(plan, table, old, successor))
		publish(plan, "update", old, successor);
	else
		publish(plan, "delete", old, NULL);
	if (may_be_shared)
		ExecDropSingleTupleTableSlot(successor);
}

void
capture_publish_truncated(const CapturePlan *plan, TupleTableSlot *row)
{
	slot_getallattrs(row);
	publish(plan, "delete", row, NULL);
}

void
capture_publish_change(const CapturePlan *plan, Relation table, TupleTableSlot *old, TupleTableSlot *new)
{
	if (old != NULL)
		slot_getallattrs(old);
	if (new != NULL)
		slot_getallattrs(new);

	/* An update under the new key could overtake the old key's events, and a mirror would keep both rows. */
	if (old != NULL && new != NULL && !(plan->key_is_identity && key_has_changed(plan, old, new)))
	{
		publish(plan, "update", old, new);
		return;
	}
	if (old != NULL)
		publish_delete(plan, table, old);
	if (new != NULL)
		publish(plan, "insert", NULL, new);
}
