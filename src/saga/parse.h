/*
 * parse.h
 *	  Reading the steps given to define_saga.
 */
#ifndef OUTBOX_SAGA_PARSE_H
#define OUTBOX_SAGA_PARSE_H

#include "nodes/pg_list.h"
#include "utils/jsonb.h"

/* Returns a StepDefinition for each step.  It looks no function up.  An error names the step and the field. */
extern List *steps_parse(Jsonb *elements);

/* Gives each function of those steps its full name and its owner.  False if they have no function. */
extern bool steps_resolve(List *steps);

#endif
