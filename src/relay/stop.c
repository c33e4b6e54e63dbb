/*
 * stop.c
 *	  Why and how urgently the relay is ending.
 */
#include "postgres_fe.h"

#include "relay/stop.h"

#include <signal.h>

#include "relay/loop.h"

static volatile sig_atomic_t signal_count;
static ExitCode exit_code = EXIT_DONE;

static void
handle_stop_signal(int unused)
{
	signal_count = signal_count == 0 ? 1 : 2;
}

void
stop_catch_signals(void)
{
	struct sigaction stop = {.sa_handler = handle_stop_signal};
	struct sigaction ignore = {.sa_handler = SIG_IGN};

	sigaction(SIGTERM, &stop, NULL);
	sigaction(SIGINT, &stop, NULL);

	/* A write that fails must return, so that the leases can be handed back. */
	sigaction(SIGPIPE, &ignore, NULL);
	sigaction(SIGXFSZ, &ignore, NULL);
}

void
stop_with_error(ExitCode code, const char *format, ...)
{
	va_list arguments;
	char *reason;

	if (exit_code != EXIT_DONE)
		return;
	va_start(arguments, format);
	reason = format_reason(format, arguments);
	va_end(arguments);
	log_error("%s", reason);
	free(reason);
	exit_code = code;
	waiter_wake_at(loop_waiter(), 0);
}

bool
stop_is_requested(void)
{
	return signal_count > 0 || exit_code != EXIT_DONE;
}

bool
stop_is_urgent(void)
{
	return signal_count > 1 || exit_code == EXIT_SINK;
}

ExitCode
stop_exit_code(void)
{
	return exit_code;
}
