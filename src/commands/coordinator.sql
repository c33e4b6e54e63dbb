-- The coordinator of 2PC and TCC transactions.

CREATE FUNCTION outbox.begin_global(protocol text, timeout interval DEFAULT '1min')
RETURNS uuid LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_begin_global';
COMMENT ON FUNCTION outbox.begin_global IS 'starts a global transaction, ''2pc'' or ''tcc'', and returns its id';

CREATE FUNCTION outbox.enlist(global_id uuid, branch text, participant text DEFAULT NULL, params jsonb DEFAULT NULL)
RETURNS text LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_enlist';
COMMENT ON FUNCTION outbox.enlist IS 'records a branch and returns its id; commit before the branch starts its work';

CREATE FUNCTION outbox.decide(global_id uuid, outcome text)
RETURNS text LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_decide';
COMMENT ON FUNCTION outbox.decide IS
	'records ''commit'' or ''abort'' once, and returns the decision that stands; a late commit is an error';

CREATE PROCEDURE outbox.resolve(global_id uuid DEFAULT NULL, INOUT finished boolean DEFAULT NULL)
LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_resolve';
COMMENT ON PROCEDURE outbox.resolve IS 'applies the decision to the branches of one global transaction, or of all';

CREATE FUNCTION outbox.close_global(global_id uuid, reason text)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_close_global';
COMMENT ON FUNCTION outbox.close_global IS
	'records that an operator has settled a mixed or unfinishable global transaction';

CREATE FUNCTION outbox.adopt_coordinator()
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_adopt_coordinator';
COMMENT ON FUNCTION outbox.adopt_coordinator IS
	'lets this database resolve the global transactions of the one it was copied from';

CREATE FUNCTION outbox._coordinator()
RETURNS text STABLE LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_coordinator';
COMMENT ON FUNCTION outbox._coordinator IS
	'internal: the fingerprint of this coordinator, or '''' while it is turned off';

CREATE FUNCTION outbox._prepared_warning_age()
RETURNS interval STABLE LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_prepared_warning_age';
COMMENT ON FUNCTION outbox._prepared_warning_age IS
	'internal: the setting, which exists only once the library is loaded';
