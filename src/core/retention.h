/*
 * retention.h
 *	  How long each scope remembers.  Times are in microseconds.
 *
 * The retentions are cached, so asking is cheap.
 */
#ifndef OUTBOX_CORE_RETENTION_H
#define OUTBOX_CORE_RETENTION_H

/* The scope's own retention, or 0 if it has none. */
extern int64 retention_set_for(const text *scope);

/* The retention of scope '*', which applies to every scope that has none of its own. */
extern int64 retention_default(void);

/* The scope's own retention, or else the default. */
extern int64 retention_of(const text *scope);

/* The shortest retention that any scope has. */
extern int64 retention_shortest(void);

#endif
