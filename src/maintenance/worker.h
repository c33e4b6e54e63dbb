/*
 * worker.h
 *	  What the launcher and the workers that it starts share.
 */
#ifndef OUTBOX_WORKER_H
#define OUTBOX_WORKER_H

#include "port/atomics.h"

#define MAX_WORKERS 256

/* Why a worker ended. */
typedef enum WorkerOutcome
{
	WORKER_FAILED,	   /* an error or a signal */
	WORKER_LEFT,	   /* the launcher asked it to, or the extension changed */
	WORKER_NOT_NEEDED, /* no extension here, or maintenance is switched off */
	WORKER_TOO_EARLY   /* a restore is running */
} WorkerOutcome;

/* The launcher fills a slot before it starts the worker, and reads the outcome after it has ended. */
typedef struct WorkerSlot
{
	Oid database;
	pg_atomic_uint32 leave;
	WorkerOutcome outcome;
} WorkerSlot;

typedef struct WorkerState
{
	pg_atomic_uint32 installations; /* counts committed CREATE EXTENSIONs */
	WorkerSlot slots[MAX_WORKERS];
} WorkerState;

/* In shared memory; NULL unless the library is preloaded. */
extern WorkerState *worker_state;

/* outbox.maintenance_worker */
extern bool worker_enabled;

#endif
