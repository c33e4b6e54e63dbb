/*
 * shared_memory.c
 *	  Shared memory for a library that need not be preloaded.
 */
#include "postgres.h"

#include "core/compat.h"
#include "core/shared_memory.h"
#include "storage/ipc.h"
#include "storage/shmem.h"

/* Those that were defined while the library was being preloaded. */
static SharedArea *reserved = NULL;

static void (*previous_request)(void);
static shmem_startup_hook_type previous_startup;

static void
find_area(const SharedArea *area)
{
	bool found;
	void *address = ShmemInitStruct(area->name, area->size, &found);

	if (!found)
		memset(address, 0, area->size);
	area->attach(address, !found);
}

/* A lock table that once overflowed has used the spare memory up.  That must not fail the caller. */
static void
try_to_attach(const SharedArea *area)
{
	MemoryContext memory = CurrentMemoryContext;
	uint32 holdoff;

	LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);
	holdoff = InterruptHoldoffCount;
	PG_TRY();
	{
		find_area(area);
	}
	PG_CATCH();
	{
		/* ShmemInitStruct() releases its own lock before it raises the error. */
		MemoryContextSwitchTo(memory);
		FlushErrorState();
		InterruptHoldoffCount = holdoff;
	}
	PG_END_TRY();
	LWLockRelease(AddinShmemInitLock);
}

static void
request_all(void)
{
	if (previous_request != NULL)
		previous_request();
	for (const SharedArea *area = reserved; area != NULL; area = area->next)
		RequestAddinShmemSpace(area->size);
}

static void
attach_all(void)
{
	if (previous_startup != NULL)
		previous_startup();
	for (const SharedArea *area = reserved; area != NULL; area = area->next)
		try_to_attach(area);
}

void
shared_memory_define(SharedArea *area)
{
	if (process_shared_preload_libraries_in_progress)
	{
		area->next = reserved;
		reserved = area;
	}
	else if (IsUnderPostmaster)
		try_to_attach(area);
}

void
shared_memory_reserve(void)
{
	if (reserved == NULL)
		return;
	compat_hook_shmem_request(request_all, previous_request);
	previous_startup = shmem_startup_hook;
	shmem_startup_hook = attach_all;
}
