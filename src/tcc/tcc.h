/*
 * tcc.h
 *	  The coordinator's side of TCC: votes, commands and their replies.
 */
#ifndef OUTBOX_TCC_H
#define OUTBOX_TCC_H

#include "commands/coordinator.h"

/* Refuses a branch whose commands could never be delivered.  The topic and params may be NULL. */
extern void tcc_check_branch(const GlobalRecord *global, const text *branch_id, const text *topic, Datum params);

/* For these two the caller holds the transaction's lock.  The first raises OB006 unless every branch voted yes. */
extern void tcc_require_votes(const GlobalRecord *global);
extern void tcc_send_decision(const GlobalRecord *global);

/* Sends again a batch of the unanswered commands that are due: that transaction's, or with NULL anybody's. */
extern bool tcc_resend(const pg_uuid_t *global_id);

/* Applies a batch of replies.  Like the last, it says whether more may be due. */
extern bool tcc_apply_replies(void);

#endif
