/*
 * text.c
 *	  What the relay adds to libpgcommon's StringInfo: reuse, and encodings.
 */
#include "postgres_fe.h"

#include "relay/text.h"

#include <ctype.h>
#include <openssl/evp.h>

/* A string that one large event has grown past this is not kept for reuse. */
#define MAX_IDLE_BYTES (4 * 1024 * 1024)

void
text_reset(StringInfo string)
{
	if (string->maxlen > MAX_IDLE_BYTES)
		text_free(string);
	if (string->data == NULL)
		initStringInfo(string);
	else
		resetStringInfo(string);
}

void
text_free(StringInfo string)
{
	free(string->data);
	*string = (StringInfoData){0};
}

void
text_append_va(StringInfo string, const char *format, va_list arguments)
{
	for (;;)
	{
		va_list copy;
		int needed;

		va_copy(copy, arguments);
		needed = appendStringInfoVA(string, format, copy);
		va_end(copy);
		if (needed == 0)
			return;
		enlargeStringInfo(string, needed);
	}
}

char *
text_trim(char *text, const char *characters)
{
	size_t length = strlen(text);
	size_t start;

	while (length > 0 && strchr(characters, text[length - 1]) != NULL)
		text[--length] = '\0';
	start = strspn(text, characters);
	return memmove(text, text + start, length - start + 1);
}

/* Copies runs of plain bytes, and writes each of the others in this format. */
static inline void
append_escaped(StringInfo string, const char *text, bool (*is_plain)(unsigned char),
			   void (*escape)(StringInfo, unsigned char))
{
	for (;;)
	{
		const char *end = text;

		while (*end != '\0' && is_plain((unsigned char) *end))
			end++;
		appendBinaryStringInfo(string, text, (size_t) (end - text));
		if (*end == '\0')
			return;
		escape(string, (unsigned char) *end);
		text = end + 1;
	}
}

static bool
is_plain_in_json(unsigned char byte)
{
	return byte >= ' ' && byte != '"' && byte != '\\';
}

static void
escape_for_json(StringInfo string, unsigned char byte)
{
	char pair[] = {'\\', (char) byte};

	if (byte < ' ')
		appendStringInfo(string, "\\u%04x", byte);
	else
		appendBinaryStringInfo(string, pair, sizeof(pair));
}

void
text_append_json_string(StringInfo string, const char *text)
{
	appendStringInfoChar(string, '"');
	append_escaped(string, text, is_plain_in_json, escape_for_json);
	appendStringInfoChar(string, '"');
}

static void
escape_with_percent(StringInfo string, unsigned char byte)
{
	static const char digits[] = "0123456789ABCDEF";
	char triple[] = {'%', digits[byte >> 4], digits[byte & 15]};

	appendBinaryStringInfo(string, triple, sizeof(triple));
}

void
text_append_percent_encoded(StringInfo string, const char *text, bool (*is_plain)(unsigned char))
{
	append_escaped(string, text, is_plain, escape_with_percent);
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
text_append_base64(StringInfo string, const void *bytes, size_t length)
{
	enlargeStringInfo(string, (int) ((length + 2) / 3 * 4));
	string->len += EVP_EncodeBlock((unsigned char *) string->data + string->len, bytes, (int) length);
}

static bool
is_plain_in_array(unsigned char byte)
{
	return byte != '"' && byte != '\\';
}

static void
escape_with_backslash(StringInfo string, unsigned char byte)
{
	appendStringInfoChar(string, '\\');
	appendStringInfoChar(string, (char) byte);
}

void
text_append_array_element(StringInfo array, const char *element)
{
	if (array->len == 0)
	{
		text_reset(array);
		appendStringInfoChar(array, '{');
	}
	else
		array->data[array->len - 1] = ',';

	if (element == NULL)
	{
		appendStringInfoString(array, "NULL}");
		return;
	}
	appendStringInfoChar(array, '"');
	append_escaped(array, element, is_plain_in_array, escape_with_backslash);
	appendStringInfoString(array, "\"}");
}
