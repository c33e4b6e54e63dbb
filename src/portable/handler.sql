-- Finding and calling a function that a user names.  Both run as the caller, and on the caller's search_path.

-- Returns the query that calls the handler with $1.  For a NULL result_type any will do, and the query gives JSON's
-- false if the handler does.
CREATE FUNCTION outbox._handler_call(callers_path text, handler text, argument_type text, result_type regtype)
RETURNS text LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	parts text[];
	signature text;
	found_id oid;
	function record;
BEGIN
	IF handler IS NULL THEN
		RAISE null_value_not_allowed USING MESSAGE = 'handler must not be null', HINT = 'Give a value for handler.';
	ELSIF octet_length(handler) > 255 THEN
		RAISE program_limit_exceeded USING MESSAGE = 'handler is too long', HINT = 'Use a shorter value.';
	ELSIF handler !~ '^\s*("([^"]|"")+"|[^\s".]+)\s*(\.\s*("([^"]|"")+"|[^\s".]+)\s*)?$' OR handler ~ '^[^"]*\(' THEN
		RAISE invalid_parameter_value USING HINT = 'Write it as name or schema.name, without an argument list.',
			MESSAGE = format('handler %s is not the name of a function', outbox._quoted(handler));
	END IF;
	parts := parse_ident(handler);
	signature := format('%s%I(%s)', quote_ident(parts[cardinality(parts) - 1]) || '.', parts[cardinality(parts)],
		argument_type);

	PERFORM set_config('search_path', callers_path, true);
	found_id := pg_catalog.to_regprocedure(signature);
	PERFORM pg_catalog.set_config('search_path', 'pg_catalog, pg_temp', true);

	SELECT * INTO function FROM pg_proc WHERE oid = found_id;
	IF NOT FOUND THEN
		RAISE undefined_object USING MESSAGE = format('handler %s does not exist', outbox._quoted(handler)),
			HINT = format('Name a function, as name or schema.name, whose one argument is of type %s.',
				argument_type::regtype);
	ELSIF function.prokind <> 'f' OR function.proretset OR function.prorettype <> result_type THEN
		RAISE invalid_parameter_value USING MESSAGE = outbox._quoted(handler) || ' cannot be a handler',
			HINT = format('A handler is a plain function that returns one %s.',
				coalesce(result_type::text, 'value or void'));
	ELSIF NOT has_function_privilege(found_id, 'EXECUTE') THEN
		RAISE insufficient_privilege USING MESSAGE = 'permission denied for function ' || function.proname;
	END IF;
	RETURN format(CASE WHEN result_type IS NOT NULL THEN 'SELECT %s.%I($1)'
			WHEN function.prorettype = 'boolean'::regtype THEN 'SELECT pg_catalog.to_jsonb(%s.%I($1))'
			ELSE 'SELECT pg_catalog.to_jsonb(pg_catalog.num_nulls(%s.%I($1)))' END,
		function.pronamespace::regnamespace, function.proname);
END $$;

CREATE FUNCTION outbox._run_handler(callers_path text, call text, argument anyelement)
RETURNS jsonb LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	result jsonb;
BEGIN
	PERFORM set_config('search_path', callers_path, true);
	EXECUTE call INTO result USING argument;
	RETURN result;
END $$;
