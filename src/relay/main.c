/*
 * main.c
 *	  outbox-relay: carries the events of a subscription to another system.
 *
 * docs/internals/relay.md describes the parts and why no event is lost.
 */
#include "postgres_fe.h"

#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

#include "relay/dispatch.h"
#include "relay/loop.h"
#include "relay/maintain.h"
#include "relay/source.h"
#include "relay/stop.h"

/* After a signal, the sink gets this long to answer, and then the database. */
#define SINK_GRACE_MS 4000
#define DATABASE_GRACE_MS 4000

#define PROGRESS_INTERVAL_MS 200

static const Options *options;

/*
 * A closed standard descriptor would be given to the next socket, and events
 * or messages written to that. Writing to the stand-in fails, as it should.
 */
static void
reserve_standard_descriptors(void)
{
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
	{
		if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDONLY) < 0)
			fatal(EXIT_INTERNAL, "could not open /dev/null: %s", strerror(errno));
	}
}

static bool
is_drained(void)
{
	if (options->subscription != NULL)
		return source_is_drained();
	return options->drain && maintain_has_run_since(0);
}

static void
show_progress(bool is_last)
{
	static int64_t started_at;
	static int64_t shown_at;
	int64_t now = now_ms();

	if (started_at == 0)
		started_at = shown_at = now;
	if (is_last || now - shown_at >= PROGRESS_INTERVAL_MS)
	{
		log_progress("%" PRId64 " events delivered in %.1f s", dispatch_confirmed_count(),
					 (double) (now - started_at) / 1000);
		shown_at = now;
	}
}

/* Winds down once a stop is requested, and returns whether that is over. */
static bool
has_stopped(void)
{
	static int64_t requested_at;
	int64_t now = now_ms();

	if (!stop_is_requested())
		return false;
	if (requested_at == 0)
		requested_at = now;
	if (stop_is_urgent() || now >= requested_at + SINK_GRACE_MS)
		dispatch_close();
	if (!source_holds_events())
		return true;
	if (now < requested_at + SINK_GRACE_MS + DATABASE_GRACE_MS)
	{
		waiter_wake_at(loop_waiter(), now + 50);
		return false;
	}
	log_warning("could not hand back every lease: those events come again when it expires");
	return true;
}

static void
run_one_turn(void)
{
	/* The database goes first, so that it works while events are being sent. */
	if (options->subscription != NULL)
		source_act();
	dispatch_send();
	if (options->maintain)
		maintain_act();

	loop_sleep();

	dispatch_collect();
	if (options->subscription != NULL)
		source_collect();
	if (options->maintain)
		maintain_collect();
}

int
main(int argc, char **argv)
{
	bool shows_progress;

	reserve_standard_descriptors();
	options = options_parse(argc, argv);
	stop_catch_signals();
	source_open(options);
	maintain_open(options);
	if (options->subscription != NULL)
		dispatch_open(options);

	/* Progress would be mixed into events that go to the same terminal. */
	shows_progress = options->drain && options->subscription != NULL && isatty(STDERR_FILENO) &&
					 !(strcasecmp(options->sink, "stdout") == 0 && isatty(STDOUT_FILENO));

	while (!is_drained() && !has_stopped())
	{
		if (shows_progress && !stop_is_requested())
			show_progress(false);
		run_one_turn();
	}
	if (shows_progress && stop_exit_code() == EXIT_DONE)
		show_progress(true);
	log_end_progress();

	dispatch_close();
	source_close();
	maintain_close();
	if (stop_exit_code() == EXIT_DONE && options->drain && !is_drained())
		return EXIT_INTERRUPTED;
	return (int) stop_exit_code();
}
