/*
 * sequence.h
 *	  The extension's sequences, used without a trace in the caller's session.
 *
 * nextval() changes what lastval() returns, and applications rely on lastval()
 * after an INSERT that fired one of our triggers.  So the extension never calls
 * nextval(), and never lets a serial or identity column take its default.
 */
#ifndef OUTBOX_SEQUENCE_H
#define OUTBOX_SEQUENCE_H

/*
 * Takes the next value as nextval() does, with the same lock, but checks no
 * privilege and leaves lastval() and currval() alone.  The caller must store
 * the value in a logged table: that commit is what makes it survive a crash.
 */
extern int64 sequence_next(Oid sequence);

/*
 * The same, but only if the sequence has a value in reserve, and otherwise false.  It has none
 * after setval(), ALTER SEQUENCE or a crash, nor for one call in 33.
 */
extern bool sequence_next_in_reserve(Oid sequence, int64 *value);

/* The last value that was taken, or one less than the value that the sequence was set to give next. */
extern int64 sequence_last(Oid sequence);

#endif
