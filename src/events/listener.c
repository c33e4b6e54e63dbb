/*
 * listener.c
 *	  Waking the backends that sleep until an event of some topic is published.
 *
 * A listener has a slot in shared memory.  A commit reads the slots and takes no
 * lock, so publishers do not wait for each other as they would for NOTIFY.
 *
 * A pattern is represented by one bit: that of the whole pattern if it has no
 * star, and otherwise that of its beginning, up to the last dot before the star.
 * A topic sets the bits of all that could represent a pattern that it matches.
 * For "a.b" those are "", "a." and "a.b".
 */
#include "postgres.h"

#include "access/xact.h"
#include "common/hashfn.h"
#include "core/compat.h"
#include "core/shared_memory.h"
#include "events/listener.h"
#include "port/atomics.h"
#include "storage/latch.h"

#define MAX_LISTENERS 256

typedef struct Slot
{
	pg_atomic_uint64 topics; /* none, unless it is listening */
	pg_atomic_uint32 owner;	 /* one more than its index in ProcGlobal->allProcs, or 0 */
} Slot;

typedef struct Listeners
{
	pg_atomic_uint32 nslots; /* those from here on have never been used */
	Slot slots[MAX_LISTENERS];
} Listeners;

static Listeners *listeners = NULL;
static Slot *own_slot = NULL;

/* What the current transaction has published. */
static TopicBits published = 0;

static inline uint32
hash_with(uint32 hash, char byte)
{
	return hash * 31 + (unsigned char) byte;
}

static inline TopicBits
bit_of(uint32 hash)
{
	return UINT64CONST(1) << (murmurhash32(hash) % 64);
}

void
listeners_note_topic(const text *topic)
{
	const char *end = VARDATA_ANY(topic) + VARSIZE_ANY_EXHDR(topic);
	uint32 hash = MyDatabaseId;
	TopicBits bits = bit_of(hash);

	for (const char *c = VARDATA_ANY(topic); c < end; c++)
	{
		hash = hash_with(hash, *c);
		if (*c == '.')
			bits |= bit_of(hash);
	}
	published |= bits | bit_of(hash);
}

TopicBits
topic_bits_of_pattern(const text *pattern)
{
	const char *end = VARDATA_ANY(pattern) + VARSIZE_ANY_EXHDR(pattern);
	uint32 hash = MyDatabaseId;
	uint32 up_to_dot = hash;

	for (const char *c = VARDATA_ANY(pattern); c < end; c++)
	{
		if (*c == '*')
			return bit_of(up_to_dot);
		hash = hash_with(hash, *c);
		if (*c == '.')
			up_to_dot = hash;
	}
	return bit_of(hash);
}

/* Should a slot change hands meanwhile, its new owner is woken for nothing. */
static void
wake_listeners(TopicBits topics)
{
	uint32 nslots;

	/* With the barrier in listen_for(), either this sees the listener, or the listener's look sees this commit. */
	pg_memory_barrier();
	nslots = pg_atomic_read_u32(&listeners->nslots);
	for (Slot *slot = listeners->slots; slot < listeners->slots + nslots; slot++)
	{
		if ((pg_atomic_read_u64(&slot->topics) & topics) != 0 && pg_atomic_exchange_u64(&slot->topics, 0) != 0)
		{
			uint32 owner = pg_atomic_read_u32(&slot->owner);

			if (owner != 0)
				SetLatch(&ProcGlobal->allProcs[owner - 1].procLatch);
		}
	}
}

static Slot *
take_slot(void)
{
	for (uint32 i = 0; listeners != NULL && i < MAX_LISTENERS; i++)
	{
		Slot *slot = &listeners->slots[i];
		uint32 owner = pg_atomic_read_u32(&slot->owner);
		uint32 nslots = pg_atomic_read_u32(&listeners->nslots);

		if (owner != 0 || !pg_atomic_compare_exchange_u32(&slot->owner, &owner, MyProc - ProcGlobal->allProcs + 1))
			continue;
		while (nslots <= i && !pg_atomic_compare_exchange_u32(&listeners->nslots, &nslots, i + 1))
			;
		return slot;
	}
	return NULL;
}

void
listen_for(TopicBits topics)
{
	if (own_slot == NULL)
		own_slot = take_slot();
	if (own_slot != NULL)
		pg_atomic_write_u64(&own_slot->topics, topics);
	pg_memory_barrier();
}

bool
is_listening(void)
{
	return own_slot != NULL && pg_atomic_read_u64(&own_slot->topics) != 0;
}

void
stop_listening(void)
{
	if (own_slot == NULL)
		return;
	pg_atomic_write_u64(&own_slot->topics, 0);
	(void) pg_atomic_exchange_u32(&own_slot->owner, 0);
	own_slot = NULL;
}

/* By the time of XACT_EVENT_COMMIT a new snapshot shows the events.  A backend that is ended aborts first. */
static void
transaction_ended(XactEvent event, void *arg)
{
	if (event != XACT_EVENT_COMMIT && event != XACT_EVENT_ABORT && event != XACT_EVENT_PREPARE)
		return;
	stop_listening();
	if (event == XACT_EVENT_COMMIT && published != 0 && listeners != NULL)
		wake_listeners(published);
	published = 0;
}

static void
attach(void *address, bool is_new)
{
	listeners = address;
	if (!is_new)
		return;
	pg_atomic_init_u32(&listeners->nslots, 0);
	for (int i = 0; i < MAX_LISTENERS; i++)
	{
		pg_atomic_init_u64(&listeners->slots[i].topics, 0);
		pg_atomic_init_u32(&listeners->slots[i].owner, 0);
	}
}

void
listeners_init(void)
{
	static SharedArea area = {"outbox listeners " OUTBOX_VERSION, sizeof(Listeners), attach};

	shared_memory_define(&area);
	RegisterXactCallback(transaction_ended, NULL);
}
