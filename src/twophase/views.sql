-- It shows the branches of both protocols.  It stands here because a branch's error may be its participant's.
-- An error's text can quote data, so a monitor gets its SQLSTATE alone.
CREATE VIEW outbox.global_branches WITH (security_barrier) AS
SELECT b.global_id, b.branch, b.branch_id, nullif(b.participant, '') AS participant,
	CASE WHEN (SELECT outbox._sees_payloads()) THEN b.params END AS params,
	b.enlisted_by, b.enlisted_at, b.vote, b.outcome, b.mixed, b.finished_at, b.attempts,
	CASE WHEN (SELECT outbox._sees_payloads()) THEN coalesce(f.error, i.error, b.error)
		WHEN f.error IS NOT NULL THEN coalesce(f.error_code, '08006')
		WHEN i.error IS NOT NULL THEN i.error_code
		WHEN b.error IS NOT NULL THEN coalesce(b.error_code, 'OB006') END AS error
FROM outbox.global_branch b
	LEFT JOIN outbox.participant_failure f
		ON (f.participant, f.enlisted_by) = (b.participant, b.enlisted_by)
			AND b.protocol = '2pc' AND b.due_at IS NOT NULL
	LEFT JOIN outbox.failed_item i ON i.item = b.branch_id AND i.task IN ('2pc branches', 'tcc commands')
WHERE outbox._require_monitor();
COMMENT ON VIEW outbox.global_branches IS 'a row for each branch of a global transaction';

-- pg_blocking_pids() names every prepared transaction 0, so the locks are matched here.  The locks of one share
-- a virtualtransaction with its lock on its own transaction id.  A mode's bits are the modes it conflicts with.
CREATE VIEW outbox._prepared_waiters AS
WITH lock AS MATERIALIZED (
	SELECT l.pid, l.granted, l.virtualtransaction, l.transactionid, m.bit, m.conflicts,
		ROW(l.locktype, l.database, l.relation, l.page, l.tuple, l.virtualxid, l.transactionid,
			l.classid, l.objid, l.objsubid)::text AS object
	FROM pg_catalog.pg_locks l
		JOIN (VALUES ('AccessShareLock', B'10000000', B'00000001'),
					 ('RowShareLock', B'01000000', B'00000011'),
					 ('RowExclusiveLock', B'00100000', B'00001111'),
					 ('ShareUpdateExclusiveLock', B'00010000', B'00011111'),
					 ('ShareLock', B'00001000', B'00110111'),
					 ('ShareRowExclusiveLock', B'00000100', B'00111111'),
					 ('ExclusiveLock', B'00000010', B'01111111'),
					 ('AccessExclusiveLock', B'00000001', B'11111111')) m (mode, bit, conflicts) USING (mode)
	WHERE l.pid IS NULL OR NOT l.granted)
SELECT own.transactionid::text AS xid, array_agg(DISTINCT waiter.pid ORDER BY waiter.pid) AS pids
FROM lock waiter
	JOIN lock held ON held.pid IS NULL AND held.object = waiter.object AND held.conflicts & waiter.bit = waiter.bit
	JOIN lock own ON own.pid IS NULL AND own.virtualtransaction = held.virtualtransaction
WHERE NOT waiter.granted AND own.transactionid IS NOT NULL
GROUP BY 1;
COMMENT ON VIEW outbox._prepared_waiters IS 'internal: the backends that wait for each prepared transaction';

