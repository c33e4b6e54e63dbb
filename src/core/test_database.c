/*
 * test_database.c
 *	  The mark that outbox.set_testing() puts on a database for an application's tests.
 */
#include "postgres.h"

#include "core/invalidation.h"
#include "core/sql.h"
#include "core/test_database.h"
#include "core/version.h"

static Oid mark_table = InvalidOid;
static bool is_cached = false;
static bool is_marked = false;
static uint64 invalidations = 0;

static void
relation_changed(Oid relation)
{
	if (!OidIsValid(relation) || relation == mark_table || !is_cached)
	{
		is_cached = false;
		invalidations++;
	}
}

bool
database_is_for_tests(void)
{
	uint64 before = invalidations;
	SqlResult *found;

	if (is_cached)
		return is_marked;
	if (!extension_is_updated())
		return false;

	watch_relations(relation_changed);
	found = sql_run_latest("SELECT 'outbox.testing_mark'::regclass::oid, EXISTS (SELECT FROM outbox.testing_mark)");
	mark_table = DatumGetObjectId(sql_datum(found, 0, 0));
	is_marked = sql_bool(found, 0, 1);
	is_cached = invalidations == before;
	return is_marked;
}
