/*
 * tcc.h
 *	  The coordinator's side of TCC: votes, commands and their replies.
 */
#ifndef OUTBOX_TCC_H
#define OUTBOX_TCC_H

#include "commands/protocol.h"

/* The view global_branches knows this name too. */
#define TCC_COMMANDS_TASK "tcc commands"

extern const Protocol tcc_protocol;

/* Defines TCC's settings and registers the protocol.  Call it when the library loads. */
extern void tcc_init(void);

/*
 * Sends a batch of the commands that are due: that transaction's, or with NULL
 * anybody's.  Each fails alone.  Says whether more may be due.
 */
extern bool tcc_send_due(const pg_uuid_t *global_id);

/* When the next command is due, or DT_NOEND. */
extern TimestampTz tcc_next_send(void);

/* Applies a batch of replies, and says whether more may be waiting. */
extern bool tcc_apply_replies(void);

#endif
