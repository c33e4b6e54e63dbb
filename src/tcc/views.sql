CREATE VIEW outbox.reservations WITH (security_barrier) AS
SELECT scope, branch_id, clock_timestamp() - reserved_at AS age, reserved_at, issued_at
FROM (TABLE outbox.tcc_reservation) read_only
WHERE outbox._require_monitor();
COMMENT ON VIEW outbox.reservations IS
	'a row for each TCC branch that is reserved here, and neither confirmed nor cancelled';

GRANT SELECT ON outbox.reservations TO PUBLIC;

CREATE VIEW outbox._tcc_health (name, ok, detail, hint) AS
WITH finding (name, detail, hint) AS (
	SELECT 'reservations'::text,
		'old TCC reservations: ' || nullif(count(*), 0) || ', the oldest ' ||
			(array_agg(quote_literal(branch_id) || ' in scope ' || quote_literal(scope) ORDER BY reserved_at))[1],
		'Look for each branch_id of outbox.reservations at its coordinator, and check that commands arrive. '
		'Never release one for its age alone.'::text
	FROM outbox.tcc_reservation WHERE reserved_at < statement_timestamp() - outbox._reservation_warning_age())
SELECT name, detail IS NULL, coalesce(detail, 'nothing to report') COLLATE "default",
	CASE WHEN detail IS NOT NULL THEN hint END
FROM finding;
COMMENT ON VIEW outbox._tcc_health IS 'internal: the rows of outbox.health about TCC';
