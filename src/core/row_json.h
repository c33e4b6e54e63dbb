/*
 * row_json.h
 *	  The values of users' columns as JSON and as text.
 *
 * The result is what to_jsonb() or a cast to text gives with TimeZone UTC and
 * the other output settings at their defaults, whatever the session has set.
 * A user's cast to json runs as the owner of its type.  A json value that jsonb
 * cannot hold becomes a string of its text.  "type" is never a domain: pass it
 * through getBaseType().
 */
#ifndef OUTBOX_ROW_JSON_H
#define OUTBOX_ROW_JSON_H

#include "access/tupdesc.h"
#include "utils/jsonb.h"

typedef struct RowColumn
{
	char *name;
	int index; /* in the row, from 0 */
	Oid type;
} RowColumn;

/* Describes the column with that index, in the current memory context. */
extern RowColumn row_column(TupleDesc row, int index);

/* The index of the column with that name, or -1. */
extern int row_column_index(TupleDesc row, const char *name);

/*
 * The stored columns among "names" (C strings; NIL is all), in the order that
 * row_to_json_object() needs.
 */
extern RowColumn *row_columns(TupleDesc row, const List *names, int *count);

/* These build trees, which json_encode() takes, and which may point into the values. */
extern JsonbValue row_to_json_object(const RowColumn *columns, int count, const Datum *values, const bool *nulls);
extern JsonbValue row_to_json_array(const RowColumn *columns, int count, const Datum *values, const bool *nulls);

/* The value cast to text.  The result is detoasted, and may be the value itself. */
extern text *value_to_text(Datum value, Oid type);

#endif
