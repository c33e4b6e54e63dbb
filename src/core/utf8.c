/*
 * utf8.c
 *	  The database's text as UTF-8, which is what digests, lanes and brokers use.
 */
#include "postgres.h"

#include "catalog/pg_conversion.h"
#include "catalog/pg_namespace.h"
#include "core/names.h"
#include "core/utf8.h"

/*
 * Converts as much as it can, and says how many bytes of the source that was.
 * pg_server_to_any() will not do, since it looks for the conversion on the
 * caller's search_path.
 */
static int
convert(const char *bytes, int length, Utf8 *result)
{
	int encoding = GetDatabaseEncoding();
	Size room = (Size) length * MAX_CONVERSION_GROWTH + 1;
	int done = 0;
	Oid conversion;
	char *converted;

	*result = (Utf8){bytes, length, NULL};
	while (done < length && !IS_HIGHBIT_SET(bytes[done]))
		done++;
	if (done == length)
		return done;
	conversion = FindDefaultConversion(PG_CATALOG_NAMESPACE, encoding, PG_UTF8);
	if (!OidIsValid(conversion))
		return done;

	converted = palloc(room);
	done = pg_do_encoding_conversion_buf(conversion, encoding, PG_UTF8, (unsigned char *) bytes, length,
										 (unsigned char *) converted, (int) room, true);
	*result = (Utf8){converted, (int) strlen(converted), converted};
	return done;
}

static void
report_no_utf8_form(const char *name, char byte)
{
	ereport(
		ERROR,
		(errcode(ERRCODE_UNTRANSLATABLE_CHARACTER), errmsg("%s has a character with no UTF-8 form", name),
		 errdetail("It begins with byte 0x%02x in encoding \"%s\".", (unsigned char) byte, GetDatabaseEncodingName()),
		 errhint("Check the client_encoding of whoever wrote it. Data that is not text belongs in a bytea.")));
}

Utf8
utf8_from_server(const char *bytes, int length)
{
	Utf8 result = {bytes, length, NULL};
	int done = utf8_needs_conversion() ? convert(bytes, length, &result) : length;

	if (done < length)
		report_no_utf8_form("text", bytes[done]);
	return result;
}

/* The first byte that has no UTF-8 form, or NULL. */
static const char *
find_bad_byte(const char *bytes, int length)
{
	Utf8 result = {0};
	int done = length;

	if (utf8_needs_conversion())
		done = convert(bytes, length, &result);
	else if (GetDatabaseEncoding() != PG_UTF8)
		done = pg_encoding_verifymbstr(PG_UTF8, bytes, length);
	if (result.converted != NULL)
		pfree(result.converted);
	return done < length ? &bytes[done] : NULL;
}

static const char *
find_bad_byte_in_jsonb(Datum value)
{
	JsonbIterator *iterator;
	JsonbIteratorToken token;
	JsonbValue piece;
	const char *bad = NULL;

	if (value == (Datum) 0 || GetDatabaseEncoding() == PG_UTF8)
		return NULL;
	iterator = JsonbIteratorInit(&DatumGetJsonbP(value)->root);
	while (bad == NULL && (token = JsonbIteratorNext(&iterator, &piece, false)) != WJB_DONE)
	{
		if ((token == WJB_KEY || token == WJB_VALUE || token == WJB_ELEM) && piece.type == jbvString)
			bad = find_bad_byte(piece.val.string.val, piece.val.string.len);
	}
	return bad;
}

bool
utf8_text_has_form(const text *value)
{
	return find_bad_byte(TEXT_BYTES(value)) == NULL;
}

bool
utf8_jsonb_has_form(Jsonb *value)
{
	return find_bad_byte_in_jsonb(JsonbPGetDatum(value)) == NULL;
}

void
utf8_require_text(const text *value, const char *name)
{
	const char *bad = value != NULL ? find_bad_byte(TEXT_BYTES(value)) : NULL;

	if (bad != NULL)
		report_no_utf8_form(name, *bad);
}

void
utf8_require_jsonb(Datum value, const char *name)
{
	const char *bad = find_bad_byte_in_jsonb(value);

	if (bad != NULL)
		report_no_utf8_form(name, *bad);
}
