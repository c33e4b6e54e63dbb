/*
 * definition.h
 *	  What a saga's steps are.
 */
#ifndef OUTBOX_SAGA_DEFINITION_H
#define OUTBOX_SAGA_DEFINITION_H

#include "core/compat.h"

#define MAX_SAGA_STEPS 1000

/* An action or a compensation.  All is NULL for one that the step does not have. */
typedef struct Operation
{
	text *topic;
	text *function; /* qualified and quoted */
	text *owner;	/* of the function, when the saga was defined */
} Operation;

/* A step has exactly one of an action, a sleep and a signal.  Durations are in microseconds. */
typedef struct StepDefinition
{
	text *name;
	Operation action;
	Operation compensation;
	int64 sleep;
	text *signal;
	int64 timeout; /* 0 for a sleep, and for an await that waits for good */
	int32 attempts;
	bool pivot;
	int32 group; /* the steps of a parallel group share a number; 0 outside one */

	const char *place; /* such as "2" or "2.1", for the errors of define_saga */
} StepDefinition;

typedef struct Definition
{
	const text *name;
	int32 version;
	text *search_path; /* NULL if it has no function */
	text *defined_by;
	List *steps; /* in order, with the steps of each group in the group's place */
} Definition;

static inline bool
operation_exists(const Operation *operation)
{
	return operation->topic != NULL || operation->function != NULL;
}

/* Raises 42704 if there is no such saga.  The result is good until the transaction ends. */
extern const Definition *definition_latest(const text *name);
extern const Definition *definition_load(const text *name, int32 version);

/* Stores it as the next version, unless it equals the latest.  Returns its version either way. */
extern int32 definition_store(const Definition *definition);

/* Whether any saga is defined in this database. */
extern bool definitions_exist(void);

#endif
