/*
 * log.h
 *	  Messages on standard error, exit codes, and errors in the settings.
 *
 * A message is always one line, whatever its arguments hold, and every secret
 * given to log_hide() is blanked out of it. Main thread only.
 */
#ifndef RELAY_LOG_H
#define RELAY_LOG_H

typedef enum ExitCode
{
	EXIT_DONE = 0,
	EXIT_INTERNAL = 1,	   /* out of memory, or a system call failed */
	EXIT_USAGE = 2,		   /* a bad flag, file, URL or secret */
	EXIT_DATABASE = 3,	   /* no connection, extension, subscription or privilege */
	EXIT_SINK = 4,		   /* the sink can never work as it is set up */
	EXIT_INTERRUPTED = 5,  /* --drain was stopped before it was done */
	EXIT_EVENTS_FAILED = 6 /* --drain left events that failed */
} ExitCode;

typedef enum LogFormat
{
	LOG_FORMAT_COMMAND, /* as any command complains of its arguments: without the time */
	LOG_FORMAT_TEXT,
	LOG_FORMAT_JSON
} LogFormat;

extern void log_set_format(LogFormat format);

/* Names the route that the following messages are about, or none. Returns the previous name. */
extern const char *log_set_route(const char *name);

extern void log_info(const char *format, ...) pg_attribute_printf(1, 2);
extern void log_warning(const char *format, ...) pg_attribute_printf(1, 2);
extern void log_error(const char *format, ...) pg_attribute_printf(1, 2);

/* A warning that reads "event ID " and then the rest. */
extern void log_event(const char *id, const char *format, ...) pg_attribute_printf(2, 3);

/* Logs an error and exits at once. For a fault of one route, use sink_fatal(). */
extern _Noreturn void fatal(ExitCode code, const char *format, ...) pg_attribute_printf(2, 3);

/*
 * Rejects a flag, key, URL or secret. Like ereport(ERROR) it does not return:
 * it ends the innermost try_settings(), or else the program. What the callers
 * in between have allocated is not freed.
 */
extern _Noreturn void bad_setting(const char *format, ...) pg_attribute_printf(1, 2);

/* Calls the function. Returns NULL, or the message of its bad_setting(), which the caller frees. */
extern char *try_settings(void (*function)(void *argument), void *argument);

/* Draws a line that the next message overwrites; log_end_progress() keeps it. */
extern void log_progress(const char *format, ...) pg_attribute_printf(1, 2);
extern void log_end_progress(void);

/* Keeps this text out of every later message. NULL is ignored. */
extern void log_hide(const char *secret);

/*
 * Formats one line of printable ASCII, of bounded length and without secrets,
 * which a database of any encoding can store. The caller frees it.
 */
extern char *format_reason(const char *format, va_list arguments) pg_attribute_printf(1, 0);
extern char *make_reason(const char *format, ...) pg_attribute_printf(1, 2);

/* Sets "reason" to format_reason() of the calling function's "format" and what follows it. */
#define FORMAT_REASON(reason) \
	do \
	{ \
		va_list arguments; \
		va_start(arguments, format); \
		(reason) = format_reason(format, arguments); \
		va_end(arguments); \
	} while (0)

#endif
