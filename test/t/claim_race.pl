# Sixteen clients race for the same keys and streams.  Each race is also run with its protection
# taken out, and must then show damage.

use strict;
use warnings;

use IPC::Run   ();
use OutboxTest qw(:all);
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node('main', conf => 'log_min_error_statement = panic');

# Keys come from a sequence, so that all clients work on the same few however fast each is.
sql($node, <<'SQL');
CREATE SEQUENCE ticket;
CREATE SEQUENCE mishap;
CREATE TABLE effect (key text, id serial);
CREATE TABLE answer (key text, result jsonb);

CREATE FUNCTION charge(key text) RETURNS jsonb LANGUAGE sql AS
	'INSERT INTO effect VALUES (key) RETURNING to_jsonb(id)';

CREATE FUNCTION request(style int) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	key text := nextval('ticket') / 16;
	c outbox.claim_result;
BEGIN
	c := outbox.claim('pay', key, to_jsonb(key), wait => style <> 1, lease => CASE WHEN style = 2 THEN interval '1 hour' END);
	IF c.is_new THEN
		c.result := outbox.complete('pay', key, charge(key), c.attempt);
	END IF;
	INSERT INTO answer VALUES (key, c.result);
	IF style = 3 THEN
		RAISE SQLSTATE 'P0100';
	END IF;
EXCEPTION
	WHEN SQLSTATE 'P0100' THEN
	WHEN SQLSTATE 'OB002' THEN
		IF style <> 1 THEN
			RAISE;
		END IF;
	WHEN unique_violation THEN
		PERFORM nextval('mishap');
END $$;

CREATE FUNCTION next_version() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	version int := (SELECT count(*) + 1 FROM effect);
BEGIN
	IF outbox.receive_version('view', 's', version) = 'apply' THEN
		PERFORM charge(version::text);
	END IF;
END $$;

-- Every other request is dated before its predecessors, and so repeats a key that may be purged.
CREATE FUNCTION dated_request(age int) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	n int := nextval('ticket') / 4 - age;
BEGIN
	IF outbox.receive('dated', n::text, '{}', timestamptz '2024-01-01' + n * interval '1 second') THEN
		PERFORM charge(n::text);
	END IF;
EXCEPTION WHEN SQLSTATE 'OB003' THEN
	PERFORM nextval('mishap');
END $$;
SELECT outbox.set_retention('dated', '1 microsecond');
SQL

# Runs the pgbench script from a clean slate.
sub race
{
	my ($script, %options) = @_;
	my $output;

	sql($node, <<'SQL');
TRUNCATE effect, answer, outbox.idempotency_key, outbox.horizon;
SELECT setval('ticket', 1), setval('mishap', 1);
SQL
	local $ENV{PGOPTIONS} =
	  "-c outbox.test_stall=key_before_probe,key_claimed,keys_purged -c outbox.test_disable=" . ($options{without} // '');
	IPC::Run::run([ qw(pgbench -n -f - -c 16 -t 100 --random-seed=1), $node->connstr('postgres') ],
		\$script, '>&', \$output)
	  or BAIL_OUT($output);
	return;
}

sub mishaps { return sql($node, 'SELECT last_value - 1 FROM mishap') }
sub doubled { return sql($node, 'SELECT count(*) - count(DISTINCT key) FROM effect') }
sub effects { return sql($node, 'SELECT count(*) FROM effect') }

sub sometimes_rolled_back
{
	my ($call, $isolation) = @_;

	return <<"SCRIPT";
BEGIN ISOLATION LEVEL $isolation;
\\set style random(0, 5)
SELECT $call;
\\if random(1, 5) = 1
ROLLBACK;
\\else
COMMIT;
\\endif
SCRIPT
}

for my $isolation ('READ COMMITTED', 'REPEATABLE READ', 'SERIALIZABLE')
{
	race(sometimes_rolled_back('request(:style)', $isolation));

	# All sixteen requests for a key can roll back or lose with 40001, so each key gets a last retry.
	my $answered_in_race = sql($node, 'SELECT count(*) FROM answer');
	sql($node, q{SELECT setval('ticket', n * 16 + 1), request(0) FROM generate_series(0, 100) n});

	cmp_ok($answered_in_race, '>', 100, "$isolation: the racing callers got answers");
	is(effects(), 101, 'every key was charged');
	is(doubled(), 0,   'none of them twice');
	is(mishaps(), 0,   'and no two callers were both told is_new');
	is(sql($node, 'SELECT count(*) FROM answer LEFT JOIN effect USING (key) WHERE result IS DISTINCT FROM to_jsonb(id)'),
		0, 'every caller got the first result');
	is(sql($node, 'SELECT count(*) FROM outbox.idempotency_key'), 101, 'there is no key without its effect');
}

my $with_purges = <<'SCRIPT';
\set age random(0, 1) * random(1, 20)
SELECT dated_request(:age);
\if :client_id = 0
CALL outbox.maintain();
\endif
SCRIPT
race($with_purges);
cmp_ok(effects(), '>', 50, 'dated requests run while their keys are purged');
cmp_ok(mishaps(), '>', 0,  'some are refused');
is(doubled(), 0, 'and none runs twice');
rewrite_function($node, '_check_horizon', 'h.issued_at >= issued_at', 'false') if is_portable();
race($with_purges, without => 'horizon');
cmp_ok(doubled(), '>', 0, 'without the horizon, some do');

# The rest needs injection points, streams or deduplicated tables.
if (is_portable())
{
	done_testing();
	exit;
}

race(sometimes_rolled_back('request(0)', 'READ COMMITTED'), without => 'key_locks');
cmp_ok(mishaps(), '>', 0, 'without the lock, two callers are told is_new');
is(doubled(), 0, 'and only the unique index stops the second');

race(sometimes_rolled_back('next_version()', 'READ COMMITTED'));
is(sql($node, 'SELECT count(*) > 50, bool_and(key = n::text) FROM (SELECT key, rank() OVER (ORDER BY id) n FROM effect) e'),
	't|t', 'a stream applies each version once, in order');

# The narrowest case: a whole purge passes between the start of a claim and its probe.
my ($client, $brake) = (session($node), session($node));
my $late = q{SELECT outbox.receive('dated', 'late', '{}', '2025-01-01')};

$client->query($late);
$brake->query(q{SELECT pg_advisory_lock(hashtext('key_before_probe'))});
$client->start("SET outbox.test_block = 'key_before_probe'; $late");
$client->wait_until_blocked($node);
sql($node, 'CALL outbox.maintain()');
$brake->quit;
is($client->finish_sqlstate, 'OB003', 'a claim reads the horizon after its probe');
$client->quit;

sql($node, <<'SQL');
CREATE TABLE turned_away (id int PRIMARY KEY, request text, amount int);
INSERT INTO turned_away VALUES (1, 'first', 1);
SELECT outbox.deduplicate('turned_away', 'request', '{amount}');
SQL

# How many rows a request stores after its first attempt was turned away.
sub stored_by_retry
{
	my ($id, $disabled) = @_;

	return sql($node, <<"SQL");
SET outbox.test_disable = '$disabled';
INSERT INTO turned_away VALUES (1, '$id', 1) ON CONFLICT DO NOTHING;
INSERT INTO turned_away VALUES ($id, '$id', 1);
SELECT count(*) FROM turned_away WHERE request = '$id';
SQL
}
is(stored_by_retry(2, ''),               1, 'a row that never arrived leaves no key');
is(stored_by_retry(3, 'unarrived_keys'), 0, 'if the key stayed, the retry would be lost');

done_testing();
