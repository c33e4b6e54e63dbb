/*
 * merge.c
 *	  Refusing a MERGE that would get past a deduplicated table's keys.
 *
 * A repeat matches the row that its first attempt inserted.  MERGE then goes to
 * its UPDATE without firing the INSERT trigger, which is what knows the key.
 */
#include "postgres.h"

#include "core/compat.h"
#include "core/names.h"
#include "core/trigger.h"
#include "guards/merge.h"
#include "idempotency/deduplicate.h"

static void
check_write(const PlanState *node)
{
	Relation table;

	if (!IsA(node, ModifyTableState) || !compat_is_upserting_merge((const ModifyTableState *) node))
		return;
	table = ((const ModifyTableState *) node)->rootResultRelInfo->ri_RelationDesc;
	if (trigger_find(table, DEDUPLICATE_FUNCTION) != NULL)
		ereport(ERROR,
				(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				 errmsg("MERGE cannot both insert into and update deduplicated table %s",
						quoted_cstring(RelationGetRelationName(table))),
				 errdetail("A repeat would match the first attempt's row, and be applied again as an update."),
				 errhint("Use INSERT ... ON CONFLICT DO UPDATE, which is applied once.")));
}

void
merge_check(const QueryDesc *query)
{
	ListCell *cell;

	check_write(query->planstate);
	foreach(cell, query->estate->es_auxmodifytables)
		check_write(lfirst(cell));
}
