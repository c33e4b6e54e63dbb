-- A role with one topic, scope, subscription or saga reaches no other.
CREATE ROLE regress_tenant;
SELECT count(outbox.grant_access('regress_tenant', capability, 'mine'))
FROM unnest('{publish,consume,claim,saga}'::text[]) capability;

-- Each name gets a lease, a leased claim and a saga, whose ids the role is told.
CREATE FUNCTION echo(jsonb) RETURNS jsonb LANGUAGE sql AS 'SELECT $1';
CREATE FUNCTION ignore(outbox.message) RETURNS void LANGUAGE sql AS '';
CREATE TABLE known AS SELECT unnest('{mine,theirs}'::text[]) AS name;
SELECT count(outbox.subscribe(name, ARRAY[name])), count(outbox.claim(name, 'leased', '{}', lease => '1h')),
	count(outbox.define_saga(name, jsonb_build_array(jsonb_build_object('name', 's', 'action', jsonb_build_object('topic', name)))))
FROM known;
CREATE TABLE started AS SELECT name, outbox.start_saga(name, 'k', '{}') AS saga_id FROM known;
CREATE TABLE told AS SELECT name, saga_id, delivery_id, id, payload AS command FROM started, outbox.lease(name, 1, '1h');
GRANT SELECT ON told TO regress_tenant;

-- How a call on that name ends.  Whatever it did is rolled back.
CREATE FUNCTION outcome(call text, target text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
	EXECUTE format('SELECT outbox.%s FROM told WHERE name = %L', call, target);
	RAISE SQLSTATE 'UNDO0';
EXCEPTION
	WHEN SQLSTATE 'UNDO0' THEN RETURN 'allowed';
	WHEN insufficient_privilege THEN RETURN 'refused';
	WHEN OTHERS THEN RETURN SQLSTATE;
END
$$;

SET ROLE regress_tenant;
SELECT split_part(call, '(', 1) AS function, outcome(call, 'mine') AS mine, outcome(call, 'theirs') AS theirs
FROM regexp_split_to_table(btrim($$
	publish(name, '{}')
	publish_bytes(name, 'x')
	import_event(gen_random_uuid(), name, '{}')
	next_version(name, 'k')
	consume(name)
	process(name, 'ignore')
	lease(name)
	wait(name, '1ms')
	open_leases(name)
	ack(delivery_id)
	ack(delivery_id, ARRAY[id])
	nack(delivery_id, ARRAY[id])
	release(delivery_id)
	extend(delivery_id, '1h')
	claim(name, 'k', '{}')
	complete(name, 'leased', '{}', 1)
	extend_claim(name, 'leased', 1, '1h')
	abandon(name, 'leased', 1)
	once(name, 'k', '{}', 'echo')
	lookup(name, 'leased')
	receive(name, 'k', '{}')
	receive(name, id, '{}')
	receive_version(name, 'k', 1)
	reset_stream(name, 'k', 1)
	tcc_try(name, 'b', '{}')
	tcc_reject(name, 'b')
	tcc_confirm(name, 'b', '{}')
	tcc_cancel(name, 'b', '{}')
	saga_enter(name, command)
	saga_leave(name, command, true)
	start_saga(name, 'k', '{}')
	saga_status(saga_id)
	saga_reply(command->>'command_id', true)
	cancel_saga(saga_id, 'why not')
$$, E'\n\t'), '\n\t') AS call;
RESET ROLE;

DROP OWNED BY regress_tenant;
DROP ROLE regress_tenant;
