-- Checking arguments.  Each check raises the extension's error for a bad value, and returns a good one.

CREATE FUNCTION outbox._quoted(value text) RETURNS text STABLE RETURN to_json(value)::text;

-- A pattern matches a name if _subject(name) LIKE _like(pattern).  The first character keeps names under "outbox." from
-- every pattern that does not begin so.
CREATE FUNCTION outbox._subject(name text) RETURNS text IMMUTABLE
RETURN CASE WHEN starts_with(name COLLATE "C", 'outbox.') THEN '!' ELSE ' ' END || name;

CREATE FUNCTION outbox._like(pattern text) RETURNS text IMMUTABLE
RETURN replace(replace(replace(replace(outbox._subject(pattern), E'\\', E'\\\\'), '%', E'\\%'), '_', E'\\_'), '*', '%');

CREATE FUNCTION outbox._matches(pattern text, name text) RETURNS boolean IMMUTABLE
RETURN outbox._subject(name) COLLATE "C" LIKE outbox._like(pattern);

CREATE FUNCTION outbox._required(value anyelement, name text) RETURNS anyelement LANGUAGE plpgsql AS $$
BEGIN
	IF value IS NULL THEN
		RAISE null_value_not_allowed USING MESSAGE = name || ' must not be null',
			HINT = format('Give a value for %s.', name);
	END IF;
	RETURN value;
END $$;

CREATE FUNCTION outbox._text(value text, name text, max_bytes int DEFAULT 255) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
	IF octet_length(value) BETWEEN 1 AND max_bytes THEN
		RETURN value;
	ELSIF outbox._required(value, name) = '' THEN
		RAISE invalid_parameter_value USING MESSAGE = name || ' must not be empty',
			HINT = format('Give 1 to %s bytes.', max_bytes);
	END IF;
	RAISE program_limit_exceeded USING MESSAGE = name || ' is too long', HINT = 'Use a shorter value.',
		DETAIL = format('It has %s bytes, and the limit is %s.', octet_length(value), max_bytes);
END $$;

