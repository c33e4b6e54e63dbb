# Sagas that 0.1.0 left running, compensating or stuck carry on, after an update and after a restore.

use strict;
use warnings;

use OutboxTest          qw(:all);
use OutboxTest::Release qw(offer_release);
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node('main', extension => 0, conf => 'outbox.maintenance_worker = off');
my $rows = slurp_file('test/lib/sagas-0.1.0.sql');
my $old  = offer_release($node, '0.1.0');
my %ways = (
	updated  => "CREATE EXTENSION outbox VERSION '$old';\n${rows}ALTER EXTENSION outbox UPDATE",
	restored => "CREATE EXTENSION outbox;\n$rows");

sql($node, 'CREATE ROLE shop');
for my $db (sort keys %ways)
{
	my $states = sub { sql($node, 'SELECT key, state, step FROM outbox.sagas ORDER BY key', db => $db) =~ tr/\n/ /r };

	sql($node, "CREATE DATABASE $db");
	sql($node, $ways{$db}, db => $db);
	is(sql($node, 'SELECT count(due_at) FROM outbox.saga_steps', db => $db), 6, "$db: the views show the old timers");

	# The replies are to the commands that 0.1.0 sent.
	sql($node, <<~'SQL', db => $db);
		CREATE FUNCTION finish(command jsonb) RETURNS jsonb LANGUAGE sql RETURN command -> 'results';
		ALTER FUNCTION finish OWNER TO shop;
		CREATE TABLE old AS SELECT id, key, command_id FROM outbox.saga;
		SELECT outbox.saga_reply(command_id, true) FROM old WHERE key IN ('running', 'cancelled');
		SELECT outbox.publish('outbox.replies.saga', jsonb_build_object('command_id', command_id, 'ok', key <> 'refused'))
		FROM old WHERE key IN ('compensating', 'unknown', 'refused', 'undo_stuck');
		SELECT outbox.resume_saga(id, 'retry', 'it is back') FROM old WHERE key = 'resumed';
		UPDATE outbox.saga_timer SET due_at = now() WHERE saga_id = (SELECT id FROM old WHERE key = 'silent');
		UPDATE outbox.saga_timer SET due_at = now() WHERE due_at < '2100-01-01';
		CALL outbox.maintain();
		SQL
	is( $states->(),
		'calling|completed| cancelled|compensating|a compensating|compensated| refused|compensating|a resumed|running|b '
		  . 'retrying|compensating|a running|completed| silent|stuck|b undo_stuck|compensated| unknown|completed|',
		"$db: each has made its next move");
	is( sql($node, q{SELECT key FROM old WHERE command_id IN (SELECT payload ->> 'command_id' FROM outbox.events
			WHERE payload ? 'saga_id') ORDER BY key}, db => $db),
		"resumed\nretrying",
		"$db: a resend has the old command_id");

	sql($node, <<~'SQL', db => $db);
		SELECT outbox.reply(payload) FROM outbox.events WHERE payload ? 'saga_id';
		SELECT outbox.saga_reply(command_id, true) FROM old WHERE key = 'silent';
		CALL outbox.maintain();
		SQL
	is(sql($node, 'SELECT state, count(*) FROM outbox.sagas GROUP BY 1 ORDER BY 1', db => $db),
		"compensated|5\ncompleted|5", "$db: all of them finish");
	is(sql($node, q{SELECT results -> 'c' FROM old, outbox.saga_status(id) WHERE key = 'calling'}, db => $db),
		'{"a": 1, "b": 2}', "$db: with their earlier results");
	is(sql($node, 'SELECT count(*) FROM outbox.saga_timer', db => $db), 0, "$db: and no timer is left");
}

done_testing();
