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
	CREATE TABLE finished (topic text);

	CREATE FUNCTION send(topic text, key text) RETURNS void LANGUAGE sql BEGIN ATOMIC
		INSERT INTO sent SELECT topic, key, v FROM outbox.next_version(topic, key) v,
			outbox.publish(topic, '{}', key, version => v);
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

(undef, $lost) = race('ungated', 'gate');
cmp_ok($lost, '>', 0, "without the gate, $lost are lost");

# The same race, held still: a publisher stands in the gate while a later one commits.
sql($node, q{SELECT outbox.subscribe('still', '{still}')});
my ($brake, $publisher) = (session($node), session($node));
my $consume = q{BEGIN; SELECT string_agg(payload::text, ' ') FROM outbox.consume('still'); COMMIT};

$brake->query(q{SELECT pg_advisory_lock(hashtext('in_gate'))});
$publisher->start(q{SET outbox.test_block = 'in_gate'; SELECT outbox.publish('still', '1')});
$publisher->wait_until_blocked($node);
sql($node, q{SELECT outbox.publish('still', '2'); SELECT outbox.subscribe('from_now', '{still}', 'now')});
is(sql($node, $consume), '2', 'a reader does not wait at the gate');
$brake->quit;
$publisher->finish;
is(sql($node, $consume),                                         '1', 'and comes back for what was in it');
is(sql($node, q{BEGIN; SELECT payload FROM outbox.consume('from_now'); COMMIT}), '1', 'as does a subscription made meanwhile');

# Runs CALL, and commits OTHER while it stands at an injection point.
sub commit_during
{
	my ($point, $call, $other) = @_;
	my ($holder, $caller) = (session($node), session($node));

	$holder->query("SELECT pg_advisory_lock(hashtext('$point'))");
	$caller->start("SET outbox.test_block = '$point'; $call");
	$caller->wait_until_blocked($node);
	sql($node, $other);
	$holder->quit;
	return $caller->finish;
}

my $since = sql($node, 'SELECT clock_timestamp()');
sql($node, q{BEGIN; SELECT outbox.publish('still', '3'); PREPARE TRANSACTION 'race'; SELECT outbox.publish('still', '4')});
commit_during('position_found', "SELECT outbox.seek('still', '$since')", q{COMMIT PREPARED 'race'});
is(sql($node, $consume), '3 4', 'a seek keeps an event that commits while it searches');

sql(
	$node, q{
	BEGIN; SELECT outbox.alter_subscription('still', '{still,added}'); SELECT outbox.publish('added', '5');
	PREPARE TRANSACTION 'race'; SELECT outbox.publish('still', '6')});
is(commit_during('before_take', $consume, q{COMMIT PREPARED 'race'}), '6', 'a read that began under the old topics');
is(sql($node, $consume), '5', 'does not pass an event of a new one');

done_testing();
