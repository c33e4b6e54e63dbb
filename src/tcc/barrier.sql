-- The barrier of a TCC participant.

CREATE FUNCTION outbox.tcc_try(scope text, branch_id text, params jsonb, issued_at timestamptz DEFAULT NULL)
RETURNS text LANGUAGE c SUPPORT outbox._plan_receive AS 'MODULE_PATHNAME', 'outbox_tcc_try';
COMMENT ON FUNCTION outbox.tcc_try IS 'says whether to reserve for a TCC branch: ''apply'', ''repeat'' or ''refused''';

CREATE FUNCTION outbox.tcc_reject(scope text, branch_id text)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_tcc_reject';
COMMENT ON FUNCTION outbox.tcc_reject IS 'records that this transaction''s Try reserved nothing';

CREATE FUNCTION outbox.tcc_confirm(scope text, branch_id text, params jsonb, issued_at timestamptz DEFAULT NULL)
RETURNS text LANGUAGE c SUPPORT outbox._plan_receive AS 'MODULE_PATHNAME', 'outbox_tcc_confirm';
COMMENT ON FUNCTION outbox.tcc_confirm IS
	'says whether to use up a TCC branch''s reservation: ''apply'', ''repeat'' or ''refused''';

CREATE FUNCTION outbox.tcc_cancel(scope text, branch_id text, params jsonb, issued_at timestamptz DEFAULT NULL)
RETURNS text LANGUAGE c SUPPORT outbox._plan_receive AS 'MODULE_PATHNAME', 'outbox_tcc_cancel';
COMMENT ON FUNCTION outbox.tcc_cancel IS
	'says whether to release a TCC branch''s reservation: ''apply'', ''repeat'', ''empty'' or ''refused''';

CREATE FUNCTION outbox._reservation_warning_age()
RETURNS interval STABLE LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_reservation_warning_age';
COMMENT ON FUNCTION outbox._reservation_warning_age IS
	'internal: the setting, which exists only once the library is loaded';
