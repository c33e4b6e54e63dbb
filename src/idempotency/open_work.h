/*
 * open_work.h
 *	  What a transaction has begun and must finish before it commits.
 *
 * While any is open, COMMIT and PREPARE TRANSACTION raise OB004.
 * Open work follows subtransactions: rolling back the opening forgets it,
 * and rolling back only the closing opens it again.
 */
#ifndef OUTBOX_OPEN_WORK_H
#define OUTBOX_OPEN_WORK_H

/* Define one static const for each kind. */
typedef struct OpenWorkKind
{
	const char *noun;	   /* what the key is, as "key" */
	const char *opened_by; /* the SQL functions, as "claim" and "complete" */
	const char *closed_by;

	/*
	 * Optional.  Called once the closing can no longer be rolled back without
	 * the opening, under the resource owner of the subtransaction that now has
	 * both.  It must not fail.
	 */
	void (*settled)(void *data);

	/* The most that a transaction may have open.  0 is a limit that suits work which keeps a lock meanwhile. */
	int limit;
} OpenWorkKind;

/*
 * None may be open for this kind, scope and key.  Returns "size" zeroed bytes
 * that last as long as the work does.  Raises 54000 past the kind's limit.
 */
extern void *open_work_begin(const OpenWorkKind *kind, const text *scope, const text *key, Size size);

/* Those bytes, or NULL if no such work is open. */
extern void *open_work_find(const OpenWorkKind *kind, const text *scope, const text *key);

/* Takes what open_work_begin() or open_work_find() returned, and may free it. */
extern void open_work_finish(void *data);

/* How much is open, or could be opened again by a rollback to a savepoint. */
extern int open_work_count(void);

/* Raises OB004 if anything is open, as COMMIT would. */
extern void open_work_require_finished(void);

#endif
