/*
 * deduplicate_update.c
 *	  Bringing a restored table's deduplicating triggers up to date.
 *
 * A dump of release 0.1.0 creates the trigger that notes a row's arrival for
 * INSERT alone.  That trigger would miss an INSERT that ends as an UPDATE.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/pg_trigger.h"
#include "commands/event_trigger.h"
#include "idempotency/deduplicate.h"

PG_FUNCTION_INFO_V1(outbox_update_deduplication);
Datum
outbox_update_deduplication(PG_FUNCTION_ARGS)
{
	const CreateTrigStmt *statement;

	if (!CALLED_AS_EVENT_TRIGGER(fcinfo))
		ereport(ERROR,
				(errcode(ERRCODE_E_R_I_E_EVENT_TRIGGER_PROTOCOL_VIOLATED),
				 errmsg("outbox._update_deduplication() must be called as an event trigger")));
	statement = castNode(CreateTrigStmt, ((EventTriggerData *) fcinfo->context)->parsetree);
	if (strcmp(statement->trigname, ARRIVAL_TRIGGER) == 0 && statement->events == TRIGGER_TYPE_INSERT &&
		strcmp(strVal(llast(statement->funcname)), DEDUPLICATE_FUNCTION) == 0)
	{
		Relation table = relation_openrv(statement->relation, ShareRowExclusiveLock);
		ObjectAddress outdated = {TriggerRelationId, get_trigger_oid(RelationGetRelid(table), ARRIVAL_TRIGGER, false),
								  0};

		performDeletion(&outdated, DROP_RESTRICT, PERFORM_DELETION_INTERNAL);
		CommandCounterIncrement();
		deduplicate_create_arrival_trigger(table);
		relation_close(table, NoLock);
	}
	PG_RETURN_VOID();
}
