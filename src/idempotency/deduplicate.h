/*
 * deduplicate.h
 *	  What the set-up of a deduplicated table and its triggers agree on.
 */
#ifndef OUTBOX_DEDUPLICATE_H
#define OUTBOX_DEDUPLICATE_H

#include "core/trigger.h"

#define DEDUPLICATE_FUNCTION "_deduplicate"

/* Triggers fire in the order of their names, and this one should see the row as the others leave it. */
#define BEFORE_TRIGGER "zz_outbox_deduplicate"
#define ARRIVAL_TRIGGER BEFORE_TRIGGER "_arrived"

#define SCOPE_LABEL "scope="

/* Before each row, after each row, and after the statement.  They share one function. */
#define DEDUPLICATE_TRIGGERS 3

/* Creates the trigger that notes when a row has been inserted, or has updated the row that it conflicts with. */
extern void deduplicate_create_arrival_trigger(Relation table);

#endif
