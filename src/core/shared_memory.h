/*
 * shared_memory.h
 *	  Shared memory for a library that need not be preloaded.
 *
 * Only a preloaded library can reserve shared memory.  The server keeps at least
 * 100 kB spare, though, and our 35 kB come from there.  That can have been used
 * up, so nothing but hints may be kept in it.
 */
#ifndef OUTBOX_SHARED_MEMORY_H
#define OUTBOX_SHARED_MEMORY_H

typedef struct SharedArea
{
	/* It must hold OUTBOX_VERSION, because new files can be installed under a running server. */
	const char *name;
	Size size;

	/* Is given the address, unless there is no room.  New memory is zeroed, and no other process has it yet. */
	void (*attach)(void *address, bool is_new);

	struct SharedArea *next;
} SharedArea;

/* Call it from _PG_init(), with an area that is static. */
extern void shared_memory_define(SharedArea *area);

/* Call it from _PG_init() once all areas are defined.  A preloaded library then gets room of its own for them. */
extern void shared_memory_reserve(void);

#endif
