/*
 * names.c
 *	  Comparing, matching and showing the names and keys that users choose.
 */
#include "postgres.h"

#include "core/names.h"
#include "mb/pg_wchar.h"
#include "utils/builtins.h"
#include "utils/json.h"

bool
name_matches(const text *pattern, const text *name)
{
	const char *p = VARDATA_ANY(pattern);
	const char *pattern_end = p + VARSIZE_ANY_EXHDR(pattern);
	const char *n = VARDATA_ANY(name);
	const char *name_end = n + VARSIZE_ANY_EXHDR(name);
	const char *after_star = NULL;
	const char *star_reach = NULL;

	if (text_equal(pattern, name))
		return true;
	if (text_has_prefix(name, RESERVED_PREFIX) && !text_has_prefix(pattern, RESERVED_PREFIX))
		return false;

	/* Only the last star ever needs to take more, so a mismatch goes back to that one. */
	while (n < name_end)
	{
		if (p < pattern_end && *p == '*')
		{
			if (++p == pattern_end)
				return true;
			after_star = p;
			star_reach = n;
		}
		else if (p < pattern_end && *p == *n)
		{
			p++;
			n++;
		}
		else if (after_star != NULL)
		{
			star_reach += pg_encoding_mblen(GetDatabaseEncoding(), star_reach);
			p = after_star;
			n = star_reach;
		}
		else
			return false;
	}
	while (p < pattern_end && *p == '*')
		p++;
	return p == pattern_end;
}

char *
quoted_cstring(const char *value)
{
	StringInfoData out;

	initStringInfo(&out);
	escape_json(&out, value);
	return out.data;
}

char *
quoted(const text *value)
{
	return quoted_cstring(text_to_cstring(value));
}
