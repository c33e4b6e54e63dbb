/*
 * log.c
 *	  Messages on standard error, and errors in the settings.
 */
#include "postgres_fe.h"

#include "relay/log.h"

#include <limits.h>
#include <setjmp.h>
#include <time.h>

#include "mb/pg_wchar.h"
#include "relay/text.h"

#define MAX_MESSAGE_BYTES 2000

/* Blanking out anything shorter would garble messages, and so give it away. */
#define MIN_SECRET_BYTES 4

typedef struct Secret
{
	struct Secret *next;
	char *text;
} Secret;

/* By their first byte, since a few hundred routes have many secrets. */
static Secret *secrets[UCHAR_MAX + 1];

static LogFormat log_format;
static const char *route_name;
static bool progress_is_shown;

static jmp_buf *on_bad_setting;
static char *setting_problem;

void
log_set_format(LogFormat format)
{
	log_format = format;
}

const char *
log_set_route(const char *name)
{
	const char *previous = route_name;

	route_name = name;
	return previous;
}

/* The length of the longest secret that the text begins with. */
static size_t
secret_length_at(const char *text)
{
	size_t longest = 0;

	for (const Secret *secret = secrets[(unsigned char) *text]; secret != NULL; secret = secret->next)
	{
		if (starts_with(text, secret->text))
			longest = Max(longest, strlen(secret->text));
	}
	return longest;
}

void
log_hide(const char *secret)
{
	Secret *added;

	if (secret == NULL || strlen(secret) < MIN_SECRET_BYTES || secret_length_at(secret) == strlen(secret))
		return;
	added = pg_malloc(sizeof(Secret));
	*added = (Secret){secrets[(unsigned char) *secret], pg_strdup(secret)};
	secrets[(unsigned char) *secret] = added;
}

/* The length of the UTF-8 character that the text begins with, or 0 if it is not valid. */
static int
character_length(const char *text)
{
	int length = pg_utf_mblen((const unsigned char *) text);

	return strnlen(text, length) == length && pg_utf8_islegal((const unsigned char *) text, length) ? length : 0;
}

static void
append_one_line(StringInfo line, const char *text, bool ascii_only, bool hides_secrets)
{
	int limit = line->len + MAX_MESSAGE_BYTES;

	while (*text != '\0' && line->len < limit)
	{
		size_t hidden = hides_secrets ? secret_length_at(text) : 0;
		unsigned char byte = (unsigned char) *text;
		int length = byte < ' ' || byte == 0x7f || (ascii_only && byte > 0x7f) ? 0 : character_length(text);

		if (hidden > 0)
			appendStringInfoString(line, "***");
		else if (byte == '\n')
			appendStringInfoString(line, "\\n");
		else if (length == 0)
			appendStringInfo(line, "\\x%02x", byte);
		else
			appendBinaryStringInfo(line, text, length);
		text += hidden > 0 ? hidden : Max(length, 1);
	}
	if (*text != '\0')
		appendStringInfoString(line, "...");
}

static char *pg_attribute_printf(2, 0) format_line(bool ascii_only, const char *format, va_list arguments)
{
	StringInfoData raw;
	StringInfoData line;

	initStringInfo(&raw);
	initStringInfo(&line);
	text_append_va(&raw, format, arguments);
	append_one_line(&line, raw.data, ascii_only, true);
	free(raw.data);
	return line.data;
}

char *
format_reason(const char *format, va_list arguments)
{
	return format_line(true, format, arguments);
}

char *
make_reason(const char *format, ...)
{
	char *reason;

	FORMAT_REASON(reason);
	return reason;
}

static void
append_time(StringInfo line)
{
	struct timespec now;
	struct tm fields;
	char seconds[32];

	clock_gettime(CLOCK_REALTIME, &now);
	(void) strftime(seconds, sizeof(seconds), "%Y-%m-%dT%H:%M:%S", gmtime_r(&now.tv_sec, &fields));
	appendStringInfo(line, "%s.%03dZ", seconds, (int) (now.tv_nsec / 1000000));
}

