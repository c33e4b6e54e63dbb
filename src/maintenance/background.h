/*
 * background.h
 *	  What the launcher and the workers have in common: their settings, and how they are started.
 */
#ifndef OUTBOX_BACKGROUND_H
#define OUTBOX_BACKGROUND_H

#include "maintenance/mailbox.h"
#include "postmaster/bgworker.h"

/* The upper limit of outbox.max_step_workers. */
#define MAX_STEP_WORKERS 32

/* outbox.maintenance_worker, outbox.max_workers and outbox.max_step_workers */
extern bool worker_enabled;
extern int max_workers;
extern int max_step_workers;

/* Defines the settings and, when the library is being preloaded, registers the launcher. */
extern void background_init(void);

/* Raises no error, so it can run after a commit.  A failure shows in outbox.health. */
extern void background_start_launcher(void);

/* Whether the launcher came with the server, and so looks at every database unasked. */
extern bool background_is_preloaded(void);

typedef enum WorkerType
{
	MAIN_WORKER, /* one for each database that is being maintained */
	STEP_WORKER	 /* started by that one, for the functions of sagas */
} WorkerType;

/* A worker that this process has started. */
typedef struct ChildWorker
{
	BackgroundWorkerHandle *handle; /* NULL if there is none */
	MailboxId mailbox;
} ChildWorker;

/* False if there is no free process or mailbox.  The caller's latch is set when the worker ends. */
extern bool child_start(ChildWorker *child, WorkerType type, Oid database, Oid database_owner);

/* If the worker has ended, forgets it and gives its report. */
extern bool child_has_ended(ChildWorker *child, WorkerReport *report);

/* A worker begins with this.  It returns only once it is connected to the mailbox's database. */
extern void background_connect(MailboxId mailbox);

#endif
