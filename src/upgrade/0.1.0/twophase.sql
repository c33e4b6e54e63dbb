ALTER TABLE outbox.participant_failure ADD error_code text;
