-- reply publishes the answer to a command, and nothing but that.
\pset null '(null)'
\set VERBOSITY terse
\set command '{"command_id": "c1", "reply_to": "outbox.replies.saga", "input": "not copied"}'

SELECT outbox.reply(:'command');
SELECT outbox.reply(:'command', false, '{"why": "declined"}');
BEGIN;
SELECT outbox.reply(:'command', result => '"rolled back"');
ROLLBACK;

-- Bad input.
SELECT outbox.reply(NULL);
SELECT outbox.reply(:'command', NULL);
SELECT outbox.reply('[]');
SELECT outbox.reply(:'command'::jsonb - 'command_id');
SELECT outbox.reply(:'command'::jsonb || '{"command_id": 1}');
SELECT outbox.reply(:'command'::jsonb || '{"command_id": ""}');
SELECT outbox.reply(:'command'::jsonb - 'reply_to');
SELECT outbox.reply(:'command'::jsonb || '{"reply_to": "orders"}');
SELECT outbox.reply(:'command'::jsonb || '{"reply_to": "outbox.replies."}');
SET outbox.max_payload = '1kB';
SELECT outbox.reply(:'command', true, to_jsonb(repeat('x', 1000)));
RESET outbox.max_payload;
BEGIN READ ONLY;
SELECT outbox.reply(:'command');
ROLLBACK;

-- It takes a claim or consume grant, on any name.
CREATE ROLE regress_reply_publisher;
CREATE ROLE regress_reply_claimer;
CREATE ROLE regress_reply_consumer;
SELECT outbox.grant_access('regress_reply_publisher', 'publish'),
	outbox.grant_access('regress_reply_claimer', 'claim', 'stock'),
	outbox.grant_access('regress_reply_consumer', 'consume', 'stock');
SET ROLE regress_reply_publisher;
SELECT outbox.reply(:'command', result => '"publisher"');
SET ROLE regress_reply_claimer;
SELECT outbox.reply(:'command', result => '"claimer"');
SET ROLE regress_reply_consumer;
SELECT outbox.reply(:'command', result => '"consumer"');
RESET ROLE;
DROP ROLE regress_reply_publisher, regress_reply_claimer, regress_reply_consumer;

SELECT topic, key, type, payload FROM outbox.events ORDER BY position;
