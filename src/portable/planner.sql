-- The tables of delivery are small one minute and large the next, and full of dead rows under an old snapshot.  So the
-- functions on the hot path plan each query once, and always by its index, whatever the statistics say.  The cost that
-- the planner adds to what is turned off would otherwise set JIT going.
DO $$
DECLARE
	name text;
BEGIN
	FOREACH name IN ARRAY
		'{_take,_wait_any,_peek,_ack,_ack_some,_return_events,_extend,_is_open,_cancel_delayed}'::text[]
	LOOP
		EXECUTE format('ALTER FUNCTION outbox.%I SET plan_cache_mode = force_generic_plan SET enable_seqscan = off '
			'SET enable_bitmapscan = off SET enable_sort = off SET jit = off SET max_parallel_workers_per_gather = 0',
				name);
	END LOOP;

	FOREACH name IN ARRAY '{_publish,_claim,_complete,_receive,_look_for_receipt}'::text[] LOOP
		EXECUTE format('ALTER FUNCTION outbox.%I SET plan_cache_mode = force_generic_plan', name);
	END LOOP;

	-- These have large queries that look far dearer than they are.
	FOREACH name IN ARRAY '{_maintain,_trace,_seek,_mend,_amend,_erase_events,_alter_subscription}'::text[] LOOP
		EXECUTE format('ALTER FUNCTION outbox.%I SET jit = off', name);
	END LOOP;
END $$;
