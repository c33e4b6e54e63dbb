/*
 * delivery.c
 *	  One leased batch, and how far each of its events has come.
 */
#include "postgres_fe.h"

#include "relay/delivery.h"

#include "common/hashfn.h"
#include "port/pg_bitutils.h"

static size_t total_bytes;

size_t
delivery_total_bytes(void)
{
	return total_bytes;
}

Delivery *
delivery_create(struct Route *route)
{
	Delivery *delivery = pg_malloc0(sizeof(Delivery));

	delivery->route = route;
	return delivery;
}

void
delivery_destroy(Delivery *delivery)
{
	for (int i = 0; i < delivery->count; i++)
	{
		free(delivery->events[i].data);
		free(delivery->events[i].reason);
	}
	total_bytes -= delivery->bytes;
	free(delivery->by_id);
	free(delivery->events);
	free(delivery);
}

LeasedEvent *
delivery_add_event(Delivery *delivery, char *data, size_t bytes)
{
	LeasedEvent *leased;

	if (delivery->count == delivery->capacity)
	{
		delivery->capacity = Max(2 * delivery->capacity, 4);
		delivery->events = pg_realloc(delivery->events, delivery->capacity * sizeof(LeasedEvent));
	}
	leased = &delivery->events[delivery->count++];
	*leased = (LeasedEvent){.data = data, .bytes = bytes, .delivery = delivery};
	delivery->open[EVENT_UNSENT]++;
	delivery->bytes += bytes + sizeof(LeasedEvent);
	total_bytes += bytes + sizeof(LeasedEvent);
	return leased;
}

void
delivery_link_keys(Delivery *delivery)
{
	/* The last event of each key so far, in a hash table that stays half empty. */
	uint32 mask = pg_nextpower2_32(2 * (uint32) delivery->count) - 1;
	LeasedEvent **latest = pg_malloc0(((size_t) mask + 1) * sizeof(LeasedEvent *));

	for (LeasedEvent *leased = delivery->events; leased < delivery->events + delivery->count; leased++)
	{
		const char *key = leased->event.key;
		uint32 slot;

		if (key == NULL)
			continue;
		slot = hash_bytes((const unsigned char *) key, (int) strlen(key)) & mask;
		while (latest[slot] != NULL && strcmp(latest[slot]->event.key, key) != 0)
			slot = (slot + 1) & mask;
		leased->previous_of_key = latest[slot];
		if (latest[slot] != NULL)
			latest[slot]->next_of_key = leased;
		latest[slot] = leased;
	}
	free(latest);
}

void
delivery_set_state(LeasedEvent *leased, EventState state)
{
	Delivery *delivery = leased->delivery;

	if (!leased->is_answered)
	{
		delivery->open[leased->state]--;
		delivery->open[state]++;
	}
	delivery->in_flight += (state == EVENT_IN_FLIGHT) - (leased->state == EVENT_IN_FLIGHT);
	leased->state = state;
}

void
delivery_stop_sending(Delivery *delivery)
{
	if (delivery->is_closed)
		return;
	delivery->is_closed = true;
	delivery->sendable = delivery->held_back = (EventQueue){0};
	for (int i = 0; i < delivery->count; i++)
	{
		if (delivery->events[i].state == EVENT_UNSENT)
			delivery_set_state(&delivery->events[i], EVENT_RETURNED);
	}
}

bool
delivery_is_settled(const Delivery *delivery)
{
	return delivery->is_closed ? delivery->in_flight == 0
							   : delivery->is_queued && delivery->in_flight == 0 && delivery->sendable.length == 0 &&
									 delivery->held_back.length == 0;
}

static int
compare_ids(const void *left, const void *right)
{
	return strcmp((*(LeasedEvent *const *) left)->event.id, (*(LeasedEvent *const *) right)->event.id);
}

/* Twins are events with one id, which an application can publish on two topics. */
static void
sort_by_id(Delivery *delivery)
{
	if (delivery->by_id != NULL)
		return;
	delivery->by_id = pg_malloc(delivery->count * sizeof(LeasedEvent *));
	for (int i = 0; i < delivery->count; i++)
		delivery->by_id[i] = &delivery->events[i];
	qsort(delivery->by_id, delivery->count, sizeof(LeasedEvent *), compare_ids);
	for (int i = 1; i < delivery->count; i++)
		delivery->has_twins |= compare_ids(&delivery->by_id[i - 1], &delivery->by_id[i]) == 0;
}

