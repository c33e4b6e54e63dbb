/*
 * buffer.c
 *	  Allocation that cannot fail, a growing buffer, and encodings into it.
 */
#include "relay/buffer.h"

#include <ctype.h>
#include <openssl/evp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define INITIAL_CAPACITY 256

/* A buffer that one large event has grown past this is not kept for reuse. */
#define MAX_IDLE_CAPACITY ((size_t) 4 * 1024 * 1024)

static void *
check_allocation(void *pointer)
{
	if (pointer == NULL)
	{
		/* The logger allocates. */
		(void) fputs("outbox-relay: error: out of memory\n", stderr);
		exit(EXIT_INTERNAL);
	}
	return pointer;
}

void *
xalloc(size_t size)
{
	return check_allocation(calloc(1, Max(size, 1)));
}

void *
xrealloc(void *pointer, size_t size)
{
	return check_allocation(realloc(pointer, Max(size, 1)));
}

char *
xstrdup(const char *text)
{
	return check_allocation(strdup(text));
}

char *
xstrndup(const char *text, size_t length)
{
	return check_allocation(strndup(text, length));
}

void
buffer_grow(Buffer *buffer, size_t length)
{
	buffer->capacity = Max(buffer->length + length + 1, Max(2 * buffer->capacity, INITIAL_CAPACITY));
	buffer->data = xrealloc(buffer->data, buffer->capacity);
}

void
buffer_reset(Buffer *buffer)
{
	if (buffer->capacity > MAX_IDLE_CAPACITY)
		buffer_free(buffer);
	buffer->length = 0;
	*buffer_reserve(buffer, 0) = '\0';
}

void
buffer_free(Buffer *buffer)
{
	free(buffer->data);
	*buffer = (Buffer){0};
}

void
buffer_vprintf(Buffer *buffer, const char *format, va_list arguments)
{
	va_list copy;
	int length;

	va_copy(copy, arguments);
	length = vsnprintf(NULL, 0, format, copy);
	va_end(copy);
	length = Max(length, 0);
	(void) vsnprintf(buffer_reserve(buffer, (size_t) length), (size_t) length + 1, format, arguments);
	buffer->length += (size_t) length;
}

void
buffer_printf(Buffer *buffer, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	buffer_vprintf(buffer, format, arguments);
	va_end(arguments);
}

/* Copies runs of plain bytes, and writes each of the others in this format. */
static inline void
append_escaped(Buffer *buffer, const char *text, bool (*is_plain)(unsigned char),
			   void (*escape)(Buffer *, unsigned char))
{
	for (;;)
	{
		const char *end = text;

		while (*end != '\0' && is_plain((unsigned char) *end))
			end++;
		buffer_append(buffer, text, (size_t) (end - text));
		if (*end == '\0')
			return;
		escape(buffer, (unsigned char) *end);
		text = end + 1;
	}
}

static bool
is_plain_in_json(unsigned char byte)
{
	return byte >= ' ' && byte != '"' && byte != '\\';
}

static void
escape_for_json(Buffer *buffer, unsigned char byte)
{
	char pair[] = {'\\', (char) byte};

	if (byte < ' ')
		buffer_printf(buffer, "\\u%04x", byte);
	else
		buffer_append(buffer, pair, sizeof(pair));
}

void
buffer_append_json_string(Buffer *buffer, const char *text)
{
	buffer_append_char(buffer, '"');
	append_escaped(buffer, text, is_plain_in_json, escape_for_json);
	buffer_append_char(buffer, '"');
}

static void
escape_with_percent(Buffer *buffer, unsigned char byte)
{
	static const char digits[] = "0123456789ABCDEF";
	char triple[] = {'%', digits[byte >> 4], digits[byte & 15]};

	buffer_append(buffer, triple, sizeof(triple));
}

void
buffer_append_percent_encoded(Buffer *buffer, const char *text, bool (*is_plain)(unsigned char))
{
	append_escaped(buffer, text, is_plain, escape_with_percent);
}

bool
is_plain_in_url(unsigned char byte)
{
	return isalnum(byte) || byte == '-' || byte == '.' || byte == '_' || byte == '~';
}

bool
is_plain_in_header(unsigned char byte)
{
	return byte > ' ' && byte < 0x7f && byte != '"' && byte != '%';
}

void
buffer_append_base64(Buffer *buffer, const void *bytes, size_t length)
{
	char *end = buffer_reserve(buffer, (length + 2) / 3 * 4);

	buffer->length += (size_t) EVP_EncodeBlock((unsigned char *) end, bytes, (int) length);
}
