/*
 * capture_change.h
 *	  Turning a changed row into events.
 */
#ifndef OUTBOX_CAPTURE_CHANGE_H
#define OUTBOX_CAPTURE_CHANGE_H

#include "events/capture_plan.h"

/*
 * Publishes an insert if "old" is NULL, a delete if "new" is, and otherwise an
 * update, or a delete and an insert if the row's identity changed.  It checks
 * no capability, since an admin chose the topic.
 */
extern void capture_publish_change(const CapturePlan *plan, Relation table, TupleTableSlot *old, TupleTableSlot *new);

/* Publishes the delete of a row that is still in its table, which is about to be truncated. */
extern void capture_publish_truncated(const CapturePlan *plan, TupleTableSlot *row);

#endif
