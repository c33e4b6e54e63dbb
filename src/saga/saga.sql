-- At the orchestrator.

CREATE FUNCTION outbox.define_saga(name text, steps jsonb)
RETURNS int LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_define_saga';
COMMENT ON FUNCTION outbox.define_saga IS 'stores a saga''s steps and returns their version';

CREATE FUNCTION outbox.start_saga(name text, key text, input jsonb)
RETURNS uuid LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_start_saga';
COMMENT ON FUNCTION outbox.start_saga IS 'starts a saga, once for each name and key, and returns its id';

CREATE FUNCTION outbox.saga_reply(command_id text, ok boolean, result jsonb DEFAULT NULL)
RETURNS boolean LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_saga_reply';
COMMENT ON FUNCTION outbox.saga_reply IS 'applies the answer to a saga''s command; false for a repeat or a late one';

CREATE FUNCTION outbox.signal_saga(name text, key text, signal text, ok boolean DEFAULT true, result jsonb DEFAULT NULL)
RETURNS boolean LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_signal_saga';
COMMENT ON FUNCTION outbox.signal_saga IS 'gives a saga a signal that it awaits; false for a repeat or a late one';

CREATE FUNCTION outbox.cancel_saga(saga_id uuid, reason text)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_cancel_saga';
COMMENT ON FUNCTION outbox.cancel_saga IS 'has a running saga compensated';

CREATE FUNCTION outbox.resume_saga(saga_id uuid, action text, reason text)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_resume_saga';
COMMENT ON FUNCTION outbox.resume_saga IS 'moves a stuck saga on: retry, skip (it worked) or fail (it did not)';

CREATE FUNCTION outbox.erase_saga(saga_id uuid, reason text)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_erase_saga';
COMMENT ON FUNCTION outbox.erase_saga IS 'drops a finished saga''s input, results, errors, commands and replies';

CREATE FUNCTION outbox.saga_status(saga_id uuid)
RETURNS TABLE (state text, step text, results jsonb, error text) ROWS 1
LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_saga_status';
COMMENT ON FUNCTION outbox.saga_status IS 'where a saga stands; no row for an unknown id';

-- At a participant.

CREATE FUNCTION outbox.saga_enter(scope text, command jsonb)
RETURNS text LANGUAGE c SUPPORT outbox._plan_receive AS 'MODULE_PATHNAME', 'outbox_saga_enter';
COMMENT ON FUNCTION outbox.saga_enter IS 'says whether to carry a saga''s command out: apply, repeat, empty or refused';

CREATE FUNCTION outbox.saga_leave(scope text, command jsonb, ok boolean, result jsonb DEFAULT NULL)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_saga_leave';
COMMENT ON FUNCTION outbox.saga_leave IS 'records the outcome of a command that saga_enter said to apply, and replies';
