/*
 * finished.h
 *	  Purging the global transactions that have finished.
 *
 * Each protocol purges its own, since only it knows when a branch's record is no longer needed.
 */
#ifndef OUTBOX_FINISHED_H
#define OUTBOX_FINISHED_H

#include "commands/failure.h"
#include "commands/protocol.h"

#define GLOBAL_PURGE_PERIOD_MS 20000

/*
 * The query that global_find_finished() takes.  A transaction goes when each of
 * its branches has finished, needs no operator, and meets the SQL condition.
 */
#define SELECT_FINISHED(condition) \
	"SELECT id::text, id FROM outbox.global_transaction g WHERE decided_at < $1 AND protocol = $2" \
	" AND (SELECT bool_and(finished_at IS NOT NULL AND finished_at < $1 AND NOT mixed AND NOT in_doubt" \
	"   AND (" condition ")) FROM outbox.global_branch WHERE global_id = g.id) IS NOT FALSE" \
	" AND " ITEM_MAY_RUN("$3", "id::text") " ORDER BY decided_at LIMIT 200"

/* A batch of the protocol's transactions whose retention had ended by that time. */
extern SqlResult *global_find_finished(const Protocol *protocol, const char *query, TimestampTz as_of);

/* Deletes them, each failing alone, and says whether to look for more. */
extern bool global_delete_finished(const SqlResult *finished);

#endif
