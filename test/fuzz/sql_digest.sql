-- Two JSON values, parted by "|".  Their digests are equal exactly when they are.
-- seed: {"a": [1, 30.0], "é": null}|{"é": null, "a": [1e0, 30]}
-- seed: 0.00120|12e-4
-- seed: [["a"], "b", -0]|[["a", "b"], 0]
-- seed: 10|1

CREATE FUNCTION fuzz(input text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	a jsonb := split_part(input, '|', 1);
	b jsonb := split_part(input, '|', 2);
BEGIN
	ASSERT (outbox.digest(a) = outbox.digest(b)) = (a = b);
END $$;
