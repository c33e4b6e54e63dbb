-- Putting triggers on a user's table.  That takes the table's owner, so it runs as the caller.

-- Checks what the three calls have in common, and then the columns that capture() names.
CREATE FUNCTION outbox._check_capture(caller outbox._caller, function text, source regclass, topic text DEFAULT NULL,
	key_column name DEFAULT NULL, columns name[] DEFAULT NULL, operations text[] DEFAULT '{insert}')
RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	relation record;
	unknown name;
BEGIN
	PERFORM outbox._required(source, 'source'), outbox._text(coalesce(topic, '-'), 'topic');
	IF key_column = '' THEN
		RAISE invalid_parameter_value USING MESSAGE = 'key_column must not be empty',
			HINT = 'Give the name of a column.';
	ELSIF outbox._array(coalesce(columns, '{-}'), 'columns') = '{}' THEN
		RAISE invalid_parameter_value USING MESSAGE = 'columns must not be empty',
			HINT = 'Leave the argument out to capture every column.';
	ELSIF outbox._array(operations, 'operations') = '{}' THEN
		RAISE invalid_parameter_value USING MESSAGE = 'operations must not be empty',
			HINT = 'Name at least one of insert, update and delete.';
	END IF;
	PERFORM outbox._choice(unnest(operations), 'operations', '{insert,update,delete}');
	PERFORM outbox._require(caller, 'admin', writer => function);

	SELECT * INTO relation FROM pg_class WHERE oid = source;
	IF NOT FOUND THEN
		RAISE undefined_object USING MESSAGE = format('table with OID %s does not exist', source::oid),
			HINT = 'Give the table''s name.';
	ELSIF relation.relkind NOT IN ('r', 'p') OR relation.relnamespace::regnamespace::text IN ('outbox', 'pg_catalog')
	THEN
		RAISE invalid_parameter_value USING MESSAGE = outbox._quoted(relation.relname) || ' is not a user''s table',
			HINT = 'Name a table or a partitioned table outside the schemas outbox and pg_catalog.';
	ELSIF NOT pg_has_role(caller, relation.relowner, 'USAGE') THEN
		RAISE insufficient_privilege USING MESSAGE = 'must be owner of table ' || outbox._quoted(relation.relname),
			HINT = 'Use a role that owns the table and has the admin capability.';
	END IF;

	SELECT unnest(array_remove(columns || key_column, NULL))
	EXCEPT SELECT attname FROM pg_attribute WHERE attrelid = source AND attnum > 0 AND NOT attisdropped INTO unknown;
	IF FOUND THEN
		RAISE undefined_object USING
			MESSAGE = format('table %s has no stored column %s', outbox._quoted(relation.relname),
				outbox._quoted(unknown)),
			HINT = 'Give the name as pg_attribute shows it: in the same letter case, and without quotes.';
	END IF;
END $$;

-- Whether the table is captured with these settings.  If it is not captured at all, it is locked.
CREATE FUNCTION outbox._is_captured(source regclass, wanted jsonb) RETURNS boolean LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	mode text;
	settings jsonb;
BEGIN
	-- A repeated call stops no writer.
	FOREACH mode IN ARRAY ARRAY['SHARE UPDATE EXCLUSIVE', 'SHARE ROW EXCLUSIVE'] LOOP
		EXECUTE format('LOCK %s IN %s MODE', source, mode);
		SELECT convert_from(btrim(tgargs, '\x00'), getdatabaseencoding())::jsonb INTO settings
		FROM pg_trigger WHERE tgrelid = source AND tgname = '_outbox_capture';
		IF settings - 'first_columns' = wanted THEN
			RETURN true;
		ELSIF FOUND THEN
			RAISE duplicate_object USING DETAIL = format('Its settings are %s.', settings - 'first_columns'),
				MESSAGE = format('table %s is already captured with other settings',
					(SELECT outbox._quoted(relname) FROM pg_class WHERE oid = source)),
				HINT = 'Call outbox.uncapture() first, in the same transaction so that no change is missed.';
		END IF;
	END LOOP;
	RETURN false;
END $$;

-- Lets a table's triggers publish to a topic, or with NULL ends that.  Returns the id that they must show.
CREATE FUNCTION outbox._register_capture(caller outbox._caller, the_source regclass, the_topic text, is_default boolean)
RETURNS uuid LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	other regclass;
	new_id constant uuid := gen_random_uuid();
BEGIN
	PERFORM outbox._check_capture(caller, 'capture', the_source);
	LOCK outbox.captured_table IN SHARE ROW EXCLUSIVE MODE;
	DELETE FROM outbox.captured_table WHERE source = the_source OR NOT EXISTS (SELECT FROM pg_class WHERE oid = source)
		AND outbox._is_read_committed();
	SELECT source INTO other FROM outbox.captured_table WHERE topic = the_topic AND is_default;
	IF FOUND THEN
		RAISE duplicate_object USING MESSAGE = format('the default topic %s belongs to another table',
			outbox._quoted(the_topic)),
			DETAIL = format('Table %s is captured under it.', other),
			HINT = 'Give a topic. To share this one on purpose, give it by name.';
	END IF;
	INSERT INTO outbox.captured_table SELECT new_id, the_source, the_topic WHERE the_topic IS NOT NULL;
	RETURN new_id;
END $$;

CREATE FUNCTION outbox.capture(source regclass, topic text DEFAULT NULL, key_column name DEFAULT NULL,
	columns name[] DEFAULT NULL,
	operations text[] DEFAULT '{insert,update,delete}')
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	table_name constant text := (SELECT relname FROM pg_class WHERE oid = source);
	settings jsonb;
	firing text;
	member regclass;
