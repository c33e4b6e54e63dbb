/*
 * saga.h
 *	  Locking, loading and saving one saga.
 *
 * The rows of a saga's steps, timers and history are written only along with
 * the saga's own row, so that row's lock covers them.
 */
#ifndef OUTBOX_SAGA_H
#define OUTBOX_SAGA_H

#include "saga/state.h"

extern const char *const saga_state_names[];

/* The id of the saga's lock in LOCK_SPACE_SAGA. */
extern uint64 saga_lock_id(const pg_uuid_t *id);

/* Locks and loads it.  NULL if there is none, or, without "wait", if another transaction has it. */
extern Saga *saga_open(const pg_uuid_t *id, bool wait);

/*
 * Locks the key against other starts.  If a saga has the key, saga->row.exists,
 * and only its id and input are read; the input is zero if it was erased.
 */
extern Saga *saga_open_key(text *name, text *key);

/* After saga_open_key() found none, makes one of the latest version, which is yet to be started and saved. */
extern void saga_create(Saga *saga, Datum input);

/* Writes what has changed.  Call it at most once for each opening. */
extern void saga_save(Saga *saga);

/* Releases the lock.  What was saved keeps other transactions out until this one ends. */
extern void saga_close(Saga *saga);

/* Finds the saga that waits for a reply to this command.  It may have moved on by the time it is open. */
extern bool saga_find_by_command(const text *command_id, pg_uuid_t *id);

#endif
