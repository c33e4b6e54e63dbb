/*
 * capture_plan.h
 *	  A capture trigger's arguments, resolved against the table that it is on.
 *
 * Partitions number their columns in their own way, so each has its own plan.
 */
#ifndef OUTBOX_CAPTURE_PLAN_H
#define OUTBOX_CAPTURE_PLAN_H

#include "core/row_json.h"
#include "core/trigger.h"

#define TOPIC_LABEL "topic="

/* The columns of an outbox table, in the order of its trigger's arguments. */
enum
{
	OUTBOX_ID,
	OUTBOX_TOPIC,
	OUTBOX_KEY,
	OUTBOX_TYPE,
	OUTBOX_PAYLOAD,
	OUTBOX_COLUMNS
};

typedef struct CapturePlan
{
	RowColumn *columns;
	int ncolumns;

	/* Not for an outbox table. */
	text *topic;
	RowColumn *keys;
	int nkeys;
} CapturePlan;

/* Each is kept until the table changes, and stays valid until the transaction ends. */
extern const CapturePlan *plan_for_changes(const TriggerData *firing);
extern const CapturePlan *plan_for_outbox_table(const TriggerData *firing);

/* The columns with these OUTBOX_COLUMNS names.  Raises 22023 if one is missing or of an unusable type. */
extern RowColumn *outbox_table_columns(Relation table, const List *names);

#endif
