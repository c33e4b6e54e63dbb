/*
 * snapshots.h
 *	  Finding the transaction that holds vacuum back.
 */
#ifndef OUTBOX_SNAPSHOTS_H
#define OUTBOX_SNAPSHOTS_H

extern void snapshots_define_settings(void);

#endif
