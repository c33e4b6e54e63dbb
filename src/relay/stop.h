/*
 * stop.h
 *	  Why and how urgently the relay is ending.
 */
#ifndef RELAY_STOP_H
#define RELAY_STOP_H

#include <stdbool.h>

#include "relay/log.h"

extern void stop_catch_signals(void);

/* Logs the first error only, which also sets the exit code. */
extern void stop_with_error(ExitCode code, const char *format, ...) pg_attribute_printf(2, 3);

extern bool stop_is_requested(void);

/* Whether events in flight are no longer worth waiting for. */
extern bool stop_is_urgent(void);

/* EXIT_DONE if there was no error. */
extern ExitCode stop_exit_code(void);

#endif
