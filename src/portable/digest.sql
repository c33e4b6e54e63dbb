-- The digest of a JSON value, in the format of docs/reference/idempotency.md.

CREATE FUNCTION outbox._digest_string(utf8 bytea) RETURNS bytea IMMUTABLE RETURN 's' || int4send(length(utf8)) || utf8;

-- It keeps a stack of its own, since recursion would not reach the 1,000 levels that a value may have.  A small value
-- takes no query at all.
CREATE FUNCTION outbox._digest_of(value jsonb) RETURNS bytea IMMUTABLE LANGUAGE plpgsql AS $$
DECLARE
	members jsonb;			-- of the innermost open array, or an object's as {"key": ..., "value": ...}
	in_object boolean;
	next int := 0;
	count int := 0;
	depth int := 0;			-- with the next two, the same for those around it
	outer_members jsonb[];
	outer_next int[];		-- negative for an object
	kind text;
	digits text;
	piece bytea;
	bytes bytea := bytea '';
	earlier bytea[];
BEGIN
	LOOP
		kind := jsonb_typeof(value);
		IF kind = 'string' THEN
			piece := convert_to(value ->> 0, 'UTF8');
			bytes := bytes || outbox._digest_string(piece);
		ELSIF kind = 'number' THEN
			digits := replace(value::numeric::text, '.', '');
			piece := btrim(digits, '-0')::bytea;
			bytes := bytes || CASE WHEN digits ^@ '-' THEN bytea '-' ELSE '+' END || int4send(length(piece)) || piece
				|| int4send(CASE WHEN piece = '' THEN 0
					ELSE length(digits) - length(rtrim(digits, '0')) - scale(value::numeric) END);
		ELSIF kind IN ('null', 'boolean') THEN
			bytes := bytes || CASE value WHEN 'true' THEN bytea 't' WHEN 'false' THEN 'f' ELSE 'n' END;
		ELSE
			IF next < count THEN
				depth := depth + 1;
				outer_members[depth] := members;
				outer_next[depth] := CASE WHEN in_object THEN -next ELSE next END;
			END IF;

			-- jsonb has an object's members in the digest's order, if its bytes are UTF-8.  An array is copied, so that
			-- taking an element does not decompress the whole.
			in_object := kind = 'object';
			members := CASE WHEN in_object THEN jsonb_path_query_array(value, 'strict $.keyvalue()')
				ELSE value || '[]' END;
			IF in_object AND getdatabaseencoding() <> 'UTF8' THEN
				SELECT coalesce(jsonb_agg(m ORDER BY length(name), name), '[]') INTO members
				FROM jsonb_array_elements(members) m, convert_to(m ->> 'key', 'UTF8') name;
			END IF;
			next := 0;
			count := jsonb_array_length(members);
			bytes := bytes || CASE WHEN in_object THEN bytea '{' ELSE '[' END || int4send(count);
		END IF;

		IF next = count OR length(bytes) > 2000 THEN
			IF length(bytes) > 2000 THEN
				earlier := earlier || bytes;
				bytes := '';
			END IF;
			IF next = count THEN
				EXIT WHEN depth = 0;
				members := outer_members[depth];
				in_object := outer_next[depth] < 0;
				next := abs(outer_next[depth]);
				count := jsonb_array_length(members);
				depth := depth - 1;
			END IF;
		END IF;

		IF in_object THEN
			piece := convert_to(members -> next ->> 'key', 'UTF8');
			bytes := bytes || outbox._digest_string(piece);
			value := members -> next -> 'value';
		ELSE
			value := members -> next;
		END IF;
		next := next + 1;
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
