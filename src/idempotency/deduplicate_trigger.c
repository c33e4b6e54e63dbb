/*
 * deduplicate_trigger.c
 *	  The triggers of a deduplicated table.
 *
 * The BEFORE trigger writes the key at once, since a lock for each row would
 * fill the lock table.  The row may still be turned away, by ON CONFLICT or by
 * a later trigger, and then its key must go.
 *
 * An AFTER trigger's WHEN clause is evaluated as soon as the row is stored, or
 * has updated another by ON CONFLICT DO UPDATE.  Ours notes the arrival and says
 * false, so nothing is queued.  A key that is still waiting when its statement
 * reaches the next row, or ends, is deleted.  So a statement has one waiting key
 * at most, however many rows it inserts.
 */
#include "postgres.h"

#include "access/xact.h"
#include "core/args.h"
#include "core/citus.h"
#include "core/names.h"
#include "core/restore.h"
#include "core/row_json.h"
#include "core/testing.h"
#include "idempotency/deduplicate.h"
#include "idempotency/request.h"
#include "idempotency/retention.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#define SET_UP_AGAIN_HINT "Call outbox.undeduplicate(), and then outbox.deduplicate() if it is still wanted."

/* The BEFORE trigger's arguments, resolved once for each statement. */
typedef struct Settings
{
	text *scope;
	RowColumn key;
	int ncolumns;
	RowColumn columns[FLEXIBLE_ARRAY_MEMBER];
} Settings;

/* A key whose row has not been stored yet.  They form a stack, as statements nest. */
typedef struct WaitingKey
{
	struct WaitingKey *outer;
	CommandId statement;
	SubTransactionId subtransaction;
	ItemPointerData tid;
} WaitingKey;

static WaitingKey *innermost = NULL;
static LocalTransactionId waiting_in = InvalidLocalTransactionId;

/* Our own writes advance the command counter, but not that of the statement's snapshot. */
static CommandId
current_statement(void)
{
	return GetActiveSnapshot()->curcid;
}

static void
pop_waiting_key(void)
{
	WaitingKey *key = innermost;

	innermost = key->outer;
	pfree(key);
}

/* Whether the innermost key is this statement's, once those of failed statements are gone. */
static bool
has_waiting_key(void)
{
	if (waiting_in != compat_local_xid())
		innermost = NULL;
	while (innermost != NULL && !SubTransactionIsActive(innermost->subtransaction))
		pop_waiting_key();
	return innermost != NULL && innermost->statement == current_statement();
}

static void
push_waiting_key(const Key *key)
{
	WaitingKey *waiting = MemoryContextAlloc(TopTransactionContext, sizeof(WaitingKey));

	*waiting = (WaitingKey){innermost, current_statement(), GetCurrentSubTransactionId(), key->tid};
	innermost = waiting;
	waiting_in = compat_local_xid();
}

static void
delete_waiting_key(void)
{
	ItemPointerData tid;
	Store keys;

	if (!has_waiting_key() || TEST_DISABLED("unarrived_keys"))
		return;
	tid = innermost->tid;
	pop_waiting_key();
	store_open(&keys, &key_table, RowExclusiveLock);
	store_delete(&keys, &tid);
	store_close(&keys);
}

static void
report_changed_table(Relation table, const char *detail)
{
	ereport(ERROR,
			(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			 errmsg("cannot deduplicate table %s any more", quoted_cstring(RelationGetRelationName(table))),
			 errdetail_internal("%s", detail),
			 errhint(SET_UP_AGAIN_HINT)));
}

static void
check_table(Relation table, const Trigger *before)
{
	int alike = 0;

	for (int i = 0; i < table->trigdesc->numtriggers; i++)
	{
		const Trigger *trigger = &table->trigdesc->triggers[i];

		if (trigger->tgfoid == before->tgfoid && trigger->tgenabled == before->tgenabled)
			alike++;
	}
	if (alike != DEDUPLICATE_TRIGGERS || before->tgnargs < 3)
		report_changed_table(table, "One of its three triggers was dropped, disabled or changed.");
	if (table->rd_rel->relispartition)
		report_changed_table(table, "It has become a partition.");
}

