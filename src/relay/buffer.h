/*
 * buffer.h
 *	  Allocation that cannot fail, a growing buffer, and encodings into it.
 */
#ifndef RELAY_BUFFER_H
#define RELAY_BUFFER_H

#include <stdbool.h>
#include <stddef.h>
#include <string.h>

#include "relay/log.h"

#define lengthof(array) (sizeof(array) / sizeof((array)[0]))
#define Min(a, b) ((a) < (b) ? (a) : (b))
#define Max(a, b) ((a) > (b) ? (a) : (b))

/* All zeroes is empty. After any call but buffer_free(), data ends in a NUL. */
typedef struct Buffer
{
	char *data;
	size_t length;
	size_t capacity;
} Buffer;

/* These exit when memory runs out. xalloc() gives zeroes. */
extern void *xalloc(size_t size);
extern void *xrealloc(void *pointer, size_t size);
extern char *xstrdup(const char *text);
extern char *xstrndup(const char *text, size_t length);

extern void buffer_reset(Buffer *buffer);
extern void buffer_free(Buffer *buffer);
extern void buffer_printf(Buffer *buffer, const char *format, ...) PRINTF_LIKE(2, 3);
extern void buffer_vprintf(Buffer *buffer, const char *format, va_list arguments) PRINTF_LIKE(2, 0);

/* A JSON string, with its quotes. */
extern void buffer_append_json_string(Buffer *buffer, const char *text);
extern void buffer_append_base64(Buffer *buffer, const void *bytes, size_t length);

/* Writes every byte for which is_plain() is false as %XX. */
extern void buffer_append_percent_encoded(Buffer *buffer, const char *text,
										  bool (*is_plain)(unsigned char));

/* RFC 3986's unreserved characters. */
extern bool is_plain_in_url(unsigned char byte);

/* What CloudEvents leaves alone in an HTTP or NATS header. */
extern bool is_plain_in_header(unsigned char byte);

/* These are inline because every event takes dozens of them, mostly with constants. */

extern void buffer_grow(Buffer *buffer, size_t length);

/* Makes room for this many more bytes and a NUL, and returns where they go. */
static inline char *
buffer_reserve(Buffer *buffer, size_t length)
{
	if (buffer->data == NULL || buffer->length + length >= buffer->capacity)
		buffer_grow(buffer, length);
	return buffer->data + buffer->length;
}

static inline void
buffer_append(Buffer *buffer, const void *bytes, size_t length)
{
	char *end = buffer_reserve(buffer, length);

	buffer->length += length;
	memcpy(end, bytes, length);
	end[length] = '\0';
}

static inline void
buffer_append_text(Buffer *buffer, const char *text)
{
	buffer_append(buffer, text, strlen(text));
}

static inline void
buffer_append_char(Buffer *buffer, char character)
{
	buffer_append(buffer, &character, 1);
}

#endif
