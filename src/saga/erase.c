/*
 * erase.c
 *	  Removing finished sagas, or the data that they hold.
 */
#include "postgres.h"

#include "commands/command.h"
#include "commands/failure.h"
#include "commands/purge.h"
#include "core/ids.h"
#include "core/names.h"
#include "core/sql.h"
#include "repair/erase.h"
#include "saga/erase.h"

/*
 * Commands have no key, so this reads the log once.  A reply names only its
 * command, whose id the history has even after the command was purged.
 */
static void
erase_commands_and_replies(const Saga *saga)
{
	FoundEvents events = find_by_positions(sql_run_latest(
		"WITH found AS MATERIALIZED ("
		"  SELECT position, topic = $2 AS is_reply, payload ->> 'command_id' AS command_id FROM outbox.event"
		"  WHERE topic = $2 OR (payload ->> 'reply_to' = $2 AND payload ->> 'saga_id' = $1::text))"
		" SELECT position FROM found WHERE NOT is_reply OR command_id IN ("
		"  SELECT command_id FROM found WHERE NOT is_reply"
		"  UNION SELECT command_id FROM outbox.saga_log WHERE saga_id = $1)"
		" ORDER BY position",
		SQL_UUID(&saga->id), SQL_CSTRING(SAGA_REPLY_TOPIC)));

	(void) events_erase(&events);
	for (int i = 0; i < events.count; i++)
		failure_clear(SAGA_REPLY_TOPIC, cstring_to_text(uuid_to_cstring(found_id(&events.items[i]))));
}

void
saga_erase(const Saga *saga)
{
	static const char *const statements[] = {
		"UPDATE outbox.saga SET input = 'null', cause = NULL, refusal = NULL, erased_at = now() WHERE id = $1",
		"UPDATE outbox.saga_step SET result = NULL, error = NULL, refusal = NULL, signal_result = NULL"
		" WHERE saga_id = $1",
		"UPDATE outbox.saga_log SET error = NULL, refusal = NULL WHERE saga_id = $1 AND error IS NOT NULL",
		"DELETE FROM outbox.saga_held_reply WHERE saga_id = $1",
		"DELETE FROM outbox.failed_item WHERE item = $1::text",

		/* A participant in this database keeps each result, to answer a repeat with it. */
		"UPDATE outbox.saga_barrier SET result = NULL"
		" WHERE step_id IN (SELECT id::text FROM outbox.saga_step WHERE saga_id = $1)",
	};

	for (size_t i = 0; i < lengthof(statements); i++)
		sql_run_latest(statements[i], SQL_UUID(&saga->id));
	erase_commands_and_replies(saga);
}

/* Nothing moves a finished saga, so this needs no saga's lock. */
static int
purge_sagas_named(const text *name, TimestampTz cutoff, int limit)
{
	return (int) sql_run("WITH old (ids) AS (SELECT ARRAY(SELECT id FROM outbox.saga"
						 "  WHERE name = $1 AND finished_at <= $2 ORDER BY finished_at LIMIT $3)),"
						 " steps AS (DELETE FROM outbox.saga_step WHERE saga_id = ANY ((TABLE old)::uuid[])),"
						 " history AS (DELETE FROM outbox.saga_log WHERE saga_id = ANY ((TABLE old)::uuid[]))"
						 " DELETE FROM outbox.saga WHERE id = ANY ((TABLE old)::uuid[])",
						 SQL_TEXT(name), SQL_TIME(cutoff), SQL_INT4(limit))
		->count;
}

bool
sagas_purge(void)
{
	static ScopePurge purge = {
		.name = "saga purge",
		.next_scope = "SELECT min(name) FROM outbox.saga_definition WHERE name > $1",
		.retention_prefix = RESERVED_PREFIX "saga.",
		.purge = purge_sagas_named};

	return purge_by_scope(&purge);
}
