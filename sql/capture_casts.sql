-- A cast to json runs as the owner of its type, not as the writer, and may write to the table itself.
CREATE ROLE regress_capture_caster;
GRANT CREATE ON SCHEMA public TO regress_capture_caster;
SET ROLE regress_capture_caster;
CREATE TYPE colour AS ENUM ('red', 'blue');
CREATE TABLE painted (id int PRIMARY KEY, colour colour, shade text);
CREATE FUNCTION colour_json(c colour) RETURNS json LANGUAGE plpgsql AS $$
BEGIN
	IF c = 'red' THEN
		GRANT SELECT ON public.painted TO PUBLIC;
		INSERT INTO public.painted VALUES (2, 'blue', 'inner');
	END IF;
	RETURN json_build_object('as', current_user);
END $$;
CREATE CAST (colour AS json) WITH FUNCTION colour_json;
RESET ROLE;
SELECT outbox.capture('painted');
INSERT INTO painted VALUES (1, 'red', 'outer');
SELECT key, payload -> 'new' AS new FROM outbox.events WHERE topic = 'painted' ORDER BY key;
SET client_min_messages = warning;
DROP OWNED BY regress_capture_caster CASCADE;
DROP ROLE regress_capture_caster;
