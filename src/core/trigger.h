/*
 * trigger.h
 *	  The triggers that the extension puts on users' tables.
 *
 * A trigger's settings are its arguments, each "label=value", so that they are
 * dumped with the table and copied to its partitions.  Arguments labelled
 * KEY_LABEL or COLUMN_LABEL name a column, and follow it when it is renamed.
 * Only an admin can create a trigger on a function of schema outbox, so such a
 * function may trust its arguments.
 */
#ifndef OUTBOX_TRIGGER_H
#define OUTBOX_TRIGGER_H

#include "commands/event_trigger.h"
#include "commands/trigger.h"
#include "fmgr.h"
#include "utils/rel.h"

#define KEY_LABEL "key="
#define COLUMN_LABEL "column="

/*
 * Opens a table or partitioned table for set-up, which is one at a time on each.
 * Checks for admin, ownership and a writable transaction.  Close it with NoLock.
 */
extern Relation trigger_open_table(Oid table, const char *function);

/* Raises 42704 unless the table has that column; returns its index. */
extern int trigger_require_column(Relation table, const char *name);

/* A copy of the table's first trigger that runs outbox.<function>(), or NULL. */
extern const Trigger *trigger_find(Relation table, const char *function);

/* Whether it has these arguments (C strings), in any order. */
extern bool trigger_has_arguments(const Trigger *trigger, const List *arguments);

/* The values of the arguments with that label, in order. */
extern List *trigger_arguments(const Trigger *trigger, const char *label);

/* As the caller: CREATE TRIGGER <name> <when> ON <table> FOR EACH <level> EXECUTE FUNCTION outbox.<function>(...) */
extern void trigger_create(Relation table, const char *name, const char *when, const char *level,
						   const char *function, const List *arguments);

/* As the caller, drops every trigger of the table that runs outbox.<function>(). */
extern void trigger_drop(Relation table, const char *function);

/*
 * Carries out a CREATE TRIGGER on that table without firing event triggers, so
 * the current user need not be an admin.  "source" is the statement's text, or
 * NULL, and "firing" a value of pg_trigger.tgenabled.
 */
extern void trigger_define(Oid table, CreateTrigStmt *statement, const char *source, char firing);

/* Gives other arguments to a trigger and to its copies on partitions.  The current user owns those tables. */
extern void trigger_set_arguments(Relation table, const Trigger *trigger, const List *arguments);

/* The tables that a change to the columns of this table or composite type reaches, each locked in that mode. */
extern List *tables_sharing_columns(Oid relation, LOCKMODE lockmode);

/* What fired the event trigger function outbox.<function>().  Raises an error if it was called in another way. */
extern const EventTriggerData *event_trigger_firing(FunctionCallInfo fcinfo, const char *function);

#endif
