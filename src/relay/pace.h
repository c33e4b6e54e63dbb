/*
 * pace.h
 *	  How fast a route may send, given --rate and what its destination has said.
 *
 * A route is in one of three conditions:
 *
 *		working	everything goes at full rate.
 *		stalled	an event has failed in doubt, and none has been confirmed since.
 *				Events that were never tried go at full rate, and retries as probes.
 *		away	nothing gets through. Everything goes as probes.
 *
 * A probe is a single event after a pause that doubles each time.
 */
#ifndef RELAY_PACE_H
#define RELAY_PACE_H

/* All zeroes is a route that works. Times are now_us(), unless their names end in _ms. */
typedef struct Pace
{
	int64_t next_send;		 /* by --rate */
	int64_t paused_until_ms; /* nothing is leased or sent before this */
	int64_t asked_until_ms;	 /* the part of that pause that the destination asked for */
	int64_t last_success;	 /* when the most recently sent of the confirmed events was sent */
	int64_t confirmations;

	int downs;			/* in a row */
	int64_t away_since; /* 0 if it is not away */
	int pauses;

	bool is_stalled;
	int retry_probes;
	int64_t retry_probe_at_ms;
} Pace;

/* Whether --rate allows one more event now, which then counts. If not, next_send says when. */
extern bool pace_take_send(Pace *pace, int rate, int64_t now);

/* The destination has answered for an event that was sent at this time. True if that ends an outage. */
extern bool pace_note_confirmed(Pace *pace, int64_t sent_at);
extern bool pace_note_refused(Pace *pace, int64_t sent_at);
extern void pace_note_doubt(Pace *pace, int64_t sent_at);

/* Begins an outage, or lengthens its pause after a probe that failed. */
extern void pace_note_away(Pace *pace);

/* While stalled: whether a retry may go now as the probe, which then counts. */
extern bool pace_take_retry_probe(Pace *pace);

/* How long an event that is set aside now should stay in the database. */
extern int pace_retry_in_ms(const Pace *pace);

/* A pause after this many failures in a row: doubling from 0.1 s, capped and jittered. */
extern int64_t backoff_ms(int failures, int longest_ms);

#endif
