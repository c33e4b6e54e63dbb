/*
 * citus.c
 *	  Where this database stands in a Citus cluster.
 */
#include "postgres.h"

#include "catalog/pg_namespace.h"
#include "core/citus.h"
#include "core/invalidation.h"
#include "core/names.h"
#include "core/sql.h"
#include "utils/lsyscache.h"

static struct
{
	bool valid;
	CitusRole role;
	NameData distributed_table; /* one of ours, or empty */
} cached;

/* Citus sends a relcache invalidation when a node joins a cluster, and when it takes a table over. */
static void
forget_cluster(Oid relation)
{
	cached.valid = false;
}

static void
load_cluster(void)
{
	SqlResult *found;

	/* Citus must be preloaded, so a backend that lacks its settings will never have it. */
	if (GetConfigOption("citus.shard_count", true, false) == NULL)
	{
		cached.valid = true;
		return;
	}
	watch_relations(forget_cluster);
	cached.valid = true;
	cached.role = CITUS_NONE;
	namestrcpy(&cached.distributed_table, "");
	PG_TRY();
	{
		if (OidIsValid(get_relname_relid("pg_dist_local_group", PG_CATALOG_NAMESPACE)))
		{
			found = sql_run_latest("SELECT (SELECT groupid FROM pg_dist_local_group), coalesce(min(relname::text), '')"
								   " FROM pg_class WHERE relnamespace = 'outbox'::regnamespace"
								   " AND oid IN (SELECT logicalrelid FROM pg_dist_partition)");
			cached.role = sql_int4(found, 0, 0) == 0 ? CITUS_COORDINATOR : CITUS_WORKER;
			namestrcpy(&cached.distributed_table, sql_cstring(found, 0, 1));
		}
	}
	PG_CATCH();
	{
		cached.valid = false;
		PG_RE_THROW();
	}
	PG_END_TRY();
}

CitusRole
citus_role(void)
{
	if (!cached.valid)
		load_cluster();
	return cached.role;
}

void
citus_require_local_tables(void)
{
	if (citus_role() != CITUS_NONE && NameStr(cached.distributed_table)[0] != '\0')
		ereport(ERROR,
				(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				 errmsg("table \"outbox.%s\" must not be a Citus table", NameStr(cached.distributed_table)),
				 errdetail("Each node keeps tables of its own in schema outbox."),
				 errhint("Run SELECT undistribute_table('outbox.%s') on the coordinator.",
						 NameStr(cached.distributed_table))));
}

void
citus_require_coordinator(const char *what)
{
	if (citus_role() == CITUS_WORKER)
		ereport(ERROR,
				(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				 errmsg("%s cannot be used on a Citus worker", what),
				 errdetail("They live on the coordinator, where a retry finds them whichever shard it concerns."),
				 errhint("Make this call on the coordinator, and not inside a distributed function.")));
}

bool
citus_manages(Oid table)
{
	return citus_role() != CITUS_NONE &&
		   sql_run_latest("SELECT FROM pg_dist_partition WHERE logicalrelid = $1", SQL_OID(table))->count > 0;
}

/* A reference table counts even while it has one copy, since each new node gets another. */
static bool
has_copies(Oid table)
{
	SqlResult *found = sql_run_latest("SELECT FROM pg_dist_partition WHERE logicalrelid = $1 AND repmodel = 't'"
									  " UNION ALL SELECT FROM pg_dist_shard JOIN pg_dist_placement USING (shardid)"
									  " WHERE logicalrelid = $1 GROUP BY shardid HAVING count(*) > 1",
									  SQL_OID(table));

	return found->count > 0;
}

void
citus_prepare_for_trigger(Relation table)
{
	if (!citus_manages(RelationGetRelid(table)))
		return;
	if (has_copies(RelationGetRelid(table)))
		ereport(ERROR,
				(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				 errmsg("cannot capture Citus table %s, whose rows are copied to several nodes",
						quoted_cstring(RelationGetRelationName(table))),
				 errdetail("Each copy would publish every change, under an id of its own."),
				 errhint("Call outbox.publish() in the transaction that writes to the table.")));
	if (strcmp(GetConfigOption("citus.enable_unsafe_triggers", false, false), "on") != 0)
		ereport(ERROR,
				(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				 errmsg("triggers on Citus table %s need citus.enable_unsafe_triggers",
						quoted_cstring(RelationGetRelationName(table))),
				 errhint("Run SET citus.enable_unsafe_triggers = on, and call this again.")));

	/* After a command that it ran in parallel, Citus would refuse to share a subscription in the same transaction. */
	(void) set_config_option("citus.multi_shard_modify_mode", "sequential", PGC_USERSET, PGC_S_SESSION,
							 GUC_ACTION_LOCAL, true, 0, false);
}
