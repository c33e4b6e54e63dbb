/*
 * names.h
 *	  Comparing, matching and showing the names and keys that users choose.
 */
#ifndef OUTBOX_NAMES_H
#define OUTBOX_NAMES_H

#include "core/compat.h"

/* Names under this prefix belong to the extension. */
#define RESERVED_PREFIX "outbox."

/* The bytes and length of a detoasted text, as two arguments. */
#define TEXT_BYTES(value) VARDATA_ANY(value), (int) VARSIZE_ANY_EXHDR(value)

static inline bool
text_equal(const text *a, const text *b)
{
	return VARSIZE_ANY_EXHDR(a) == VARSIZE_ANY_EXHDR(b) &&
		   memcmp(VARDATA_ANY(a), VARDATA_ANY(b), VARSIZE_ANY_EXHDR(a)) == 0;
}

static inline bool
text_has_prefix(const text *value, const char *prefix)
{
	size_t length = strlen(prefix);

	return VARSIZE_ANY_EXHDR(value) >= length && memcmp(VARDATA_ANY(value), prefix, length) == 0;
}

/* "*" matches any run of characters.  Only a reserved pattern matches a reserved name. */
extern bool name_matches(const text *pattern, const text *name);

/* The text in double quotes, escaped so that it stays on one line of a message or log. */
extern char *quoted(const text *value);
extern char *quoted_cstring(const char *value);

#endif