static RowColumn
find_column(Relation table, const char *argument, const char *label)
{
	const char *name = argument + Min(strlen(label), strlen(argument));
	int index = row_column_index(RelationGetDescr(table), name);

	if (index < 0 || TupleDescAttr(RelationGetDescr(table), index)->attgenerated != '\0')
		report_changed_table(table, psprintf("Its column %s was dropped.", quoted_cstring(name)));
	return row_column(RelationGetDescr(table), index);
}

/* The arguments are the scope, the key column and the compared columns, in that order. */
static Settings *
read_settings(Relation table, const Trigger *trigger, MemoryContext memory)
{
	MemoryContext caller = MemoryContextSwitchTo(memory);
	Settings *settings;
	const char *scope;

	citus_require_coordinator("deduplicated tables");
	check_table(table, trigger);
	scope = trigger->tgargs[0];
	settings = palloc(offsetof(Settings, columns) + sizeof(RowColumn) * trigger->tgnargs);
	settings->scope = cstring_to_text(scope + Min(strlen(SCOPE_LABEL), strlen(scope)));
	settings->key = find_column(table, trigger->tgargs[1], KEY_LABEL);
	settings->ncolumns = trigger->tgnargs - 2;
	for (int i = 0; i < settings->ncolumns; i++)
		settings->columns[i] = find_column(table, trigger->tgargs[i + 2], COLUMN_LABEL);
	MemoryContextSwitchTo(caller);
	return settings;
}

static text *
key_of(Relation table, const RowColumn *column, const TupleTableSlot *row)
{
	text *key;

	if (row->tts_isnull[column->index])
		ereport(ERROR,
				(errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				 errmsg("key column %s of table %s must not be null",
						quoted_cstring(column->name), quoted_cstring(RelationGetRelationName(table))),
				 errhint("The table is deduplicated: give each row a key, and a retry the same one.")));
	key = value_to_text(row->tts_values[column->index], column->type);
	return check_text(PointerGetDatum(key), column->name, MAX_KEY_BYTES);
}

/* A data-only restore brings the keys first, so every row would be skipped as a repeat. */
static void
refuse_during_restore(Relation table)
{
	if (session_is_restoring())
		ereport(ERROR,
				(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				 errmsg("cannot restore rows into deduplicated table %s",
						quoted_cstring(RelationGetRelationName(table))),
				 errdetail("Their keys are here already, so they would be skipped as repeats."),
				 errhint(DISABLE_TRIGGERS_HINT)));
}

/* False for a repeat. */
static bool
admit_row(FmgrInfo *function, const TriggerData *call)
{
	TupleTableSlot *row = call->tg_trigslot;
	Request request = {.issued_at = UNDATED, .wait = true};
	const Settings *settings;
	JsonbValue params;
	Key key;

	if (function->fn_extra == NULL)
		function->fn_extra = read_settings(call->tg_relation, call->tg_trigger, function->fn_mcxt);
	settings = function->fn_extra;

	slot_getallattrs(row);
	request.scope = settings->scope;
	request.key = key_of(call->tg_relation, &settings->key, row);
	params = row_to_json_array(settings->columns, settings->ncolumns, row->tts_values, row->tts_isnull);
	digest_json_array(&request.digest, &params);
	if (!request_receive(&request, &key))
	{
		refuse_during_restore(call->tg_relation);
		return false;
	}
	push_waiting_key(&key);
	return true;
}

PG_FUNCTION_INFO_V1(outbox_deduplicate_trigger);
Datum
outbox_deduplicate_trigger(PG_FUNCTION_ARGS)
{
	const TriggerData *call = (const TriggerData *) fcinfo->context;

	if (!CALLED_AS_TRIGGER(fcinfo) || !TRIGGER_FIRED_BY_INSERT(call->tg_event))
		ereport(ERROR,
				(errcode(ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED),
				 errmsg("outbox._deduplicate() must be called as an INSERT trigger"),
				 errhint("Call outbox.deduplicate() to create it.")));
	delete_waiting_key();
	if (TRIGGER_FIRED_BEFORE(call->tg_event) && TRIGGER_FIRED_FOR_ROW(call->tg_event) &&
		admit_row(fcinfo->flinfo, call))
		return PointerGetDatum(call->tg_trigtuple);
	return PointerGetDatum(NULL);
}

PG_FUNCTION_INFO_V1(outbox_row_arrived);
Datum
outbox_row_arrived(PG_FUNCTION_ARGS)
{
	if (has_waiting_key())
		pop_waiting_key();
	PG_RETURN_BOOL(false);
}
