-- The planner calls a support function for each call that it plans.  That also loads the library, so the guards hold
-- from a connection's first statement on.

CREATE FUNCTION outbox._plan_batch(internal)
RETURNS internal STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_plan_batch';
COMMENT ON FUNCTION outbox._plan_batch IS 'internal: keeps a query from hiding the events that it takes';

CREATE FUNCTION outbox._plan_receive(internal)
RETURNS internal STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_plan_receive';
COMMENT ON FUNCTION outbox._plan_receive IS 'internal: keeps a query from asking twice about one event';

ALTER FUNCTION outbox.consume SUPPORT outbox._plan_batch;
ALTER FUNCTION outbox.lease SUPPORT outbox._plan_batch;

DO $$
DECLARE
	receiver regprocedure;
BEGIN
	FOR receiver IN
		SELECT oid FROM pg_catalog.pg_proc
		WHERE pronamespace = 'outbox'::regnamespace AND proname IN ('receive', 'receive_version')
	LOOP
		EXECUTE format('ALTER FUNCTION %s SUPPORT outbox._plan_receive', receiver);
	END LOOP;
END
$$;
