-- A saga's definition.  One that is accepted can be started, and given again.
-- seed: [{"name": "a", "action": {"topic": "t"}, "compensation": {"function": "public.step"}, "timeout": "30s", "attempts": 5}]
-- seed: [{"name": "a", "action": {"function": "public.step"}, "pivot": true}, {"name": "b", "action": {"topic": "t"}}]
-- seed: [{"parallel": [{"name": "a", "sleep": "1h"}, {"name": "b", "await": "yes", "timeout": "7 days"}]}]

CREATE FUNCTION step(command jsonb) RETURNS jsonb LANGUAGE sql AS 'SELECT command';

CREATE FUNCTION fuzz(input text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
	PERFORM outbox.define_saga('saga', input::jsonb);
	BEGIN
		ASSERT outbox.define_saga('saga', input::jsonb) = 1;
		PERFORM outbox.start_saga('saga', 'key', '{}');
	EXCEPTION WHEN OTHERS THEN
		ASSERT false, SQLERRM;
	END;
END $$;
