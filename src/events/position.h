/*
 * position.h
 *	  Handing out positions in the log, and knowing which can still be filled.
 */
#ifndef OUTBOX_POSITION_H
#define OUTBOX_POSITION_H

#include "core/store.h"

/* How far a read may go. */
typedef struct LogExtent
{
	int64 last;	   /* no higher position had been taken */
	int64 settled; /* up to here, a position with no index entry will never get one */
} LogExtent;

/* Enters the gate and takes a position.  Call gate_leave() as soon as the row is indexed. */
extern int64 position_take(Store *log);

/* Tells readers that the position just taken has its index entry.  An abort does the same. */
extern void gate_leave(void);

/* The last position taken. */
extern int64 position_last(void);

/* The highest position that this backend has found settled, in log_extent(), or 0. */
extern int64 position_settled(void);

/* How far a read that starts now may go.  It never waits.  Call it before the scan that relies on it. */
extern LogExtent log_extent(void);

/* Raises an error if the sequence has fallen behind a position that was in use. */
extern void position_check_reached(int64 position);

#endif