CREATE FUNCTION outbox._reason(value text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
	IF btrim(outbox._text(value, 'reason', 8192), E' \t\r\n') = '' THEN
		RAISE invalid_parameter_value USING MESSAGE = 'reason must not be blank',
			HINT = 'Say why, for those who read outbox.interventions later.';
	END IF;
	RETURN value;
END $$;

CREATE FUNCTION outbox._positive(value int, name text) RETURNS int LANGUAGE plpgsql AS $$
BEGIN
	IF outbox._required(value, name) <= 0 THEN
		RAISE invalid_parameter_value USING MESSAGE = name || ' must be greater than zero',
			DETAIL = format('It is %s.', value), HINT = 'Give 1 or more.';
	END IF;
	RETURN value;
END $$;

-- An interval in seconds alone, so that adding it does not depend on the time zone.  A month has 30 days.
CREATE FUNCTION outbox._span(value interval) RETURNS interval IMMUTABLE
RETURN make_interval(secs => least(extract(epoch FROM value) - extract(year FROM value) * 453600, 315576e6));

CREATE FUNCTION outbox._duration(value interval, name text) RETURNS interval LANGUAGE plpgsql AS $$
BEGIN
	IF outbox._required(value, name) <= '0' THEN
		RAISE invalid_parameter_value USING MESSAGE = name || ' must be longer than zero',
			HINT = 'Give an interval such as ''30 seconds''.';
	END IF;
	RETURN outbox._span(least(value, '3652500 days'));
END $$;

CREATE FUNCTION outbox._delay(value interval, name text) RETURNS interval LANGUAGE plpgsql AS $$
BEGIN
	IF outbox._required(value, name) < '0' THEN
		RAISE invalid_parameter_value USING MESSAGE = name || ' must not be negative',
			HINT = 'Give an interval such as ''0'' or ''30 seconds''.';
	END IF;
	RETURN outbox._span(least(value, '3652500 days'));
END $$;

-- NULL passes.
CREATE FUNCTION outbox._finite(value timestamptz, name text) RETURNS timestamptz LANGUAGE plpgsql AS $$
BEGIN
	IF NOT isfinite(value) THEN
		RAISE invalid_parameter_value USING MESSAGE = name || ' must be a finite time', HINT = 'Give a date and time.';
	END IF;
	RETURN value;
END $$;

-- Returns the choice in lower case.
CREATE FUNCTION outbox._choice(value text, name text, choices text[]) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
	IF lower(outbox._required(value, name) COLLATE "C") <> ALL (choices) THEN
		RAISE invalid_parameter_value USING
			MESSAGE = concat_ws(' ', 'invalid', name, CASE
				WHEN octet_length(value) <= 255 THEN outbox._quoted(value) END),
			HINT = format('Use ''%s'' or ''%s''.', array_to_string(trim_array(choices, 1), ''', '''),
				choices[cardinality(choices)]);
	END IF;
	RETURN lower(value COLLATE "C");
END $$;

-- Returns the elements in one dimension.
CREATE FUNCTION outbox._array(value anyarray, name text) RETURNS anyarray LANGUAGE plpgsql AS $$
BEGIN
	value := ARRAY(SELECT unnest(outbox._required(value, name)));
	IF array_position(value, NULL) IS NOT NULL THEN
		RAISE null_value_not_allowed USING MESSAGE = name || ' must not contain null',
			HINT = 'Take the null elements out with array_remove().';
	END IF;
	RETURN value;
END $$;

-- Any role can set a setting that no library has defined, so it can only lower the limit.
CREATE FUNCTION outbox._max_payload() RETURNS bigint STABLE
RETURN least(pg_size_bytes(nullif(current_setting('outbox.max_payload', true), '')), 16777216);

CREATE FUNCTION outbox._check_size(size bigint, name text) RETURNS int LANGUAGE plpgsql AS $$
BEGIN
	IF size > outbox._max_payload() THEN
		RAISE program_limit_exceeded USING MESSAGE = name || ' is too large',
			DETAIL = format('As text it is longer than outbox.max_payload, which is %s bytes.', outbox._max_payload()),
			HINT = 'A number such as 1e100000 prints with all of its digits. Store the data elsewhere and pass a reference.';
	END IF;
	RETURN size;
END $$;

-- Checks a JSON value against the limits, and returns its size as text.
CREATE FUNCTION outbox._json_size(value jsonb, name text) RETURNS int LANGUAGE plpgsql AS $$
DECLARE
	size bigint;
	number jsonb;
BEGIN
	-- Twelve bytes can print as 131,072 digits.  A compressed value can hold any number of those.
	IF pg_column_size(value) > 1000 OR pg_column_compression(value) IS NOT NULL THEN
		size := 0;
		FOR number IN SELECT jsonb_path_query(value,
			'strict $.** ? (@.type() == "number" && !(@.abs() < 1e40 && @.abs() > 1e-40))')
		LOOP
			size := outbox._check_size(size + length(number::text), name);
		END LOOP;
	END IF;

	size := octet_length(value::text);
	IF size <= 2000 AND size <= outbox._max_payload() THEN
		RETURN size;
	END IF;
	size := outbox._check_size(outbox._required(size, name), name);
	IF value @? 'strict $.**{1000} ? (@.type() == "array" || @.type() == "object")' THEN
		RAISE program_limit_exceeded USING MESSAGE = name || ' is nested too deeply',
			DETAIL = 'The limit is 1000 levels.', HINT = 'Flatten it, or pass the deep part as a string.';
	END IF;
	RETURN size;
END $$;

CREATE FUNCTION outbox._require_utf8(value text, name text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
	PERFORM convert_to(value, 'UTF8');
EXCEPTION WHEN untranslatable_character OR character_not_in_repertoire THEN
	RAISE untranslatable_character USING MESSAGE = name || ' has a character with no UTF-8 form', DETAIL = SQLERRM,
		HINT = 'Replace that character, or publish the data as bytes.';
END $$;

CREATE FUNCTION outbox._is_read_committed() RETURNS boolean STABLE
RETURN current_setting('transaction_isolation') IN ('read committed', 'read uncommitted');

-- For commands that must see all that has committed, which SQL cannot do under an older snapshot.
CREATE FUNCTION outbox._require_read_committed(function text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
	IF NOT outbox._is_read_committed() THEN
		RAISE feature_not_supported USING HINT = 'Call it after BEGIN ISOLATION LEVEL READ COMMITTED.',
			MESSAGE = format('outbox.%s() needs READ COMMITTED in the portable edition', function);
	END IF;
END $$;
