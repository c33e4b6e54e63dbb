/*
 * intervention.c
 *	  The record of operator commands.
 */
#include "postgres.h"

#include "core/intervention.h"
#include "core/sequence.h"
#include "core/sql.h"
#include "core/store.h"

void
intervention_record(const char *action, const char *target, const text *reason, const char *detail)
{
	sql_run("INSERT INTO outbox.intervention (id, at, role, action, target, reason, detail)"
			" VALUES ($1, clock_timestamp(), $2, $3, $4, $5, $6)",
			SQL_INT8(sequence_next(store_lookup("intervention_id_seq"))),
			SQL_CSTRING(GetUserNameFromId(GetUserId(), false)), SQL_CSTRING(action), SQL_CSTRING(target),
			SQL_TEXT(reason), SQL_CSTRING(detail));
}