static void
append_as_json(StringInfo line, const char *level, const char *route, const char *id, const char *message)
{
	appendStringInfoString(line, "{\"time\":\"");
	append_time(line);
	appendStringInfo(line, "\",\"level\":\"%s\",\"route\":", level);
	if (route != NULL)
		text_append_json_string(line, route);
	else
		appendStringInfoString(line, "null");
	if (id != NULL)
		appendStringInfo(line, ",\"event\":\"%s\"", id);
	appendStringInfoString(line, ",\"message\":");
	text_append_json_string(line, message);
	appendStringInfoChar(line, '}');
}

static void
append_as_text(StringInfo line, const char *level, const char *route, const char *message)
{
	if (log_format == LOG_FORMAT_TEXT)
	{
		append_time(line);
		appendStringInfoChar(line, ' ');
	}
	appendStringInfo(line, "outbox-relay: %s: ", level);
	if (route != NULL)
		appendStringInfo(line, "[%s] ", route);
	appendStringInfoString(line, message);
}

/* A line without a level shows progress. */
static void pg_attribute_printf(3, 0)
	write_message(const char *level, const char *id, const char *format, va_list arguments)
{
	char *rest = format_line(false, format, arguments);
	char *message = id ? psprintf("event %s %s", id, rest) : pg_strdup(rest);
	StringInfoData route = {0};
	StringInfoData line;

	if (route_name != NULL)
	{
		initStringInfo(&route);
		append_one_line(&route, route_name, false, false);
	}
	initStringInfo(&line);
	if (progress_is_shown)
		appendStringInfoString(&line, "\r\033[K");
	if (level == NULL)
		appendStringInfo(&line, "outbox-relay: %s", message);
	else if (log_format == LOG_FORMAT_JSON)
		append_as_json(&line, level, route.data, id, message);
	else
		append_as_text(&line, level, route.data, message);
	progress_is_shown = level == NULL;
	if (!progress_is_shown)
		appendStringInfoChar(&line, '\n');
	(void) fputs(line.data, stderr);
	free(line.data);
	free(route.data);
	free(message);
	free(rest);
}

#define WRITE_MESSAGE(level, id) \
	do \
	{ \
		va_list arguments; \
		va_start(arguments, format); \
		write_message(level, id, format, arguments); \
		va_end(arguments); \
	} while (0)

void
log_info(const char *format, ...)
{
	WRITE_MESSAGE("info", NULL);
}

void
log_warning(const char *format, ...)
{
	WRITE_MESSAGE("warning", NULL);
}

void
log_error(const char *format, ...)
{
	WRITE_MESSAGE("error", NULL);
}

void
log_event(const char *id, const char *format, ...)
{
	WRITE_MESSAGE("warning", id);
}

void
fatal(ExitCode code, const char *format, ...)
{
	WRITE_MESSAGE("error", NULL);

	/* Nothing has been closed, and a library's exit handler would run beside its threads. */
	_Exit((int) code);
}

void
bad_setting(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	setting_problem = format_line(false, format, arguments);
	va_end(arguments);
	if (on_bad_setting == NULL)
		fatal(EXIT_USAGE, "%s", setting_problem);
	longjmp(*on_bad_setting, 1);
}

char *
try_settings(void (*function)(void *argument), void *argument)
{
	jmp_buf *outer = on_bad_setting;
	jmp_buf here;
	char *problem;

	on_bad_setting = &here;
	if (setjmp(here) == 0)
		function(argument);
	on_bad_setting = outer;
	problem = setting_problem;
	setting_problem = NULL;
	return problem;
}

void
log_progress(const char *format, ...)
{
	WRITE_MESSAGE(NULL, NULL);
}

void
log_end_progress(void)
{
	if (progress_is_shown)
		(void) fputc('\n', stderr);
	progress_is_shown = false;
}
