/*
 * merge.h
 *	  Refusing a MERGE that would get past a deduplicated table's keys.
 */
#ifndef OUTBOX_GUARDS_MERGE_H
#define OUTBOX_GUARDS_MERGE_H

#include "executor/execdesc.h"

/* Call it as any query ends.  By then the table's triggers have loaded the library, if they are ours. */
extern void merge_check(const QueryDesc *query);

#endif
