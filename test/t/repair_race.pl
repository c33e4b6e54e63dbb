# amend, discard, cancel_delayed and erase_events, each against a read, an ack and a purge.

use strict;
use warnings;

use OutboxTest qw(:all);
use Test::More;

my $node = start_node();
my ($operator, $worker, $other) = map { session($node) } 1 .. 3;
$operator->query(<<'SQL');
CREATE FUNCTION id(name text) RETURNS uuid LANGUAGE sql RETURN md5(name)::uuid;
CREATE FUNCTION put(names text, deliver_at timestamptz = NULL) RETURNS bigint LANGUAGE sql RETURN (
	SELECT count(outbox.publish('t', to_jsonb(name), left(name, 1), deliver_at => deliver_at, id => id(name)))
	FROM string_to_table(names, ' ') AS name);
CREATE FUNCTION take(max_events int = 100) RETURNS text LANGUAGE sql
	RETURN (SELECT string_agg(payload #>> '{}', ' ') FROM outbox.consume('s', max_events));
SELECT outbox.set_testing(true), outbox.subscribe('s', '{t}'), outbox.set_event_retention('1 microsecond');
SQL

sub start_with
{
	my ($names) = @_;

	$operator->query("SELECT outbox.reset(); SELECT put('$names')");
	return;
}

sub take     { return $worker->query('SELECT take()') }
sub lease_a1 { return $worker->query(q{SELECT delivery_id FROM outbox.lease('s', 1, '1 hour')}) }

# What each call does to a1, and what is then delivered of key a.
my %change = (
	amend   => [ q{SELECT outbox.amend(id('a1'), '"a1+"', 'why')}, 'a1+ a2' ],
	discard => [ q{SELECT outbox.discard('s', ARRAY[id('a1')])},    'a2' ],
	erase   => [ q{SELECT outbox.erase_events('t', 'a', 'why')},    '' ]);

for my $name (sort keys %change)
{
	my ($call, $rest) = @{ $change{$name} };

	subtest "$name and a read" => sub {
		for my $end (qw(COMMIT ROLLBACK))
		{
			start_with('a1 a2 b1');
			$operator->query("BEGIN; $call");
			my $early = take();
			is($early, $name eq 'discard' ? '' : 'b1', 'a read does not get the key while the call is open');
			$operator->query($end);
			is(take() =~ s/ ?b1//r, $end eq 'COMMIT' ? $rest : 'a1 a2', "and gets it in order after $end");
		}

		start_with('a1 a2');
		$worker->query(q{BEGIN; SELECT count(*) FROM outbox.lease('s', 1, '1 hour')});
		$operator->start($call);
		$operator->wait_until_blocked($node);
		$worker->query('COMMIT');
		is($operator->finish_sqlstate, $name eq 'erase' ? '00000' : 'OB006', 'the call waits for a lease that is being taken');

		start_with('a1 a2');
		$worker->query('BEGIN; SELECT take()');
		$operator->start($call);
		$operator->wait_until_blocked($node);
		$worker->query('ROLLBACK');
		is($operator->finish_sqlstate, '00000', 'and for a consumer');
		is(take(),                     $rest,   'whose rollback it survives');
	};

	subtest "$name and an answer" => sub {
		start_with('a1 a2');
		my $delivery = lease_a1();
		$worker->query("BEGIN; SELECT outbox.ack('$delivery')");
		$operator->start($call);
		is($operator->finish_sqlstate, $name eq 'erase' ? '00000' : 'OB006', 'the event is leased until the ack commits');
		$worker->query('COMMIT');
		is(take(), $name eq 'erase' ? '' : 'a2', 'the key goes on');

		start_with('a1 a2');
		$delivery = lease_a1();
		$worker->query("BEGIN; SELECT outbox.nack('$delivery', ARRAY[id('a1')], 'about a1', '0')");
		$operator->start($call);
		$operator->wait_until_blocked($node);
		$worker->query('COMMIT');
		is($operator->finish_sqlstate, '00000', 'the call waits for a nack');
		is($operator->query('SELECT count(*) FROM outbox.parked WHERE error IS NOT NULL'), $name eq 'amend' ? 1 : 0, 'and sees it');
		is(take(), $rest, 'the order holds');
	};
}

subtest 'a nack that waits for erase_events' => sub {
	start_with('a1');
	my $delivery = lease_a1();
	$operator->query("BEGIN; $change{erase}[0]");
	$worker->start("SELECT outbox.nack('$delivery', ARRAY[id('a1')], 'about a1')");
	$worker->wait_until_blocked($node);
	$operator->query('COMMIT');
	is($worker->finish_sqlstate,                               '00000', 'succeeds');
	is($operator->query('SELECT count(*) FROM outbox.parked'), 0,       'and stores nothing');
};

subtest 'erase_events and the ack of a retry' => sub {
	for my $disabled ('', 'exclude_workers')
	{
		start_with('a1');
		$worker->query("SELECT outbox.nack('" . lease_a1() . "', ARRAY[id('a1')], 'about a1', '0')");
		$worker->query("BEGIN; SELECT outbox.ack('" . $other->query(q{SELECT delivery_id FROM outbox.lease('s')}) . "')");
		$operator->query("SET outbox.test_disable = '$disabled'");
		$operator->start($change{erase}[0]);
		isnt($operator->finish_sqlstate, '00000', 'without the lock they collide') if $disabled;
		$operator->wait_until_blocked($node)                                       if !$disabled;
		$worker->query('COMMIT');
		is($operator->finish_sqlstate, '00000', 'the call waits for the ack') if !$disabled;
	}
	$operator->query('RESET outbox.test_disable');
};

subtest 'erase_events for two keys, of which the second is being retried' => sub {
	for my $answer (qw(ack nack))
	{
		start_with('a1 b1 c1');
		$worker->query("SELECT outbox.nack('" . lease_a1() . "', ARRAY[id('a1')], 'about a1', '0')");
		my $retry = $other->query(q{SELECT delivery_id FROM outbox.lease('s', 1, '1 hour')});
		my $fresh = $worker->query(q{SELECT DISTINCT delivery_id FROM outbox.lease('s', 2, '1 hour')});

		$operator->query(q{BEGIN; SELECT outbox.erase_events('t', 'b', 'why')});
		$worker->start("SELECT outbox.nack('$fresh', ARRAY[id('c1')])");
		$worker->wait_until_blocked($node);
		is($operator->sqlstate($change{erase}[0]), '00000', 'does not wait for a nack that waits for it');
		$other->start("SELECT outbox.$answer('$retry', ARRAY[id('a1')])");
		$other->wait_until_blocked($node);
		$operator->query('COMMIT');
		is($worker->finish_sqlstate, '00000', 'which then succeeds');
		is($other->finish_sqlstate,  '00000', "and so does the retry's $answer");
		is($operator->query('SELECT count(*) FROM outbox.parked'), 1, 'only the event that was not erased stays parked');
	}
};

subtest 'the ack of a retry, and an erase_events that is rolled back' => sub {
	start_with('a1');
	$worker->query("SELECT outbox.nack('" . lease_a1() . "', ARRAY[id('a1')], 'about a1', '0')");
	my $retry = lease_a1();
	$operator->query("BEGIN; $change{erase}[0]");
	$worker->start("SELECT outbox.ack('$retry')");
	$worker->wait_until_blocked($node);
	$operator->query('ROLLBACK');
	is($worker->finish_sqlstate,                               '00000', 'the ack succeeds');
	is($operator->query('SELECT count(*) FROM outbox.parked'), 0,       'and removes the error');
};

subtest 'a seek at REPEATABLE READ past its own events, while another transaction publishes' => sub {
	start_with('');
	$other->query(q{BEGIN; SELECT put('z1')});
	$operator->query(q{BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT put('a1 b1'), put('c1', now() + '1 day')});
	$operator->query(q{SELECT outbox.seek('s', clock_timestamp()); COMMIT});
	$other->query('COMMIT');
	is(take(),                                                       'z1', 'skips them, and not the late one');
	is($operator->query('SELECT delayed FROM outbox.subscriptions'), 1,    'and keeps the one that is not due');

	start_with('');
	$other->query(q{BEGIN; SELECT outbox.publish('elsewhere', '1')});
	$operator->query(q{BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT put('a1')});
	$operator->query(q{SELECT outbox.nack(delivery_id, ARRAY[id], 'about a1') FROM outbox.lease('s')});
	$operator->query("SELECT outbox.seek('s', clock_timestamp()); $change{erase}[0]; COMMIT");
	$other->query('COMMIT');
	is($operator->query('SELECT count(*) FROM outbox.parked'), 0, 'does not hide an error from erase_events');
};

subtest 'two consumers that each erase the key of their event' => sub {
	my %key_of;

	$operator->query(q{SELECT outbox.alter_subscription('s', lanes => 2)});
	start_with(join ' ', map { "${_}1 ${_}2" } 'a' .. 'h');
	$key_of{$_} = substr($_->query('BEGIN; SELECT take(1)'), 0, 1) for $worker, $other;
	$_->start("SELECT outbox.erase_events('t', '$key_of{$_}', 'why'); COMMIT") for $worker, $other;
	is($_->finish_sqlstate,                                    '00000', 'do not deadlock') for $worker, $other;
	is($operator->query('SELECT count(*) FROM outbox.events'), 12,      'and both keys are gone');
	$operator->query(q{SELECT outbox.alter_subscription('s', lanes => 1)});
};

subtest 'amend and a lease in one transaction' => sub {
	start_with('a1');
	$operator->query(q{SELECT put('a2 b1'); SELECT outbox.set_testing(false)});
	is( $worker->query(qq{BEGIN; $change{amend}[0]; SELECT payload FROM outbox.lease('s'); COMMIT}) =~ s/^\s+//r,
		'"b1"', 'the lease gets nothing of the key');
	is(take(), 'a1+ a2', 'which comes afterwards, in order');
	$operator->query('SELECT outbox.set_testing(true)');
};

subtest 'an open amend of a retry' => sub {
	start_with('a1 b1');
	$worker->query(q{SELECT outbox.nack(delivery_id, array_agg(id), 'no', '0') FROM outbox.lease('s') GROUP BY delivery_id});
	$operator->query("BEGIN; $change{amend}[0]");
	is(take(), 'b1', 'holds no other retry');
	$operator->query('COMMIT');
	is(take(), 'a1+', 'and comes afterwards');
};

# The new version goes to a free place on an earlier page, so that its index entry comes before the old one's.
sub read_under_older_snapshot
{
	my ($disabled) = @_;

	$operator->query(<<~'SQL');
		SELECT outbox.reset();
		SELECT count(outbox.publish('filler', '0', 'z')) FROM generate_series(1, 300);
		SELECT count(outbox.publish('filler', '0', 'y')) FROM generate_series(1, 300);
		SELECT put('a1');
		SELECT put('a2');
		SELECT count(outbox.publish('filler', '0', 'y')) FROM generate_series(1, 300);
		SELECT outbox.erase_events('filler', 'z', 'to make room');
		VACUUM outbox.event;
		SQL
	my $place = q{SELECT (ctid::text::point)[0] FROM outbox.event WHERE id = id('a1')};
	my $page  = $operator->query($place);

	$worker->query("SET outbox.test_disable = '$disabled'; BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1");
	sql($node, q{SELECT outbox.amend(id('a1'), jsonb_build_object('a1+', repeat('x', 1800)), 'why')});
	cmp_ok($operator->query($place), '<', $page, 'the row has moved to an earlier page');
	my $taken = take();
	$worker->query('COMMIT; RESET outbox.test_disable');
	return "$taken / " . take() =~ s/\{"(.*?)".*?\}/$1/r;
}

subtest 'amend and a consumer with an older snapshot' => sub {
	is(read_under_older_snapshot(''),                 ' / a1+ a2', 'it gets the new payload, in order');
	is(read_under_older_snapshot('changing_events'),  'a1 a2 / ',  'without the check of the row it gets the old one');
	is(read_under_older_snapshot('amended_versions'), 'a2 / a1+',  'and if one version is judged alone, the order breaks');
};

# Publishes a1 to fall due shortly, and leaves a transaction open in which the call came in time.
sub withdraw_in_time
{
	my ($passed) = @_;

	for (my $milliseconds = 50;; $milliseconds *= 2)
	{
		$operator->query("SELECT outbox.reset(); SELECT put('a1', clock_timestamp() + '$milliseconds ms')");
		take() if $passed;
		last   if $operator->query(q{BEGIN; SELECT outbox.cancel_delayed(id('a1'))}) eq 't';
		$operator->query('ROLLBACK');
	}
	poll_sql($node, 'SELECT deliver_at < now() FROM outbox.events');
	return;
}

subtest 'cancel_delayed and a read' => sub {
	for my $passed (0, 1)
	{
		for my $end (qw(COMMIT ROLLBACK))
		{
			withdraw_in_time($passed);
			$other->query(q{SELECT put('a2 b1')});
			is(take(), 'b1', 'only its key waits when it falls due under an open call');
			$operator->query($end);
			is(take(), $end eq 'COMMIT' ? 'a2' : 'a1 a2', "and goes on in order after $end");
		}
	}

	withdraw_in_time(0);
	is(sql($node, q{SET outbox.test_disable = 'changing_events'; SELECT take()}), 'a1', 'without the check it is delivered');
	$operator->query('ROLLBACK');
};

subtest 'cancel_delayed that a read and an ack overtake' => sub {
	my $waiting = q{SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND NOT granted};

	$other->query(q{SELECT pg_advisory_lock(hashtext('before_withdraw'))});
	$operator->query(q{SET outbox.test_block = 'before_withdraw'; CREATE TEMP TABLE answer (withdrawn boolean)});

	# The call must find the event before it is due.
	for (my $milliseconds = 100;; $milliseconds *= 2)
	{
		$operator->query("SELECT outbox.reset(); TRUNCATE answer; SELECT put('a1', clock_timestamp() + '$milliseconds ms')");
		$operator->start(q{INSERT INTO answer SELECT outbox.cancel_delayed(id('a1'))});
		poll_sql($node, 'SELECT deliver_at < now() FROM outbox.events');
		last if sql($node, $waiting);
		$other->query(q{SELECT pg_advisory_unlock_all()});
		$operator->finish_sqlstate;
		$other->query(q{SELECT pg_advisory_lock(hashtext('before_withdraw'))});
	}
	is($worker->query("SELECT outbox.ack('" . lease_a1() . "')"), 1, 'a worker has the event');
	$other->query(q{SELECT pg_advisory_unlock_all()});
	is($operator->finish_sqlstate,                                '00000', 'the call goes on');
	is($operator->query('RESET outbox.test_block; TABLE answer'), 'f',     'and does not report it withdrawn');
};

subtest 'a purge' => sub {
	my $stored = q{SELECT string_agg(payload #>> '{}', ' ' ORDER BY position) FROM outbox.events};
	my %call   = ((map { $_ => $change{$_}[0] } qw(amend erase)), cancel => q{SELECT outbox.cancel_delayed(id('a1'))});

	$operator->query(<<~'SQL');
		CREATE FUNCTION pause() RETURNS trigger LANGUAGE plpgsql SET lock_timeout = 0 AS
			$$ BEGIN PERFORM pg_advisory_xact_lock(1); RETURN NULL; END $$;
		CREATE TRIGGER pause AFTER INSERT OR UPDATE ON outbox.event_horizon EXECUTE FUNCTION pause();
		SQL
	for my $name (sort keys %call)
	{
		$operator->query(q{SELECT outbox.reset(); SELECT put('a1', now() + '1 day'); SELECT outbox.discard('s', ARRAY[id('a1')])});
		$operator->query("BEGIN; $call{$name}");
		sql($node, 'CALL outbox.maintain()');
		$operator->query('ROLLBACK');
		is($operator->query($stored), 'a1', "stands back from $name");
		is($operator->query('SELECT count(*) FROM outbox.maintenance_failure'), 0, 'without running into its row');

		$other->query('SELECT pg_advisory_lock(1)');
		$worker->start('CALL outbox.maintain()');
		$worker->wait_until_blocked($node);
		$operator->start($call{$name});
		$operator->wait_until_blocked($node);
		$other->query('SELECT pg_advisory_unlock(1)');
		$worker->finish_sqlstate;
		is($operator->finish_sqlstate, $name eq 'amend' ? '42704' : '00000', "$name waits for one that is under way");
		is($operator->query($stored),  '',                                   'and the event is gone');
	}

	start_with('a1 a2');
	$operator->query("BEGIN; $change{discard}[0]");
	sql($node, 'CALL outbox.maintain()');
	$operator->query('ROLLBACK');
	is(take(), 'a1 a2', 'keeps an event until its discard has committed');
};

subtest 'a waiter' => sub {
	$operator->query(q{SELECT outbox.alter_subscription('s', lanes => 4); CREATE TABLE answers (answer boolean)});
	start_with('a1');
	$operator->query("BEGIN; $change{amend}[0]");
	$worker->start(q{INSERT INTO answers SELECT outbox.wait('s', '20s')});
	poll_sql($node, q{SELECT wait_event IS NOT NULL AND state = 'active' FROM pg_stat_activity WHERE query ~ '^INSERT INTO answers'});
	$operator->query('COMMIT');
	$worker->finish_sqlstate;
	is(sql($node, 'TABLE answers'), 't', 'wakes when an amend commits');
};

subtest 'all at once' => sub {
	$operator->query(<<~'SQL');
		SELECT outbox.reset(), outbox.alter_subscription('s', lanes => 2, backoff => '0', max_attempts => 1000);
		CREATE TABLE published (n int PRIMARY KEY, id uuid, is_delayed boolean, fate text);
		CREATE TABLE applied (place serial, n int, key text);

		CREATE PROCEDURE operate() LANGUAGE plpgsql AS $$
		DECLARE
			target published;
			outcome text;
			pick int;
		BEGIN
			PERFORM setseed(0.16);
			FOR i IN 1..1000 LOOP
				INSERT INTO published SELECT i, outbox.publish('t', jsonb_build_object('n', i), 'k' || i % 7, deliver_at => at), at IS NOT NULL
				FROM (SELECT CASE WHEN i % 4 = 0 THEN clock_timestamp() + random() * interval '5 ms' END) AS chosen (at);
				COMMIT;
				pick := greatest(1, i - floor(random() * 4));
				SELECT * INTO target FROM published WHERE n = pick;
				BEGIN
					outcome := NULL;
					IF target.is_delayed THEN
						outcome := CASE WHEN outbox.cancel_delayed(target.id) THEN 'withdrawn' END;
					ELSIF random() < 0.2 THEN
						outcome := CASE WHEN outbox.discard('s', ARRAY[target.id]) = 1 THEN 'discarded' END;
					ELSE
						PERFORM outbox.amend(target.id, jsonb_build_object('n', pick, 'pad', repeat('x', i % 1800)), 'why');
					END IF;
					UPDATE published SET fate = outcome WHERE n = pick AND outcome IS NOT NULL;
				EXCEPTION WHEN SQLSTATE 'OB006' THEN
				END;
				IF random() < 0.2 THEN ROLLBACK; ELSE COMMIT; END IF;
			END LOOP;
		END $$;

		CREATE PROCEDURE work() LANGUAGE plpgsql AS $$
		DECLARE
			batch outbox.message[];
		BEGIN
			WHILE NOT EXISTS (SELECT FROM answers) OR (SELECT backlog + delayed + retrying > 0 FROM outbox.subscriptions) LOOP
				batch := ARRAY(SELECT m FROM outbox.lease('s', 5, '1 hour') m);
				COMMIT;
				IF cardinality(batch) = 0 THEN
					PERFORM outbox.wait('s', '10 ms');
				ELSIF (batch[1].payload -> 'n')::int % 5 = 0 AND batch[1].attempt < 3 THEN
					PERFORM outbox.nack(batch[1].delivery_id, ARRAY(SELECT id FROM unnest(batch)), 'no');
				ELSE
					INSERT INTO applied (n, key) SELECT (payload -> 'n')::int, key FROM unnest(batch);
					PERFORM outbox.ack(batch[1].delivery_id);
				END IF;
				COMMIT;
			END LOOP;
		END $$;
		TRUNCATE answers;
		SQL
	$_->start('CALL work()') for $worker, $other;
	$operator->query('CALL operate(); INSERT INTO answers VALUES (true)');
	is($_->finish_sqlstate, '00000', 'a worker has no error') for $worker, $other;
	is(sql($node, 'SELECT count(DISTINCT fate) FROM published'), 2, 'events were withdrawn and discarded');
	is(sql($node, <<~'SQL'), '', 'those never took effect, and each of the others did once');
		SELECT n, fate FROM published LEFT JOIN applied a USING (n) GROUP BY n, fate HAVING count(a.place) <> (fate IS NULL)::int
		SQL
	is(sql($node, <<~'SQL'), '', "each key's order holds");
		SELECT n FROM (
			SELECT n, lag(n) OVER (PARTITION BY key ORDER BY place) AS before FROM applied JOIN published USING (n) WHERE NOT is_delayed
		) AS pairs WHERE before > n
		SQL
};

$_->quit for $operator, $worker, $other;
done_testing();