CREATE VIEW outbox.prepared WITH (security_barrier) AS
SELECT p.gid, p.owner, clock_timestamp() - p.prepared AS age, age(p.transaction) AS xid_age,
	coalesce(w.pids, '{}') AS blocked_pids,
	encode(decode(xa.part[2], 'base64'), 'escape') AS xa_gtrid,
	encode(decode(xa.part[3], 'base64'), 'escape') AS xa_bqual,
	g.decision,
	CASE WHEN g.id IS NULL AND starts_with(p.gid, 'outbox_') THEN
			'There is no record of it here. '
			'Look for its branch_id in outbox.global_branches at the coordinator that the gid names.'
		WHEN g.id IS NULL AND xa.part IS NOT NULL THEN
			'An XA transaction manager prepared it. '
			'Run that manager''s recovery, or read its log and call outbox.force_resolve().'
		WHEN g.id IS NULL THEN
			'There is no record of it here. Learn how its other participants ended, then call outbox.force_resolve().'
		WHEN g.coordinator <> (SELECT outbox._coordinator()) THEN
			'Its record came from another database, or outbox.coordinator is off. See outbox.health.'
		WHEN g.decision IS NULL THEN
			'It is not decided yet. Wait for its timeout, or call outbox.decide() and outbox.resolve().'
		WHEN g.decision = 'commit' AND b.due_at IS NULL AND (b.xid & 4294967295)::text <> p.transaction::text THEN
			'Its branch has ended, and this is a second transaction under that gid. '
			'Abort it with outbox.force_resolve().'
		WHEN b.outcome = 'absent' AND b.participant <> '' THEN
			format('It was enlisted for server %I. '
			'Unless that is this database, abort it with outbox.force_resolve().', b.participant)
		WHEN b.error IS NOT NULL THEN
			'It is decided, and could not be finished: ' ||
				CASE WHEN (SELECT outbox._sees_payloads()) THEN b.error ELSE coalesce(b.error_code, 'OB006') END
		ELSE 'It is decided. Call outbox.resolve(), or let maintenance finish it.' END AS advice,
	xa.part[1]::bigint AS xa_format, g.id AS global_id, p.prepared AS prepared_at
FROM pg_catalog.pg_prepared_xacts p
	CROSS JOIN LATERAL regexp_match(p.gid COLLATE "C", replace('^(-?[0-9]{1,10})_(BASE64)_(BASE64)$', 'BASE64',
		'(?:[A-Za-z0-9+/]{4})*(?:[A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?')) xa (part)
	LEFT JOIN outbox._prepared_waiters w ON w.xid = p.transaction::text
	LEFT JOIN LATERAL (SELECT * FROM outbox.global_branch WHERE branch_id = p.gid OFFSET 0) b ON b.protocol = '2pc'
	LEFT JOIN outbox.global_transaction g ON g.id = b.global_id
WHERE outbox._require_monitor() AND p.database = current_database();
COMMENT ON VIEW outbox.prepared IS 'a row for each prepared transaction in this database, ours or not';

GRANT SELECT ON outbox.global_branches, outbox.prepared TO PUBLIC;

CREATE VIEW outbox._twophase_health (name, ok, detail, hint) AS
WITH finding (name, detail, hint) AS (
	SELECT 'prepared_transactions',
		'old prepared transactions: ' || nullif(count(*), 0) || ', the oldest ' ||
			quote_literal((array_agg(gid ORDER BY prepared))[1]),
		'They hold locks and stop vacuum. Follow the advice in outbox.prepared; never roll one back for its age alone.'
	FROM pg_catalog.pg_prepared_xacts
	WHERE database = current_database() AND prepared < clock_timestamp() - outbox._prepared_warning_age()
	UNION ALL
	SELECT 'participants',
		string_agg(format('unreachable participant %I, as role %I: %s', participant, enlisted_by,
			CASE WHEN (SELECT outbox._sees_payloads()) THEN error ELSE coalesce(error_code, '08006') END), '; '
			ORDER BY participant, enlisted_by),
		'Their branches keep their locks until they can be reached. '
		'Check the server, its foreign server and the user mapping.'
	FROM outbox.participant_failure
	UNION ALL
	SELECT 'stray_branches',
		'old prepared branches with no record here: ' || nullif(count(*), 0) || ', such as ' ||
			min(quote_literal(gid) || ' at ' || quote_ident(participant)),
		'They are never touched from here. Find the coordinator that the gid names, or settle them by hand.'
	FROM outbox.participant_stray)
SELECT name, detail IS NULL, coalesce(detail, 'nothing to report') COLLATE "default",
	CASE WHEN detail IS NOT NULL THEN hint END
FROM finding;
COMMENT ON VIEW outbox._twophase_health IS 'internal: the rows of outbox.health about two-phase commit';
