/*
 * arrays.h
 *	  C arrays that grow, and their stored form.
 */
#ifndef OUTBOX_ARRAYS_H
#define OUTBOX_ARRAYS_H

/* Returns the array, moved if need be, with room for one more.  It may start as NULL. */
extern void *array_make_room(void *items, int count, int *capacity, size_t item_size);

/*
 * Between int32 or int64 values, as "width" says, and an integer[] or bigint[].
 * No values at all are a NULL pointer on one side and (Datum) 0 on the other.
 */
extern Datum array_from_numbers(const void *numbers, size_t width, int count);
extern void *array_to_numbers(Datum array, size_t width, int *count);

#endif
