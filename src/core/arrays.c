/*
 * arrays.c
 *	  C arrays that grow, and their stored form.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "core/arrays.h"
#include "utils/array.h"

#define FIRST_CAPACITY 16

void *
array_make_room(void *items, int count, int *capacity, size_t item_size)
{
	if (count < *capacity)
		return items;
	*capacity = Max(FIRST_CAPACITY, count * 2);
	return items == NULL ? palloc(*capacity * item_size) : repalloc(items, *capacity * item_size);
}

/* construct_array() would want a Datum for each, and copies them one by one. */
Datum
array_from_numbers(const void *numbers, size_t width, int count)
{
	size_t size = ARR_OVERHEAD_NONULLS(1) + width * count;
	ArrayType *array;

	if (count == 0)
		return (Datum) 0;
	array = palloc(size);
	memset(array, 0, ARR_OVERHEAD_NONULLS(1));
	SET_VARSIZE(array, size);
	array->ndim = 1;
	array->elemtype = width == sizeof(int64) ? INT8OID : INT4OID;
	ARR_DIMS(array)
	[0] = count;
	ARR_LBOUND(array)
	[0] = 1;
	memcpy(ARR_DATA_PTR(array), numbers, width * count);
	return PointerGetDatum(array);
}

void *
array_to_numbers(Datum array, size_t width, int *count)
{
	ArrayType *stored;

	*count = 0;
	if (array == (Datum) 0)
		return NULL;
	stored = DatumGetArrayTypeP(array);
	if (ARR_NDIM(stored) != 1 || ARR_HASNULL(stored))
		ereport(ERROR,
				(errcode(ERRCODE_DATA_CORRUPTED),
				 errmsg("a table of the outbox extension holds a malformed array")));
	*count = ARR_DIMS(stored)[0];
	return memcpy(palloc(width * *count), ARR_DATA_PTR(stored), width * *count);
}
