/*
 * log.h
 *	  Messages on standard error, and exit codes.
 *
 * A message is always one line, whatever its arguments hold, and every secret
 * given to log_hide() is blanked out of it. Main thread only.
 */
#ifndef RELAY_LOG_H
#define RELAY_LOG_H

#include <stdarg.h>

#define PRINTF_LIKE(string, first) __attribute__((format(printf, string, first)))

typedef enum ExitCode
{
	EXIT_DONE = 0,
	EXIT_INTERNAL = 1,	 /* out of memory, or a system call failed */
	EXIT_USAGE = 2,		 /* a bad flag, URL or secret */
	EXIT_DATABASE = 3,	 /* no connection, extension, subscription or privilege */
	EXIT_SINK = 4,		 /* the sink can never work as it is set up */
	EXIT_INTERRUPTED = 5 /* --drain was stopped before it was done */
} ExitCode;

extern void log_info(const char *format, ...) PRINTF_LIKE(1, 2);
extern void log_warning(const char *format, ...) PRINTF_LIKE(1, 2);
extern void log_error(const char *format, ...) PRINTF_LIKE(1, 2);

/* Logs an error and exits at once. Once events are leased, use sink_fatal(). */
extern _Noreturn void fatal(ExitCode code, const char *format, ...) PRINTF_LIKE(2, 3);

/* Draws a line that the next message overwrites; log_end_progress() keeps it. */
extern void log_progress(const char *format, ...) PRINTF_LIKE(1, 2);
extern void log_end_progress(void);

/* Keeps this text out of every later message. NULL is ignored. */
extern void log_hide(const char *secret);

/*
 * Formats one line of printable ASCII, of bounded length and without secrets,
 * which a database of any encoding can store. The caller frees it.
 */
extern char *format_reason(const char *format, va_list arguments) PRINTF_LIKE(1, 0);

#endif
