/*
 * mailbox.h
 *	  How a commit reaches the processes that maintain its database.
 *
 * Each such process has a mailbox in shared memory, which holds the earliest
 * time that anybody has asked for, for each kind of work.  A database that has
 * no worker's mailbox leaves a request for the launcher instead.
 */
#ifndef OUTBOX_MAILBOX_H
#define OUTBOX_MAILBOX_H

#include "core/task.h"
#include "nodes/pg_list.h"

/* The upper limit of outbox.max_workers. */
#define MAX_WORKERS 256

/* An id is not used twice, so a process may safely name a mailbox that another has closed. */
typedef uint32 MailboxId;

#define NO_MAILBOX 0

typedef struct Mail
{
	TimestampTz due[WORK_KINDS]; /* DT_NOEND for a kind that nobody has asked for */
	bool leave;					 /* the reader should end soon */
} Mail;

/* What the launcher learns when it closes the mailbox of a worker that has ended. */
typedef struct WorkerReport
{
	bool failed;
	bool has_unread_mail;
	TimestampTz return_at; /* when the database needs a worker again, or DT_NOEND */
} WorkerReport;

typedef struct WorkerRequest
{
	Oid database;
	bool has_work; /* otherwise a call has only shown that the database has the extension */
} WorkerRequest;

/* Reserves or attaches the shared memory.  If there is none to be had, no mailbox can be opened. */
extern void mailboxes_init(void);

/* Returns NO_MAILBOX if none is free.  Each database has at most one that is "for_worker". */
extern MailboxId mailbox_open(Oid database, bool for_worker);

/* Has this process's latch set by new mail.  Returns the database, or InvalidOid if the mailbox is closed. */
extern Oid mailbox_listen(MailboxId id);

/* Empties the mailbox.  One that is closed says to leave. */
extern Mail mailbox_take(MailboxId id);

extern void mailbox_put(MailboxId id, WorkKind kind, TimestampTz due);
extern void mailbox_ask_to_leave(MailboxId id);

/* Since when the reader has been at its current round of tasks, or DT_NOEND between rounds. */
extern void mailbox_set_busy_since(MailboxId id, TimestampTz since);
extern TimestampTz mailbox_busy_since(MailboxId id);

/* A worker that listened, and ends without calling this, has failed. */
extern void mailbox_sign_off(MailboxId id, TimestampTz return_at);

extern WorkerReport mailbox_close(MailboxId id);

/*
 * Puts the times into each mailbox of this database.  If none is a worker's,
 * and "wants_worker", it leaves a request.  Returns true if the caller must then
 * start the launcher.  It raises no error, so it can run after a commit.
 */
extern bool mailboxes_post(const TimestampTz *due, bool wants_worker);

/* Makes this process the launcher.  False if there is one already. */
extern bool launcher_register(void);

/* Gives that up, and closes the workers' mailboxes.  Unless "force", it refuses while a request is waiting. */
extern bool launcher_unregister(bool force);

/* Returns a list of WorkerRequest.  "lost" is set if there may have been more, for any database. */
extern List *launcher_take_requests(bool *lost);

/* Records whether the last attempt to start a process left the server without any worker. */
extern void note_lack_of_processes(bool lacking);

/* Why no background worker can run on this server, or NULL. */
extern const char *worker_shortage(void);

#endif
