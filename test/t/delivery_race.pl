# Eight publishers race two consumers, with rollbacks, an open and a prepared
# transaction, and stalls between taking a position and storing its event.

use strict;
use warnings;

use OutboxTest qw(:all);
use Test::More;

my $node = start_node();

sql(
	$node, q{
	CREATE TABLE sent (topic text, key text, version bigint);
	CREATE TABLE got (n serial, topic text, key text, version bigint);
	CREATE TABLE counter (name text PRIMARY KEY, n bigint);
	CREATE TABLE finished (topic text);

	CREATE FUNCTION send(topic text, key text) RETURNS void LANGUAGE sql BEGIN ATOMIC
		INSERT INTO counter VALUES (send.topic || send.key, 1) ON CONFLICT (name) DO UPDATE SET n = counter.n + 1;
		INSERT INTO sent SELECT topic, key, n FROM counter, outbox.publish(topic, '{}', key, version => n)
		WHERE name = topic || key;
	END;

	CREATE PROCEDURE publisher(topic text, number int) LANGUAGE plpgsql AS $$
	BEGIN
		PERFORM setseed(number / 10.0);
		FOR i IN 1..250 LOOP
			DECLARE
				key text := 'k' || floor(random() * 40);
			BEGIN
				PERFORM send(topic, key) FROM generate_series(1, 1 + floor(random() * 3)::int);
			END;
			IF random() < 0.1 THEN ROLLBACK; ELSE COMMIT; END IF;
		END LOOP;
	END $$;

	CREATE PROCEDURE consumer(name text) LANGUAGE plpgsql AS $$
	DECLARE
		last_look boolean;
	BEGIN
		LOOP
			last_look := EXISTS (SELECT FROM finished WHERE topic = name);
			INSERT INTO got (topic, key, version) SELECT topic, key, version FROM outbox.consume(name, 7);
			EXIT WHEN last_look AND NOT FOUND;
			COMMIT;
		END LOOP;
	END $$;
});

# Returns the events committed, lost, delivered more than once or without cause, and out of order.
sub race
{
	my ($topic, $disable) = @_;
	my @consumers  = map { session($node) } 1 .. 2;
	my @publishers = map { session($node) } 1 .. 8;
	my $open       = session($node);

	sql($node, "SELECT outbox.subscribe('$topic', '{$topic}', lanes => 2)");
	$open->query("BEGIN; SELECT send('$topic', 'open')");
	sql($node, "BEGIN; SELECT send('$topic', 'prepared'); PREPARE TRANSACTION 'race'");

	$_->start("SET outbox.test_disable = '$disable'; CALL consumer('$topic')") for @consumers;
	$publishers[$_]->start("SET outbox.test_stall = 'in_gate'; CALL publisher('$topic', $_)") for 0 .. $#publishers;
	$_->finish for @publishers;
	poll_sql($node, "SELECT backlog = 0 FROM outbox.subscriptions WHERE name = '$topic'");

	$open->query("SELECT send('$topic', 'open'); COMMIT");
	sql($node, "COMMIT PREPARED 'race'; INSERT INTO finished VALUES ('$topic')");
	$_->finish for @consumers;
	$_->quit   for @consumers, @publishers, $open;

	return split /\|/, sql(
		$node, qq{
		WITH s AS (SELECT key, version FROM sent WHERE topic = '$topic'),
			g AS (SELECT key, version, lag(version) OVER (PARTITION BY key ORDER BY n) FROM got WHERE topic = '$topic')
		SELECT (SELECT count(*) FROM s),
			(SELECT count(*) FROM (TABLE s EXCEPT SELECT key, version FROM g) lost),
			(SELECT count(*) FROM (SELECT key, version FROM g EXCEPT ALL TABLE s) extra),
			(SELECT count(*) FROM g WHERE version < lag)});
}

my ($committed, $lost, $extra, $disorder) = race('gated', '');
cmp_ok($committed, '>', 3000, "$committed events committed");
is($lost,     0, 'none is lost');
is($extra,    0, 'none is doubled, and none comes from a rolled-back transaction');
is($disorder, 0, 'none is out of order');

rewrite_function($node, '_fill', 'c.late := late.xids;', '') if is_portable();
(undef, $lost) = race('ungated', 'gate');
cmp_ok($lost, '>', 0, "with the protection for late commits out, $lost are lost");

done_testing();
