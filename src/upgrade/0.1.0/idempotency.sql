DROP FUNCTION outbox.once(text, text, jsonb, text);
DROP FUNCTION outbox._await_durable();

-- The trigger that notes a row's arrival must also see an INSERT that ends as an UPDATE.
DO $$
DECLARE
	old record;
BEGIN
	FOR old IN
		SELECT tgrelid::pg_catalog.regclass AS target, tgname, tgenabled FROM pg_catalog.pg_trigger
		WHERE tgfoid = 'outbox._deduplicate'::pg_catalog.regproc AND tgqual IS NOT NULL
	LOOP
		EXECUTE pg_catalog.format('CREATE OR REPLACE TRIGGER %I AFTER INSERT OR UPDATE ON %s FOR EACH ROW '
			'WHEN (outbox._row_arrived()) EXECUTE FUNCTION outbox._deduplicate()', old.tgname, old.target);
		IF old.tgenabled <> 'O' THEN
			EXECUTE pg_catalog.format('ALTER TABLE %s %s TRIGGER %I', old.target,
				CASE old.tgenabled WHEN 'D' THEN 'DISABLE' WHEN 'A' THEN 'ENABLE ALWAYS' ELSE 'ENABLE REPLICA' END, old.tgname);
		END IF;
	END LOOP;
END
$$;
