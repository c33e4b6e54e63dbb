/*
 * intervention.c
 *	  The record of operators' orders.
 */
#include "postgres.h"

#include "core/intervention.h"
#include "core/sql.h"

void
intervention_record(const char *action, const char *target, const text *reason, const char *detail)
{
	sql_run("INSERT INTO outbox.intervention (at, role, action, target, reason, detail)"
			" VALUES (clock_timestamp(), $1, $2, $3, $4, $5)",
			SQL_CSTRING(GetUserNameFromId(GetUserId(), false)), SQL_CSTRING(action), SQL_CSTRING(target),
			SQL_TEXT(reason), SQL_CSTRING(detail));
}
