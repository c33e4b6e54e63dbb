/*
 * lease_limit.h
 *	  Keeping a subscription within its max_leases.
 */
#ifndef OUTBOX_LEASE_LIMIT_H
#define OUTBOX_LEASE_LIMIT_H

#include "delivery/lane.h"

/* The right to open one lease.  Start from zeroes. */
typedef struct LeasePermit
{
	bool granted;
	uint64 lock; /* that shows it to other transactions, or 0 */
} LeasePermit;

/* Asks for the permit, unless it is granted already.  The caller has locked the lane, which has "open" leases. */
extern bool lease_permit_request(LeasePermit *permit, const Lane *lane, int open);

/* Gives back a permit that was not used.  One that was used lasts until the transaction ends. */
extern void lease_permit_return(const LeasePermit *permit);

#endif
