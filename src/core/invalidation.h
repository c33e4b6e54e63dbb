/*
 * invalidation.h
 *	  Telling the extension's caches that a relation has changed.
 */
#ifndef OUTBOX_INVALIDATION_H
#define OUTBOX_INVALIDATION_H

/* Gets the relation that changed, or InvalidOid if any may have.  It must not read the catalogs. */
typedef void (*RelationWatcher)(Oid relation);

/*
 * Has the function called at each relcache invalidation from now on.  Asking
 * twice does no harm.  Use this instead of CacheRegisterRelcacheCallback():
 * all of a backend's libraries share ten slots, and one more is FATAL.
 */
extern void watch_relations(RelationWatcher watcher);

#endif
