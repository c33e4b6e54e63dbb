-- The digest of a JSON value, in the format of docs/reference/idempotency.md.

-- It keeps a stack of its own, since recursion would not reach the 1,000 levels that a value may have.  A small value
-- takes no query at all.
CREATE FUNCTION outbox._digest_of(value jsonb) RETURNS bytea IMMUTABLE LANGUAGE plpgsql AS $$
DECLARE
	stack jsonb[];
	top int := 0;
	members jsonb;
	piece bytea;
	bytes bytea := bytea '';
	earlier bytea[];
	number text;
	digits text;
BEGIN
	LOOP
		CASE jsonb_typeof(value)
		WHEN 'string' THEN
			piece := convert_to(value ->> 0, 'UTF8');
			bytes := bytes || 's' || int4send(length(piece)) || piece;
		WHEN 'number' THEN
			number := trim_scale(value::numeric);
			digits := btrim(replace(number, '.', ''), '-0');
			bytes := bytes || CASE WHEN number ^@ '-' THEN bytea '-' ELSE '+' END || int4send(length(digits))
				|| convert_to(digits, 'UTF8') || int4send(CASE WHEN digits = '' THEN 0
					ELSE length(number) - length(rtrim(number, '0')) - min_scale(value::numeric) END);
		WHEN 'object' THEN
			-- jsonb has the members in the digest's order, if its bytes are UTF-8.
			members := jsonb_path_query_array(value, 'strict $.keyvalue()');
			IF getdatabaseencoding() <> 'UTF8' THEN
				SELECT coalesce(jsonb_agg(m ORDER BY length(name), name), '[]') INTO members
				FROM jsonb_array_elements(members) m, convert_to(m ->> 'key', 'UTF8') name;
			END IF;
			bytes := bytes || '{' || int4send(jsonb_array_length(members));
			FOR i IN REVERSE jsonb_array_length(members) - 1 .. 0 LOOP
				stack[top + 1] := members -> i -> 'value';
				stack[top + 2] := members -> i -> 'key';
				top := top + 2;
			END LOOP;
		WHEN 'array' THEN
			-- The copy is not toasted, so taking an element does not decompress the whole.
			members := value || '[]';
			bytes := bytes || '[' || int4send(jsonb_array_length(members));
			FOR i IN REVERSE jsonb_array_length(members) - 1 .. 0 LOOP
				top := top + 1;
				stack[top] := members -> i;
			END LOOP;
		ELSE
			bytes := bytes || left(value::text, 1)::bytea;
		END CASE;

		EXIT WHEN top = 0;
		value := stack[top];
		top := top - 1;
		IF length(bytes) > 2000 THEN
			earlier := earlier || bytes;
			bytes := '';
		END IF;
	END LOOP;

	IF earlier IS NOT NULL THEN
		bytes := (SELECT string_agg(part, '') FROM unnest(earlier) part) || bytes;
	END IF;
	RETURN sha256(bytes);
END $$;

CREATE FUNCTION outbox._digest(caller outbox._caller, params jsonb)
RETURNS bytea STABLE PARALLEL SAFE LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
	PERFORM outbox._json_size(params, 'params'), outbox._require_some(caller);
	RETURN outbox._digest_of(params);
END $$;

CREATE FUNCTION outbox.digest(params jsonb) RETURNS bytea IMMUTABLE PARALLEL SAFE
RETURN outbox._digest(current_user, params);
