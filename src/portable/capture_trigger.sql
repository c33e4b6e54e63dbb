-- The triggers on captured tables.
--
-- Turning a row into JSON can run a user's cast, so it must not happen with the rights of outbox's owner.  But a writer
-- needs no capability, so publishing must.  Each row therefore fires two triggers, one straight after the other.  The
-- first runs as the writer and leaves the events in a setting.  The second publishes them, if an admin has captured the
-- table.

-- Whether a table, a partition of it or a parent has row security or column grants.
CREATE FUNCTION outbox._is_restricted(source regclass) RETURNS boolean STABLE
RETURN EXISTS (
	SELECT FROM pg_class c
	WHERE c.oid = ANY (ARRAY(SELECT source UNION SELECT relid FROM pg_partition_tree(source)
		UNION SELECT pg_partition_ancestors(source)))
		AND (c.relrowsecurity OR EXISTS (SELECT FROM pg_attribute WHERE attrelid = c.oid AND cardinality(attacl) > 0)));

-- Printing a row that breaks the limits could take a gigabyte.
CREATE FUNCTION outbox._check_captured(value jsonb)
RETURNS int LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
	RETURN outbox._json_size(value, 'payload');
END $$;

-- One side of a change: the row as its event shows it, and its key.  It runs under the settings of _capture_change().
CREATE FUNCTION outbox._capture_side(source regclass, settings jsonb, key_columns text[], key_is_plain boolean,
	the_row anyelement)
RETURNS jsonb LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	whole constant jsonb := to_jsonb(the_row);
	named text[] := ARRAY(SELECT jsonb_array_elements_text(settings -> 'columns'));
	key text;
BEGIN
	IF NOT whole ?& (named || key_columns) THEN
		RAISE object_not_in_prerequisite_state USING
			MESSAGE = format('table %s has lost a column that its capture names', source),
			HINT = 'Call outbox.uncapture() and outbox.capture() in the transaction that renames or drops such a column.';
	ELSIF named = '{}' THEN
		named := ARRAY(SELECT jsonb_array_elements_text(settings -> 'first_columns'));
		IF whole - named = '{}' THEN
			named := NULL;
		ELSIF NOT outbox._is_restricted(source) THEN
			named := NULL;
		END IF;
	END IF;

	IF cardinality(key_columns) > 1 THEN
		key := (SELECT jsonb_agg(whole -> name) FROM unnest(key_columns) name);
	ELSIF key_is_plain THEN
		key := whole ->> key_columns[1];
	ELSIF key_columns <> '{}' THEN
		EXECUTE format('SELECT ($1).%I::text', key_columns[1]) INTO key USING the_row;
	END IF;
	RETURN jsonb_build_object('key', key, 'row', CASE WHEN named IS NULL THEN whole
		ELSE (SELECT coalesce(jsonb_object_agg(name, whole -> name), '{}') FROM unnest(named) name
			WHERE whole ? name) END);
END $$;

CREATE FUNCTION outbox._capture_change() RETURNS trigger LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
SET TimeZone = 'UTC' SET DateStyle = 'ISO' SET IntervalStyle = 'postgres' SET extra_float_digits = 1
SET bytea_output = 'hex'
SET quote_all_identifiers = off AS $$
DECLARE
	settings constant jsonb := TG_ARGV[0]::jsonb;
	key_columns text[];
	key_is_plain boolean;
	before jsonb;
	after jsonb;
	events jsonb;
