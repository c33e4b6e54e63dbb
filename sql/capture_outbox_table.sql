\pset null (null)

CREATE TABLE outboxevent (
	id uuid PRIMARY KEY, aggregatetype varchar(255), aggregateid varchar(255), type varchar(255), payload jsonb, extra int);
SELECT outbox.capture_outbox_table('outboxevent'), outbox.capture_outbox_table('outboxevent');

-- Each INSERT is one event, also when the row is deleted at once.  Nothing else is.
BEGIN;
INSERT INTO outboxevent VALUES ('00000000-0000-0000-0000-000000000001', 'order', '42', 'OrderCreated', '{"amount": 30}');
DELETE FROM outboxevent;
COMMIT;
INSERT INTO outboxevent VALUES ('00000000-0000-0000-0000-000000000002', 'customer', NULL, NULL, NULL);
UPDATE outboxevent SET type = 'changed';
BEGIN;
INSERT INTO outboxevent VALUES ('00000000-0000-0000-0000-000000000003', 'order', '43', 'RolledBack', '{}');
ROLLBACK;

-- So is each row of a COPY.
COPY outboxevent FROM STDIN;
00000000-0000-0000-0000-000000000004	order	44	Copied	[1]	0
\.

-- Other types that such tables have.
CREATE TABLE textual (payload varchar(8000), type text, aggregateid bigint, aggregatetype char(9), id char(36));
CREATE TYPE happening AS ENUM ('Bytes');
CREATE TABLE avro (id uuid, aggregatetype text, aggregateid uuid, type happening, payload bytea) PARTITION BY HASH (id);
CREATE TABLE avro_all PARTITION OF avro FOR VALUES WITH (MODULUS 1, REMAINDER 0);
SELECT outbox.capture_outbox_table('textual'), outbox.capture_outbox_table('avro');
INSERT INTO textual VALUES ('{ "b" : 1, "a" : 2 }', 'Text', 45, 'order', '00000000-0000-0000-0000-000000000005');
INSERT INTO avro VALUES ('00000000-0000-0000-0000-000000000006', 'order', '00000000-0000-0000-0000-0000000000AB', 'Bytes', '\x00ff');
SELECT id, topic, key, type, payload, payload_bytes FROM outbox.events ORDER BY id;

-- An empty key, type or payload counts as NULL.
INSERT INTO outboxevent VALUES (gen_random_uuid(), 'empty', '', '', '{}');
INSERT INTO textual VALUES (' ', '', NULL, 'empty', NULL);
SELECT key, type, payload FROM outbox.events WHERE topic = 'empty' ORDER BY payload;

-- A toasted payload outlives its row, and a row with no id gets one.
SELECT string_agg(md5(i::text), '') AS body FROM generate_series(1, 3000) i \gset
INSERT INTO avro VALUES (NULL, 'large', NULL, NULL, :'body');
TRUNCATE avro;
SELECT id IS NOT NULL AS has_id, payload_bytes = :'body' AS whole FROM outbox.events WHERE topic = 'large';

-- A row that describes no event is refused.
\set VERBOSITY sqlstate
INSERT INTO textual VALUES ('{}', 't', 1, NULL, NULL);
INSERT INTO textual VALUES ('{}', 't', 1, '', NULL);
INSERT INTO textual VALUES ('{}', repeat('t', 256), 1, 'order', NULL);
INSERT INTO textual VALUES ('not json', 't', 1, 'order', NULL);
INSERT INTO textual VALUES ('{}', 't', 1, 'order', 'not a uuid');
\set VERBOSITY default

-- So is a table of another shape, and one that is captured already.
CREATE TABLE short (id uuid, aggregatetype text, aggregateid text, type text);
SELECT outbox.capture_outbox_table('short');
ALTER TABLE short ADD payload int;
SELECT outbox.capture_outbox_table('short');
CREATE TABLE numbered (id bigserial, aggregatetype text, aggregateid text, type text, payload jsonb);
SELECT outbox.capture_outbox_table('numbered');
SELECT outbox.capture_outbox_table(NULL);
\set VERBOSITY terse
SELECT outbox.capture('outboxevent');

-- The writer chooses the topic, and so needs the capability to publish to it.
CREATE ROLE regress_outbox_writer;
GRANT INSERT ON outboxevent TO regress_outbox_writer;
SELECT outbox.grant_access('regress_outbox_writer', 'publish', 'order');
SET ROLE regress_outbox_writer;
INSERT INTO outboxevent VALUES (gen_random_uuid(), 'order', '1', 'Allowed', '{}');
INSERT INTO outboxevent VALUES (gen_random_uuid(), 'payment', '1', 'Refused', '{}');
RESET ROLE;
DROP OWNED BY regress_outbox_writer;
DROP ROLE regress_outbox_writer;

SELECT outbox.uncapture('outboxevent');
INSERT INTO outboxevent VALUES (gen_random_uuid(), 'order', '1', 'Uncaptured', '{}');
SELECT string_agg(type, ' ' ORDER BY type COLLATE "C") AS types FROM outbox.events;
