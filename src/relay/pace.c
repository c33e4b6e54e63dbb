/*
 * pace.c
 *	  How fast a route may send, given --rate and what its destination has said.
 */
#include "postgres_fe.h"

#include "relay/pace.h"

#include "core/backoff.h"
#include "relay/loop.h"

#define FIRST_PAUSE_MS 100

/* What waits must follow within a minute of an outage's end. */
#define LONGEST_AWAY_PAUSE_MS 55000

/* That takes two of these: one until a probe succeeds, and one until the other events are due. */
#define LONGEST_RETRY_PAUSE_MS 25000

/* Sends may catch up on this much lateness of the loop. */
#define RATE_SLACK_US 5000

int64_t
backoff_ms(int failures, int longest_ms)
{
	int64_t ceiling = backoff_delay(FIRST_PAUSE_MS, longest_ms, failures);

	return ceiling / 2 + random() % (ceiling / 2 + 1);
}

bool
pace_take_send(Pace *pace, int rate, int64_t now)
{
	if (rate == 0)
		return true;
	if (now < pace->next_send)
		return false;

	/* The slack is paid for by a longer interval, so that no second has more than its events. */
	pace->next_send = Max(pace->next_send, now - RATE_SLACK_US) + (1000000 + RATE_SLACK_US + rate - 1) / rate;
	return true;
}

/* An answer to something that was sent before the outage does not show that it is over. */
static bool
note_answer(Pace *pace, int64_t sent_at)
{
	pace->downs = 0;
	if (pace->away_since == 0 || sent_at <= pace->away_since)
		return false;
	pace->away_since = 0;
	pace->pauses = 0;
	return true;
}

bool
pace_note_refused(Pace *pace, int64_t sent_at)
{
	pace->retry_probes = 0;
	pace->retry_probe_at_ms = 0;
	return note_answer(pace, sent_at);
}

bool
pace_note_confirmed(Pace *pace, int64_t sent_at)
{
	pace->confirmations++;
	pace->last_success = Max(pace->last_success, sent_at);
	pace->is_stalled = false;
	return pace_note_refused(pace, sent_at);
}

void
pace_note_doubt(Pace *pace, int64_t sent_at)
{
	pace->is_stalled = true;
	(void) note_answer(pace, sent_at);
}

void
pace_note_away(Pace *pace)
{
	int64_t until = now_ms() + backoff_ms(++pace->pauses, LONGEST_AWAY_PAUSE_MS);

	if (pace->away_since == 0)
		pace->away_since = now_us();
	pace->paused_until_ms = Max(pace->paused_until_ms, until);
}

bool
pace_take_retry_probe(Pace *pace)
{
	int64_t now = now_ms();

	if (now < pace->retry_probe_at_ms)
		return false;
	pace->retry_probe_at_ms = now + backoff_ms(++pace->retry_probes, LONGEST_RETRY_PAUSE_MS);
	return true;
}

int
pace_retry_in_ms(const Pace *pace)
{
	int64_t until_probe = pace->retry_probe_at_ms - now_ms() + 1;

	return (int) Max(until_probe, FIRST_PAUSE_MS);
}
