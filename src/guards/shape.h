/*
 * shape.h
 *	  Refusing a query whose shape can hide rows of outbox.consume().
 */
#ifndef OUTBOX_GUARDS_SHAPE_H
#define OUTBOX_GUARDS_SHAPE_H

#include "nodes/pathnodes.h"

#define TAKE_THEM_ALL "WITH batch AS MATERIALIZED (SELECT * FROM outbox.consume(...))"

/*
 * Checks the whole statement of which "root" is planning a part, and raises
 * 0A000 if it could drop a row of the function "consume" on some data.
 */
extern void shape_check(PlannerInfo *root, Oid consume);

/* Whether the part that "root" is planning lies inside a CTE that is written MATERIALIZED. */
extern bool shape_is_in_materialized_cte(const PlannerInfo *root);

#endif
