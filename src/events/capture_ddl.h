/*
 * capture_ddl.h
 *	  Keeping a table's capture complete and safe as the table changes.
 */
#ifndef OUTBOX_CAPTURE_DDL_H
#define OUTBOX_CAPTURE_DDL_H

/*
 * Gives a TRUNCATE trigger to the table, or to each of its partitions, if its
 * deletes are captured, and takes it away if not.  Where nothing has to change,
 * no writer is kept waiting.
 */
extern void capture_sync_truncate_triggers(Oid table);

/* Whether the table, one of its partitions or one of its ancestors has row security or a column grant. */
extern bool capture_table_is_restricted(Oid table);

#endif
