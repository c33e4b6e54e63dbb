/*
 * listener.h
 *	  Waking the backends that sleep until an event of some topic is published.
 *
 * This only makes them prompt.  A listener must poll too: it is not woken by a
 * prepared transaction, on a standby, or when there is no room for it.  It may
 * also be woken by an event that is not for it.
 */
#ifndef OUTBOX_LISTENER_H
#define OUTBOX_LISTENER_H

/* A set of topics, as bits of their hashes.  Join sets with "|". */
typedef uint64 TopicBits;

/* Call it from _PG_init(). */
extern void listeners_init(void);

/* Says that this transaction has published on the topic.  Its commit wakes the listeners for that. */
extern void listeners_note_topic(const text *topic);

/* Covers all topics that match the pattern. */
extern TopicBits topic_bits_of_pattern(const text *pattern);

/*
 * The first transaction that commits such an event from now on sets this backend's
 * latch, and ends the listening.  Look for events after this call, and then sleep.
 */
extern void listen_for(TopicBits topics);

/* False once a commit has ended the listening, and also if there was no room to listen. */
extern bool is_listening(void);

/* Gives up this backend's place among the listeners.  The end of its transaction does the same. */
extern void stop_listening(void);

#endif
