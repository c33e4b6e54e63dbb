/*
 * dead_letters.c
 *	  A subscription's dead letters as a whole.
 */
#include "postgres.h"

#include "delivery/dead_letters.h"
#include "delivery/parked.h"
#include "utils/snapmgr.h"

SqlResult *
dead_letters_of(const Subscription *subscription)
{
	return sql_run_latest("SELECT position FROM outbox.parked WHERE subscription = $1 AND due_at = 'infinity'"
						  " ORDER BY position DESC",
						  SQL_INT4(subscription->id));
}

void
free_dead_keys(const Subscription *subscription)
{
	const SqlResult *letters = dead_letters_of(subscription);
	LaneSet lanes = lane_set_empty(subscription);

	for (uint64 i = 0; i < letters->count; i++)
	{
		Parked letter;
		Lane *lane;

		CHECK_FOR_INTERRUPTS();
		if (!parked_get(subscription->id, sql_int8(letters, i, 0), SnapshotSelf, &letter) || letter.held_key == NULL)
			continue;
		lane = lane_set_get(&lanes, lane_of_hash(subscription, letter.key_hash), true);
		parked_remove(lane, &letter);
		parked_add_loose(lane, &letter);
	}
	lane_set_save(&lanes);
}
