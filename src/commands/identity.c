/*
 * identity.c
 *	  Which database may act on a global transaction.
 *
 * A copy of the coordinator would time out what the original has committed.  So
 * each record carries the fingerprint of the database that made it, and only
 * that database acts on it.  A dump, a template and pg_upgrade change the
 * fingerprint's identifiers, and a base backup adds a mark; see origin.c.  A disk
 * snapshot looks like a crash, so outbox.coordinator is the switch for that.
 */
#include "postgres.h"

#include "commands/identity.h"
#include "commands/origin.h"
#include "core/access.h"
#include "core/errors.h"
#include "core/intervention.h"
#include "core/sql.h"
#include "core/store.h"
#include "core/task.h"

int prepared_warning_age_ms = 60000;
static bool coordinator_on = true;

void
coordinator_define_settings(void)
{
	DefineCustomBoolVariable("outbox.coordinator", "Lets this database begin, decide and resolve global transactions.",
							 "Turn it off in a disk snapshot of a server that still runs.",
							 &coordinator_on, coordinator_on, PGC_SUSET, 0, NULL, NULL, NULL);
	DefineCustomIntVariable("outbox.prepared_warning_age",
							"The age at which health reports a prepared or overdue transaction.",
							NULL, &prepared_warning_age_ms, prepared_warning_age_ms, 0, INT_MAX,
							PGC_USERSET, GUC_UNIT_MS, NULL, NULL, NULL);
}

/* The table's OID tells a dump that was restored over its own database. */
static const char *
database_identity(void)
{
	return psprintf(UINT64_FORMAT ".%u.%u", GetSystemIdentifier(), MyDatabaseId, store_lookup("global_transaction"));
}

const char *
coordinator_fingerprint(void)
{
	const char *database;

	if (!coordinator_on)
		return "";
	database = database_identity();
	return psprintf("%s%s", database, origin_copy_mark(database));
}

void
coordinator_require_on(void)
{
	if (!coordinator_on)
		ereport(ERROR,
				(errcode(ERRCODE_OUTBOX_WRONG_STATE),
				 errmsg("this database does not coordinate global transactions"),
				 errdetail("outbox.coordinator is off."),
				 errhint("Turn it on, unless this is a copy of a database that still runs.")));
}

const char *
coordinator_fingerprint_to_write(void)
{
	coordinator_require_on();
	origin_record(database_identity());
	return coordinator_fingerprint();
}

/* In a database that has never coordinated, it writes nothing. */
bool
coordinator_record_origin(void)
{
	if (sql_run("SELECT id FROM outbox.global_transaction ORDER BY id DESC LIMIT 1")->count > 0)
		origin_record(database_identity());
	return false;
}

PG_FUNCTION_INFO_V1(outbox_adopt_coordinator);
Datum
outbox_adopt_coordinator(PG_FUNCTION_ARGS)
{
	const char *fingerprint;
	uint64 adopted;

	access_require(CAP_ADMIN, NULL);
	require_writable("adopt_coordinator");
	fingerprint = coordinator_fingerprint_to_write();

	adopted = sql_run("UPDATE outbox.global_transaction SET coordinator = $1 WHERE coordinator <> $1",
					  SQL_CSTRING(fingerprint))
				  ->count;
	sql_run("UPDATE outbox.global_branch SET coordinator = $1 WHERE coordinator <> $1", SQL_CSTRING(fingerprint));
	task_wake(WORK_GLOBAL, DUE_NOW);
	if (adopted > 0)
		intervention_record("adopt_coordinator", fingerprint, NULL,
							psprintf("global transactions adopted: " UINT64_FORMAT, adopted));
	PG_RETURN_VOID();
}

PG_FUNCTION_INFO_V1(outbox_coordinator);
Datum
outbox_coordinator(PG_FUNCTION_ARGS)
{
	access_require(CAP_MONITOR, NULL);
	PG_RETURN_TEXT_P(cstring_to_text(coordinator_fingerprint()));
}

PG_FUNCTION_INFO_V1(outbox_prepared_warning_age);
Datum
outbox_prepared_warning_age(PG_FUNCTION_ARGS)
{
	access_require(CAP_MONITOR, NULL);
	return SQL_DURATION((int64) prepared_warning_age_ms * 1000).value;
}
