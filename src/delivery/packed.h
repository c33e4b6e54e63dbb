/*
 * packed.h
 *	  Lists of numbers, stored in a few bytes each.
 *
 * A list is made of records of "width" int64 fields.  Each field is stored as its difference from the same field of
 * the record before, seven bits to a byte, so a run of nearby positions takes one byte for each.  The bytes do not
 * depend on the platform.
 */
#ifndef OUTBOX_PACKED_H
#define OUTBOX_PACKED_H

#define PACKED_WIDTH(type) ((int) (sizeof(type) / sizeof(int64)))

/* Makes a bytea.  No records at all give (Datum) 0, which stands for NULL. */
extern Datum pack_numbers(const void *records, int count, int width);

/* The reverse.  The result is palloc'd, or NULL if there are no records. */
extern void *unpack_numbers(Datum packed, int width, int *count);

#endif
