-- A topic pattern and a topic, parted by "|".  LIKE gives the right answer.
-- seed: orders.*|orders.created
-- seed: *é*a*b|caféaab
-- seed: outbox.*|outbox.replies.saga

CREATE FUNCTION fuzz(input text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	pattern text := split_part(input, '|', 1);
	topic text := split_part(input, '|', 2);
	is_like boolean := topic LIKE replace(regexp_replace(pattern, '[\\%_]', '\\\&', 'g'), '*', '%');
BEGIN
	ASSERT outbox._matches(pattern, topic) = (is_like AND (pattern ^@ 'outbox.' OR NOT topic ^@ 'outbox.'));
END $$;
