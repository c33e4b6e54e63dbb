/*
 * version.c
 *	  Whether this database's extension is as new as the library.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/pg_extension.h"
#include "core/invalidation.h"
#include "core/version.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/rel.h"

static bool known_updated = false;

/* pg_extension sends no invalidations, but dropping the extension or rolling its update back changes tables. */
static void
forget_version(Oid relation)
{
	known_updated = false;
}

/* NULL if the extension is not installed. */
static char *
installed_version(void)
{
	Relation catalog = table_open(ExtensionRelationId, AccessShareLock);
	char *version = NULL;
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;
	bool isnull;

	ScanKeyInit(&key, Anum_pg_extension_extname, BTEqualStrategyNumber, F_NAMEEQ, CStringGetDatum("outbox"));
	scan = systable_beginscan(catalog, ExtensionNameIndexId, true, NULL, 1, &key);
	tuple = systable_getnext(scan);
	if (tuple != NULL)
		version =
			TextDatumGetCString(heap_getattr(tuple, Anum_pg_extension_extversion, RelationGetDescr(catalog), &isnull));
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return version;
}

bool
extension_is_updated(void)
{
	if (!known_updated)
	{
		const char *version = installed_version();

		watch_relations(forget_version);
		known_updated = version != NULL && strcmp(version, OUTBOX_VERSION) == 0;
	}
	return known_updated;
}

void
require_updated_extension(void)
{
	const char *version;

	if (extension_is_updated() || (version = installed_version()) == NULL)
		return;
	ereport(ERROR,
			(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			 errmsg("extension \"outbox\" must be updated in this database"),
			 errdetail("The database has version %s, and the library is version %s.", version, OUTBOX_VERSION),
			 errhint("Run ALTER EXTENSION outbox UPDATE.")));
}
