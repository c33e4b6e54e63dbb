/*
 * log.c
 *	  Messages on standard error.
 */
#include "relay/log.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "relay/buffer.h"

#define MAX_MESSAGE_BYTES 2000

/* Blanking out anything shorter would garble messages, and so give it away. */
#define MIN_SECRET_BYTES 4

static char **secrets;
static size_t secret_count;
static bool progress_is_shown;

void
log_hide(const char *secret)
{
	if (secret == NULL || strlen(secret) < MIN_SECRET_BYTES)
		return;
	secrets = xrealloc(secrets, (secret_count + 1) * sizeof(char *));
	secrets[secret_count++] = xstrdup(secret);
}

/* The length of the longest secret that the text begins with. */
static size_t
secret_length_at(const char *text)
{
	size_t longest = 0;

	for (size_t i = 0; i < secret_count; i++)
	{
		size_t length = strlen(secrets[i]);

		if (length > longest && strncmp(text, secrets[i], length) == 0)
			longest = length;
	}
	return longest;
}

static void
append_one_line(Buffer *line, const char *text, bool ascii_only)
{
	while (*text != '\0' && line->length < MAX_MESSAGE_BYTES)
	{
		size_t hidden = secret_length_at(text);
		unsigned char byte = (unsigned char) *text;

		if (hidden > 0)
			buffer_append_text(line, "***");
		else if (byte == '\n')
			buffer_append_text(line, "\\n");
		else if (byte < ' ' || byte == 0x7f || (ascii_only && byte > 0x7f))
			buffer_printf(line, "\\x%02x", byte);
		else
			buffer_append_char(line, *text);
		text += hidden > 0 ? hidden : 1;
	}
	if (*text != '\0')
		buffer_append_text(line, "...");
}

static char *PRINTF_LIKE(2, 0)
	format_line(bool ascii_only, const char *format, va_list arguments)
{
	Buffer raw = {0};
	Buffer line = {0};

	buffer_vprintf(&raw, format, arguments);
	buffer_reset(&line);
	append_one_line(&line, raw.data, ascii_only);
	buffer_free(&raw);
	return line.data;
}

char *
format_reason(const char *format, va_list arguments)
{
	return format_line(true, format, arguments);
}

static void PRINTF_LIKE(3, 0)
	write_message(const char *level, const char *ending, const char *format, va_list arguments)
{
	char *line = format_line(false, format, arguments);

	(void) fprintf(stderr, "%soutbox-relay: %s%s%s", progress_is_shown ? "\r\033[K" : "", level,
				   line, ending);
	progress_is_shown = *ending == '\0';
	free(line);
}

#define WRITE_MESSAGE(level, ending) \
	do \
	{ \
		va_list arguments; \
		va_start(arguments, format); \
		write_message(level, ending, format, arguments); \
		va_end(arguments); \
	} while (0)

void
log_info(const char *format, ...)
{
	WRITE_MESSAGE("", "\n");
}

void
log_warning(const char *format, ...)
{
	WRITE_MESSAGE("warning: ", "\n");
}

void
log_error(const char *format, ...)
{
	WRITE_MESSAGE("error: ", "\n");
}

void
fatal(ExitCode code, const char *format, ...)
{
	WRITE_MESSAGE("error: ", "\n");

	/* Nothing has been closed, and a library's exit handler would run beside its threads. */
	_Exit((int) code);
}

void
log_progress(const char *format, ...)
{
	WRITE_MESSAGE("", "");
}

void
log_end_progress(void)
{
	if (progress_is_shown)
		(void) fputc('\n', stderr);
	progress_is_shown = false;
}
