/*
 * json_encode.c
 *	  Writing a tree of values out as jsonb.
 *
 * The bytes are those of JsonbValueToJsonb(), in the format that utils/jsonb.h
 * describes.  That function takes no finished container inside a tree, so a
 * jsonb column would have to be taken apart first; here it is copied whole.
 *
 * What that gains over pushJsonbValue(), in instructions of the whole write, for
 * the table of test/bench/capture.py on PostgreSQL 15 (counted with callgrind):
 *
 *	an INSERT of one row		66,700 instead of  75,300	11%
 *	each row of a large INSERT	43,200 instead of  51,800	17%
 *	an UPDATE of one row		97,800 instead of 114,500	15%
 */
#include "postgres.h"

#include "core/json.h"

/* Numbers and containers are aligned. */
#define MAX_PADDING (ALIGNOF_INT - 1)

static Size
room_for(const JsonbValue *value)
{
	Size room = MAX_PADDING + offsetof(JsonbContainer, children);

	switch (value->type)
	{
		case jbvString:
			return value->val.string.len;
		case jbvNumeric:
			return MAX_PADDING + VARSIZE_ANY(value->val.numeric);
		case jbvBinary:
			return MAX_PADDING + value->val.binary.len;
		case jbvArray:
			check_stack_depth();
			for (int i = 0; i < value->val.array.nElems; i++)
				room += sizeof(JEntry) + room_for(&value->val.array.elems[i]);
			return room;
		case jbvObject:
			check_stack_depth();
			for (int i = 0; i < value->val.object.nPairs; i++)
			{
				const JsonbPair *pair = &value->val.object.pairs[i];

				room += 2 * sizeof(JEntry) + pair->key.val.string.len + room_for(&pair->value);
			}
			return room;
		default:
			return 0;
	}
}

/* The buffer starts as zeroes, so padding is skipped. */
static inline char *
aligned(char *end)
{
	return end + (INTALIGN(end) - (uintptr_t) end);
}

static inline char *
put_bytes(char *end, const void *bytes, Size length)
{
	return (char *) memcpy(end, bytes, length) + length;
}

static char *put_container(char *end, const JsonbValue *value);

/* Each of these writes at "end", and returns the new end. */
static inline char *
put_value(char *end, const JsonbValue *value, JEntry *type)
{
	switch (value->type)
	{
		case jbvNull:
			*type = JENTRY_ISNULL;
			return end;
		case jbvBool:
			*type = value->val.boolean ? JENTRY_ISBOOL_TRUE : JENTRY_ISBOOL_FALSE;
			return end;
		case jbvString:
			*type = JENTRY_ISSTRING;
			return put_bytes(end, value->val.string.val, value->val.string.len);
		case jbvNumeric:
			*type = JENTRY_ISNUMERIC;
			return put_bytes(aligned(end), value->val.numeric, VARSIZE_ANY(value->val.numeric));
		case jbvBinary:
			*type = JENTRY_ISCONTAINER;
			return put_bytes(aligned(end), value->val.binary.data, value->val.binary.len);
		case jbvArray:
		case jbvObject:
			*type = JENTRY_ISCONTAINER;
			return put_container(aligned(end), value);
		default:
			elog(ERROR, "unexpected jsonb value type %d", (int) value->type);
	}
}

/* An object's children are all of its names, and then all of its values. */
static inline const JsonbValue *
child_of(const JsonbValue *parent, int index)
{
	if (parent->type == jbvArray)
		return &parent->val.array.elems[index];
	if (index < parent->val.object.nPairs)
		return &parent->val.object.pairs[index].key;
	return &parent->val.object.pairs[index - parent->val.object.nPairs].value;
}

static char *
put_container(char *end, const JsonbValue *value)
{
	JsonbContainer *container = (JsonbContainer *) end;
	bool is_array = value->type == jbvArray;
	int nchildren = is_array ? value->val.array.nElems : 2 * value->val.object.nPairs;
	char *data = (char *) &container->children[nchildren];

	check_stack_depth();
	container->header = is_array ? JB_FARRAY | nchildren : JB_FOBJECT | value->val.object.nPairs;
	end = data;
	for (int i = 0; i < nchildren; i++)
	{
		const char *start = end;
		JEntry type;

		end = put_value(end, child_of(value, i), &type);
		container->children[i] =
			type | (JEntry) (i % JB_OFFSET_STRIDE == 0 ? (end - data) | JENTRY_HAS_OFF : end - start);
	}
	return end;
}

Jsonb *
json_encode(const JsonbValue *tree)
{
	Size room = room_for(tree);
	Jsonb *result;
	const char *end;

	Assert(tree->type == jbvArray || tree->type == jbvObject);
	if (room > JENTRY_OFFLENMASK)
		ereport(ERROR,
				(errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				 errmsg("the row is too large for jsonb"),
				 errdetail("It has about %zu bytes, and the limit is %d.", room, JENTRY_OFFLENMASK),
				 errhint("Leave its large columns out.")));
	result = palloc0(VARHDRSZ + room);
	end = put_container((char *) &result->root, tree);
	SET_VARSIZE(result, end - (const char *) result);
	return result;
}
