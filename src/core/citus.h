/*
 * citus.h
 *	  Where this database stands in a Citus cluster.
 *
 * Each node has a log and subscriptions of its own.  Keys, versions, sagas and
 * global transactions live on the coordinator alone: a retry can reach any
 * node, and a tenant's shard can move, so no worker could answer for them.
 */
#ifndef OUTBOX_CITUS_H
#define OUTBOX_CITUS_H

#include "utils/relcache.h"

typedef enum CitusRole
{
	CITUS_NONE,
	CITUS_COORDINATOR,
	CITUS_WORKER
} CitusRole;

/* Costs nothing on a server without Citus, and is cached on one with it. */
extern CitusRole citus_role(void);

/* Raises 55000 if one of the extension's tables was handed to Citus, since the code would see only a part of it. */
extern void citus_require_local_tables(void);

/* Raises 0A000 on a worker.  "what" is plural, as in "idempotency keys". */
extern void citus_require_coordinator(const char *what);

/* Whether Citus keeps the rows of that table in shards. */
extern bool citus_manages(Oid table);

/*
 * Call it before creating a trigger on a table.  Raises 55000 for a Citus table without the setting that it needs,
 * and 0A000 for one that would fire the trigger on several copies of a row.
 */
extern void citus_prepare_for_trigger(Relation table);

#endif
