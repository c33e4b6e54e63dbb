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

/* The trigger functions, in schema outbox. */
#define CHANGE_FUNCTION "_capture_change"
#define TRUNCATE_FUNCTION "_capture_truncate"
#define OUTBOX_ROW_FUNCTION "_capture_outbox_row"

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
	bool key_is_identity; /* the key is the primary key, and all three operations are captured */
	Oid deferrable_key;	  /* the primary key's index, if two rows can share a key for a while */
} CapturePlan;

/* The plan of a row trigger on a table that the caller has locked.  It stays valid until the transaction ends. */
extern const CapturePlan *plan_for_changes(Relation table, const Trigger *trigger);
extern const CapturePlan *plan_for_outbox_table(Relation table, const Trigger *trigger);

/* The columns with these OUTBOX_COLUMNS names.  Raises 22023 if one is missing or of an unusable type. */
extern RowColumn *outbox_table_columns(Relation table, const List *names);

#endif
