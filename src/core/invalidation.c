/*
 * invalidation.c
 *	  The extension's one relcache callback.
 */
#include "postgres.h"

#include "core/invalidation.h"
#include "utils/inval.h"

static RelationWatcher watchers[16];
static size_t nwatchers = 0;

static void
relation_changed(Datum arg, Oid relation)
{
	for (size_t i = 0; i < nwatchers; i++)
		watchers[i](relation);
}

void
watch_relations(RelationWatcher watcher)
{
	for (size_t i = 0; i < nwatchers; i++)
	{
		if (watchers[i] == watcher)
			return;
	}
	if (nwatchers == lengthof(watchers))
		elog(ERROR, "too many watchers of relations");
	if (nwatchers == 0)
		CacheRegisterRelcacheCallback(relation_changed, (Datum) 0);
	watchers[nwatchers++] = watcher;
}
