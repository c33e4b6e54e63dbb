-- What a step said may quote the saga's data, so it is added to an error only for those who see payloads.

CREATE VIEW outbox._sagas AS
SELECT s.id, s.name, s.key, s.state, s.version, s.input, s.started_at, s.finished_at, s.stuck_at,
	CASE WHEN s.finished_at IS NULL THEN d.step END AS step,
	(SELECT coalesce(jsonb_object_agg(named.step, done.result), '{}')
		FROM outbox.saga_step done
			JOIN outbox.saga_definition named
				ON (named.name, named.version, named.position) = (s.name, s.version, done.position)
		WHERE done.saga_id = s.id AND done.result IS NOT NULL) AS results,
	CASE WHEN s.state IN ('running', 'stuck') THEN t.error ELSE s.cause END AS error,
	': ' || (CASE WHEN s.state IN ('running', 'stuck') THEN t.refusal ELSE s.refusal END #>> '{}') AS said
FROM outbox.saga s
	LEFT JOIN outbox.saga_definition d ON (d.name, d.version, d.position) = (s.name, s.version, s.position)
	LEFT JOIN outbox.saga_step t ON (t.saga_id, t.position) = (s.id, s.position);
COMMENT ON VIEW outbox._sagas IS 'internal: each saga, with nothing hidden';

CREATE VIEW outbox.sagas WITH (security_barrier) AS
SELECT id, name, key, state, step,
	error || coalesce(CASE WHEN (SELECT outbox._sees_payloads()) THEN said END, '') AS error, version,
	CASE WHEN (SELECT outbox._sees_payloads()) THEN input END AS input,
	started_at, stuck_at, finished_at
FROM outbox._sagas
WHERE outbox._require_monitor();
COMMENT ON VIEW outbox.sagas IS 'a row for each saga that is under way or retained';

CREATE VIEW outbox.saga_steps WITH (security_barrier) AS
SELECT s.id AS saga_id, d.step AS name, coalesce(t.state, 'pending') AS state, coalesce(t.attempts, 0) AS attempts,
	CASE WHEN (SELECT outbox._sees_payloads()) THEN nullif(t.result, 'null') END AS result,
	t.error || coalesce(CASE WHEN (SELECT outbox._sees_payloads()) THEN ': ' || (t.refusal #>> '{}') END, '') AS error,
	d.position, t.id AS step_id, t.issued_at, nullif(timer.due_at, 'infinity') AS due_at
FROM outbox.saga s
	JOIN outbox.saga_definition d ON (d.name, d.version) = (s.name, s.version)
	LEFT JOIN outbox.saga_step t ON (t.saga_id, t.position) = (s.id, d.position)
	LEFT JOIN outbox.saga_timer timer
		ON timer.saga_id = s.id AND d.position = coalesce(nullif(timer.position, 0), s.position)
WHERE outbox._require_monitor();
COMMENT ON VIEW outbox.saga_steps IS 'a row for each step of each saga';

CREATE VIEW outbox.saga_history WITH (security_barrier) AS
SELECT l.saga_id, l.at, d.step,
	CASE l.undoing WHEN false THEN 'action' WHEN true THEN 'compensation' END AS phase, l.event, l.attempt,
	l.error || coalesce(CASE WHEN (SELECT outbox._sees_payloads()) THEN ': ' || (l.refusal #>> '{}') END, '') AS error
FROM outbox.saga_log l
	JOIN outbox.saga s ON s.id = l.saga_id
	LEFT JOIN outbox.saga_definition d ON (d.name, d.version, d.position) = (s.name, s.version, l.position)
WHERE outbox._require_monitor()
ORDER BY l.saga_id, l.number;
COMMENT ON VIEW outbox.saga_history IS 'a row for each thing that happened to each saga';

CREATE VIEW outbox.saga_definitions WITH (security_barrier) AS
SELECT name, version, position, step, action_topic, action_function, compensation_topic, compensation_function,
	timeout, attempts, pivot, defined_by, parallel, sleep, signal AS await
FROM (TABLE outbox.saga_definition) read_only
WHERE outbox._require_monitor();
COMMENT ON VIEW outbox.saga_definitions IS 'a row for each step of each version of each saga';

GRANT SELECT ON outbox.sagas, outbox.saga_steps, outbox.saga_history, outbox.saga_definitions TO PUBLIC;

CREATE VIEW outbox._saga_health (name, ok, detail, hint) AS
SELECT 'stuck_sagas'::text, count(*) = 0,
	coalesce('stuck sagas: ' || count(*) || ', the oldest ' || (array_agg(id ORDER BY stuck_at))[1], 'no saga is stuck'),
	'Read their errors in outbox.sagas, find out what the step did, and call outbox.resume_saga().'::text
FROM outbox.saga
WHERE stuck_at IS NOT NULL;
COMMENT ON VIEW outbox._saga_health IS 'internal: the rows of outbox.health about sagas';
