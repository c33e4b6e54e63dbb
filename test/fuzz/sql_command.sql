-- A command that reaches a participant from another database.
-- seed: {"command_id": "c", "issued_at": "2020-01-02T03:04:05.6+00:00", "reply_to": "outbox.replies.saga", "phase": "action", "saga_id": "01890a5d-ac96-774b-bcce-b302099a8057", "step_id": "s", "input": 1, "results": {}}
-- seed: {"command_id": "c", "issued_at": "2020-01-02T03:04:05Z", "reply_to": "outbox.replies.saga", "phase": "compensation", "saga_id": "01890a5d-ac96-774b-bcce-b302099a8057", "step_id": "s", "input": null, "results": {"a": 1}}

CREATE FUNCTION fuzz(input text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	command jsonb := input;
BEGIN
	PERFORM outbox.reply(command);
	IF outbox.saga_enter('scope', command) = 'apply' THEN
		PERFORM outbox.saga_leave('scope', command, true);
		ASSERT outbox.saga_enter('scope', command) = 'repeat';
	END IF;
END $$;
