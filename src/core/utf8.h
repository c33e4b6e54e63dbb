/*
 * utf8.h
 *	  The database's text as UTF-8, which is what digests, lanes and brokers use.
 */
#ifndef OUTBOX_UTF8_H
#define OUTBOX_UTF8_H

#include "mb/pg_wchar.h"
#include "utils/jsonb.h"

typedef struct Utf8
{
	const char *bytes; /* not ended by a zero byte */
	int length;
	char *converted; /* the copy that the caller may free, or NULL if none was made */
} Utf8;

/* SQL_ASCII has no conversions, so its bytes are taken as they are. */
static inline bool
utf8_needs_conversion(void)
{
	return GetDatabaseEncoding() != PG_UTF8 && GetDatabaseEncoding() != PG_SQL_ASCII;
}

/* Raises 22P05 for a character that has no UTF-8 form. */
extern Utf8 utf8_from_server(const char *bytes, int length);

/*
 * These raise 22P05, with "name" in the message, unless a client that asks for
 * UTF-8 can read the text or jsonb.  A NULL pointer or zero Datum passes.  In
 * a UTF8 database they cost nothing.
 */
extern void utf8_require_text(const text *value, const char *name);
extern void utf8_require_jsonb(Datum value, const char *name);

/* The same tests, for a caller that has something better to do than fail. */
extern bool utf8_text_has_form(const text *value);
extern bool utf8_jsonb_has_form(Jsonb *value);

#endif