void
delivery_note_failure(Delivery *delivery, const char *id, int64_t failed_at)
{
	int low = 0;
	int high = delivery->count;

	sort_by_id(delivery);
	while (low < high)
	{
		int middle = (low + high) / 2;

		if (strcmp(delivery->by_id[middle]->event.id, id) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	for (; low < delivery->count && strcmp(delivery->by_id[low]->event.id, id) == 0; low++)
		delivery->by_id[low]->failed_at = failed_at;
}

/*
 * An ack names ids. Acking one for the twin that is confirmed would lose the
 * other, so it waits for both; and the later events of its key wait with it,
 * since acks must keep each key's order. Returns how many it withdrew.
 */
static int
withdraw_lone_twins(Delivery *delivery)
{
	LeasedEvent *previous = NULL;
	int withdrawn = 0;

	for (int i = 0; i < delivery->count; i++)
	{
		LeasedEvent *leased = delivery->by_id[i];

		if (leased->is_answered)
			continue;
		if (previous != NULL && previous->is_chosen != leased->is_chosen &&
			strcmp(previous->event.id, leased->event.id) == 0)
		{
			LeasedEvent *chosen = leased->is_chosen ? leased : previous;

			for (; chosen != NULL && chosen->is_chosen; chosen = chosen->next_of_key, withdrawn++)
				chosen->is_chosen = false;
		}
		previous = leased;
	}
	return withdrawn;
}

int
delivery_choose_acks(Delivery *delivery)
{
	int chosen = 0;
	int withdrawn;

	for (LeasedEvent *leased = delivery->events; leased < delivery->events + delivery->count; leased++)
	{
		const LeasedEvent *previous = leased->previous_of_key;

		leased->is_chosen = leased->state == EVENT_CONFIRMED && !leased->is_answered &&
							(previous == NULL || previous->is_answered || previous->is_chosen);
		chosen += leased->is_chosen;
	}
	sort_by_id(delivery);
	while (delivery->has_twins && (withdrawn = withdraw_lone_twins(delivery)) > 0)
		chosen -= withdrawn;
	return chosen;
}

/*
 * Only a key's first open event is named, since the database hands back the
 * later ones with it. Once the batch is settled, what is merely returned goes
 * back with the whole lease. A twin's id would take the other twin out of the
 * sink's hands, so a batch with twins waits until then.
 */
int
delivery_choose_failures(Delivery *delivery)
{
	bool is_settled = delivery_is_settled(delivery);
	int chosen = 0;

	sort_by_id(delivery);
	for (LeasedEvent *leased = delivery->events; leased < delivery->events + delivery->count; leased++)
	{
		const LeasedEvent *previous = leased->previous_of_key;
		bool is_first = previous == NULL ||
						(previous->state == EVENT_CONFIRMED && (previous->is_answered || is_settled));
		bool has_failed = leased->state == EVENT_REFUSED || leased->state == EVENT_SET_ASIDE ||
						  (leased->state == EVENT_RETURNED && !is_settled);

		leased->is_chosen = has_failed && is_first && !leased->is_answered && (is_settled || !delivery->has_twins);
		chosen += leased->is_chosen;
	}
	return chosen;
}

/* Its payload goes at once, so that one slow event does not keep a whole batch in memory. */
static void
mark_answered(LeasedEvent *leased)
{
	Delivery *delivery = leased->delivery;

	if (leased->is_answered)
		return;
	leased->is_answered = true;
	delivery->open[leased->state]--;
	delivery->answered++;
	if (leased->state == EVENT_IN_FLIGHT || delivery->is_pinned)
		return;
	free(leased->data);
	leased->data = NULL;
	delivery->bytes -= leased->bytes;
	total_bytes -= leased->bytes;
}

void
delivery_mark_answered(Delivery *delivery)
{
	for (LeasedEvent *leased = delivery->events; leased < delivery->events + delivery->count; leased++)
	{
		if (!leased->is_chosen)
			continue;
		mark_answered(leased);
		leased->was_reported = leased->state != EVENT_CONFIRMED;
		for (LeasedEvent *later = leased->next_of_key; later && leased->state != EVENT_CONFIRMED;
			 later = later->next_of_key)
			mark_answered(later);
	}
}
