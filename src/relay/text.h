/*
 * text.h
 *	  What the relay adds to libpgcommon's StringInfo: reuse, and encodings.
 */
#ifndef RELAY_TEXT_H
#define RELAY_TEXT_H

#include "lib/stringinfo.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

/* Empties the string. One that is all zeroes needs this before anything is appended to it. */
extern void text_reset(StringInfo string);

/* Frees the string's memory, and leaves it all zeroes. */
extern void text_free(StringInfo string);

/* Like appendStringInfoVA(), but makes room by itself. */
extern void text_append_va(StringInfo string, const char *format, va_list arguments) pg_attribute_printf(2, 0);

/* Removes these characters from both ends, in place, and returns the text. */
extern char *text_trim(char *text, const char *characters);

/* Appends a JSON string, with its quotes. */
extern void text_append_json_string(StringInfo string, const char *text);
extern void text_append_base64(StringInfo string, const void *bytes, size_t length);

/* Writes every byte for which is_plain() is false as %XX. */
extern void text_append_percent_encoded(StringInfo string, const char *text, bool (*is_plain)(unsigned char));

/* Adds an element, or NULL, to the SQL array literal in the string, which may be empty or all zeroes. */
extern void text_append_array_element(StringInfo array, const char *element);

/* RFC 3986's unreserved characters. */
extern bool is_plain_in_url(unsigned char byte);

/* What CloudEvents leaves alone in an HTTP or NATS header. */
extern bool is_plain_in_header(unsigned char byte);

static inline bool
starts_with(const char *text, const char *prefix)
{
	return strncmp(text, prefix, strlen(prefix)) == 0;
}

#endif
