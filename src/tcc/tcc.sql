CREATE FUNCTION outbox.vote(branch_id text, yes boolean)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_vote';
COMMENT ON FUNCTION outbox.vote IS 'records the outcome of a TCC branch''s Try';