BEGIN
	PERFORM outbox._check_capture(current_user, 'capture', source, topic, key_column, columns, operations);
	operations := ARRAY(SELECT DISTINCT lower(unnest(operations)) ORDER BY 1);
	settings := jsonb_strip_nulls(jsonb_build_object('topic', coalesce(topic, table_name), 'key', key_column,
		'operations', operations,
		'columns', (SELECT jsonb_agg(DISTINCT name ORDER BY name) FROM unnest(columns) name)));

	IF NOT outbox._is_captured(source, settings) THEN
		IF columns IS NULL AND outbox._is_restricted(source) THEN
			RAISE invalid_parameter_value USING MESSAGE = 'columns must be named to capture table '
				|| outbox._quoted(table_name),
				DETAIL = 'The table has row security or column grants, which do not apply to its events.',
				HINT = 'List in "columns" those that every subscriber of the topic may read, in every row.';
		ELSIF key_column IS NULL
			AND EXISTS (SELECT FROM pg_constraint WHERE conrelid = source AND contype = 'p' AND condeferrable) THEN
			RAISE feature_not_supported USING MESSAGE = 'the portable edition cannot take its key from a deferrable primary key',
				DETAIL = 'When two rows trade keys, a delete would follow the insert of the same key.',
					HINT = 'Name a key_column.';
		END IF;
		settings := settings || jsonb_build_object('first_columns',
			ARRAY(SELECT attname FROM pg_attribute WHERE attrelid = source AND attnum > 0 AND NOT attisdropped));
		firing := format('AFTER %s ON %s FOR EACH ROW EXECUTE FUNCTION', array_to_string(operations, ' OR '), source);
		EXECUTE format('CREATE TRIGGER _outbox_capture %s outbox._capture_change(%L)', firing, settings);
		EXECUTE format('CREATE TRIGGER _outbox_capture_publish %s outbox._capture_publish(%L)', firing,
			outbox._register_capture(current_user, source, settings ->> 'topic', topic IS NULL));
	END IF;

	-- A new partition gets the row triggers by itself, and this one when the call is repeated.
	FOR member IN
		SELECT oid FROM pg_class c
		WHERE 'delete' = ANY (operations) AND (oid = source OR oid IN (SELECT relid FROM pg_partition_tree(source)))
			AND relkind = 'r'
			AND NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = c.oid AND tgname = '_outbox_capture_truncate')
	LOOP
		EXECUTE format('CREATE TRIGGER _outbox_capture_truncate BEFORE TRUNCATE ON %s EXECUTE FUNCTION outbox._capture_truncate()', member);
	END LOOP;
END $$;

CREATE FUNCTION outbox.capture_outbox_table(source regclass) RETURNS void LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	problem text;
BEGIN
	PERFORM outbox._check_capture(current_user, 'capture_outbox_table', source);
	IF outbox._is_captured(source, '{}') THEN
		RETURN;
	END IF;
	SELECT CASE WHEN a.attname IS NULL THEN format('It has no column "%s".', needed.name)
		ELSE format('Column "%s" is of type %s.', needed.name, a.atttypid::regtype) END
	INTO problem
	FROM (VALUES (1, 'id', '{uuid}'::regtype[]), (2, 'aggregatetype', '{anyenum}'), (3, 'aggregateid', NULL),
		(4, 'type', '{anyenum}'),
			(5, 'payload', '{jsonb,json,bytea}')) AS needed (n, name, types)
		LEFT JOIN pg_attribute a ON a.attrelid = source AND a.attname = needed.name
		LEFT JOIN pg_type t ON t.oid = a.atttypid
	WHERE a.attname IS NULL
		OR t.typcategory <> 'S' AND CASE t.typtype WHEN 'e' THEN 'anyenum'::regtype WHEN 'd' THEN t.typbasetype
			ELSE t.oid END <> ALL (needed.types)
	ORDER BY needed.n;
	IF FOUND THEN
		RAISE invalid_parameter_value USING DETAIL = problem,
			MESSAGE = format('table %s does not have the shape of an outbox table',
				(SELECT outbox._quoted(relname) FROM pg_class WHERE oid = source)),
			HINT = 'It needs id uuid, aggregatetype text, aggregateid text, type text and payload jsonb. '
				'For a table of another shape, use outbox.capture().';
	END IF;
	EXECUTE format('CREATE TRIGGER _outbox_capture AFTER INSERT ON %s FOR EACH ROW EXECUTE FUNCTION outbox._capture_outbox_row(%L)',
		source, '{}');
END $$;

CREATE FUNCTION outbox.uncapture(source regclass) RETURNS void LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	command text;
BEGIN
	PERFORM outbox._check_capture(current_user, 'uncapture', source);
	FOR command IN
		SELECT format('DROP TRIGGER %I ON %s', tgname, tgrelid::regclass) FROM pg_trigger
		WHERE tgrelid = source AND tgname IN ('_outbox_capture', '_outbox_capture_publish', '_outbox_capture_truncate')
			OR tgrelid IN (SELECT relid FROM pg_partition_tree(source)) AND tgname = '_outbox_capture_truncate'
				AND EXISTS (
				SELECT FROM pg_trigger WHERE tgrelid = source AND tgname = '_outbox_capture')
	LOOP
		EXECUTE command;
	END LOOP;
	PERFORM outbox._register_capture(current_user, source, NULL, false);
END $$;
