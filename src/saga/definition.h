/*
 * definition.h
 *	  What a saga's steps are.
 */
#ifndef OUTBOX_SAGA_DEFINITION_H
#define OUTBOX_SAGA_DEFINITION_H

#include "core/compat.h"
#include "utils/jsonb.h"

#define MAX_SAGA_STEPS 1000

/* An action or a compensation.  All is NULL for a compensation that was not given. */
typedef struct Operation
{
	text *topic;
	text *function; /* qualified and quoted */
	text *owner;	/* of the function, when the saga was defined */
} Operation;

typedef struct StepDefinition
{
	text *name;
	int64 timeout;
	int32 attempts;
	bool pivot;
	Operation action;
	Operation compensation;
} StepDefinition;

typedef struct Definition
{
	int32 version;
	text *search_path; /* NULL if it has no function */
	text *defined_by;
	List *steps;
} Definition;

static inline bool
operation_exists(const Operation *operation)
{
	return operation->topic != NULL || operation->function != NULL;
}

/* Checks the steps as define_saga takes them, but does not look their functions up. */
extern List *steps_parse(Jsonb *steps);

/* Gives each function its full name and its owner.  False if there is none. */
extern bool steps_resolve(List *steps);

/* NULL if there is no such saga. */
extern Definition *definition_latest(const text *name);
extern Definition *definition_load(const text *name, int32 version);

extern bool definitions_exist(void);

#endif