BEGIN
	-- A plain key is the same as JSON and as text, which saves planning a query for each row.
	SELECT coalesce(array_agg(attname::text ORDER BY n), array_remove(ARRAY[settings ->> 'key'], NULL)),
		bool_and(atttypid = ANY ('{int2,int4,int8,numeric,text,varchar,uuid}'::regtype[]))
	INTO key_columns, key_is_plain
	FROM pg_attribute, array_position((SELECT conkey FROM pg_constraint WHERE conrelid = TG_RELID AND contype = 'p'),
		attnum) AS n
	WHERE attrelid = TG_RELID AND coalesce(attname = settings ->> 'key', n IS NOT NULL);
	before := CASE WHEN TG_OP <> 'INSERT'
		THEN outbox._capture_side(TG_RELID, settings, key_columns, key_is_plain, OLD) END;
	after := CASE WHEN TG_OP <> 'DELETE'
		THEN outbox._capture_side(TG_RELID, settings, key_columns, key_is_plain, NEW) END;

	-- Each event is its type, key, old row and new row.  A row that changes its primary key is another row.
	IF before -> 'key' <> after -> 'key' AND settings ->> 'key' IS NULL
		AND jsonb_array_length(settings -> 'operations') = 3 THEN
		events := jsonb_build_array(jsonb_build_array('delete', before -> 'key', before -> 'row', NULL),
			jsonb_build_array('insert', after -> 'key', NULL, after -> 'row'));
	ELSE
		events := jsonb_build_array(jsonb_build_array(lower(TG_OP), coalesce(after, before) -> 'key', before -> 'row',
			after -> 'row'));
	END IF;
	IF pg_column_size(events) > 1000 THEN
		PERFORM outbox._check_captured(jsonb_build_object('old', before -> 'row', 'new', after -> 'row'));
	END IF;
	PERFORM set_config('outbox.captured', events::text, true);
	RETURN NULL;
END $$;

CREATE FUNCTION outbox._capture_publish()
RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	events constant jsonb := nullif(current_setting('outbox.captured', true), '')::jsonb;
	topic text;
	key text;
BEGIN
	SELECT c.topic INTO topic FROM outbox.captured_table c
	WHERE c.id::text = TG_ARGV[0] AND (c.source = TG_RELID OR c.source IN (SELECT pg_partition_ancestors(TG_RELID)));
	IF topic IS NULL OR events IS NULL THEN
		RAISE object_not_in_prerequisite_state USING MESSAGE = format('the capture of table %s is broken',
			TG_RELID::regclass),
			DETAIL = 'One of its triggers was dropped, disabled or made by hand, or the table was restored without outbox''s.',
			HINT = 'Call outbox.uncapture() and outbox.capture() in one transaction.';
	END IF;
	FOR i IN 0 .. jsonb_array_length(events) - 1 LOOP
		-- A row whose key no event could carry can still be deleted.
		key := events -> i ->> 1;
		IF events -> i ->> 0 = 'delete' AND octet_length(key) NOT BETWEEN 1 AND 1024 THEN
			key := NULL;
		END IF;
		PERFORM outbox._publish(current_user, 'publish', topic,
			jsonb_build_object('old', events -> i -> 2, 'new', events -> i -> 3),
			NULL, key, events -> i ->> 0, NULL, NULL, NULL, NULL, NULL), set_config('outbox.captured', '', true);
	END LOOP;
	RETURN NULL;
END $$;

-- Neither the caller nor outbox's owner need be able to read the rows, so they cannot be published.
CREATE FUNCTION outbox._capture_truncate()
RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
	-- A partition that was detached keeps this trigger.
	IF NOT outbox._is_testing()
		AND EXISTS (SELECT FROM pg_trigger WHERE tgrelid = TG_RELID AND tgname = '_outbox_capture') THEN
		RAISE feature_not_supported USING MESSAGE = format('cannot truncate captured table %s', TG_RELID::regclass),
			DETAIL = 'The portable edition could not publish the deletes.', HINT = 'Use DELETE.';
	END IF;
	RETURN NULL;
END $$;

-- It runs as the writer, who needs the capability.
CREATE FUNCTION outbox._capture_outbox_row() RETURNS trigger LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
SET TimeZone = 'UTC' SET DateStyle = 'ISO' AS $$
DECLARE
	topic constant text := NEW.aggregatetype::text;
	key constant text := nullif(NEW.aggregateid::text, '');
	type constant text := nullif(NEW.type::text, '');
	id constant uuid := NEW.id::text::uuid;
BEGIN
	IF pg_typeof(NEW.payload) = 'bytea'::regtype AND NEW.payload IS NOT NULL THEN
		PERFORM outbox.publish_bytes(topic, NEW.payload::bytea, key, type, id => id);
	ELSE
		PERFORM outbox.publish(topic, coalesce(nullif(btrim(NEW.payload::text, E' \t\r\n'), ''), 'null')::jsonb, key,
			type, id => id);
	END IF;
	RETURN NULL;
END $$;
