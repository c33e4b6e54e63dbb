/*
 * packed.c
 *	  Lists of numbers, stored in a few bytes each.
 */
#include "postgres.h"

#include "core/compat.h"
#include "delivery/packed.h"

#define MAX_BYTES_A_NUMBER 10
#define MORE_FOLLOWS 0x80

Datum
pack_numbers(const void *records, int count, int width)
{
	const uint64 *numbers = records;
	bytea *packed;
	uint8 *out;

	if (count == 0)
		return (Datum) 0;
	packed = palloc(VARHDRSZ + (Size) count * width * MAX_BYTES_A_NUMBER);
	out = (uint8 *) VARDATA(packed);
	for (int i = 0; i < count * width; i++)
	{
		uint64 step = numbers[i] - (i < width ? 0 : numbers[i - width]);

		/* The sign goes in the lowest bit, so that a small step back is short too. */
		for (step = step << 1 ^ -(step >> 63); step >= MORE_FOLLOWS; step >>= 7)
			*out++ = (uint8) step | MORE_FOLLOWS;
		*out++ = (uint8) step;
	}
	SET_VARSIZE(packed, (char *) out - (char *) packed);
	return PointerGetDatum(packed);
}

void *
unpack_numbers(Datum packed, int width, int *count)
{
	const bytea *stored;
	const uint8 *in;
	Size length;
	uint64 *numbers;
	int total = 0;

	*count = 0;
	if (packed == (Datum) 0)
		return NULL;
	stored = DatumGetByteaPP(packed);
	in = (const uint8 *) VARDATA_ANY(stored);
	length = VARSIZE_ANY_EXHDR(stored);
	for (Size i = 0; i < length; i++)
		total += in[i] < MORE_FOLLOWS;
	if (total == 0 || total % width != 0)
		ereport(ERROR,
				(errcode(ERRCODE_DATA_CORRUPTED),
				 errmsg("a table of the outbox extension holds a malformed list")));

	numbers = palloc(sizeof(uint64) * total);
	for (int i = 0; i < total; i++)
	{
		uint64 step = 0;
		int shift = 0;

		do
		{
			step |= (uint64) (*in & ~MORE_FOLLOWS) << (shift & 63);
			shift += 7;
		} while (*in++ >= MORE_FOLLOWS);
		numbers[i] = (i < width ? 0 : numbers[i - width]) + (step >> 1 ^ -(step & 1));
	}
	*count = total / width;
	return numbers;
}
