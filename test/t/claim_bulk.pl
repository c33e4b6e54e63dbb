# A million keys in one transaction, on a server whose lock table holds a few hundred.

use strict;
use warnings;

use OutboxTest qw(:all);
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node('main',
	conf => "max_locks_per_transaction = 30\nmax_connections = 10\nmax_prepared_transactions = 0\nmax_wal_size = 1GB");
my $client = session($node);
my $rows   = PostgreSQL::Test::Utils::tempdir() . '/rows';

# The last row or call looks at the backend from inside the statement.
$client->query(<<'SQL');
CREATE FUNCTION footprint() RETURNS text LANGUAGE sql AS $$
	SELECT format('%s locks, %s', (SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'),
		CASE WHEN sum(total_bytes) < 8000000 THEN 'little memory' ELSE sum(total_bytes) || ' bytes' END)
	FROM pg_backend_memory_contexts
$$;
CREATE TABLE payment (request int, amount int);
SELECT outbox.deduplicate('payment', 'request', '{amount}');
CREATE FUNCTION report() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE NOTICE '%', footprint(); RETURN NEW; END $$;
CREATE TRIGGER report BEFORE INSERT ON payment FOR EACH ROW WHEN (NEW.request = 2000000) EXECUTE FUNCTION report();
SQL

is( $client->query(<<'SQL'), '1000000|0 locks, little memory', 'a million receive calls');
SELECT count(*) FILTER (WHERE outbox.receive('bulk', i::text, '{}')), max(CASE WHEN i = 2000000 THEN footprint() END)
FROM (SELECT generate_series(1000001, 2000000) i) s
SQL

# Claims that are open together take no more of the lock table than a few do.
my $open = q{SELECT count(*) FROM generate_series(%d, %d) i, outbox.claim('open', i::text, '{}');};
$client->query('BEGIN; ' . sprintf $open, 1, 10_000);
like($client->query('SELECT footprint()'), qr/^16 locks/, 'ten thousand open claims');
for my $key (1, 10_000)
{
	fails_with($node, "SELECT outbox.claim('open', '$key', '{}', wait => false)", 'OB002', "claim $key keeps others out");
}
is($client->sqlstate('SAVEPOINT s; ' . sprintf $open, 10_001, 10_001), '54000', 'one more is refused');
$client->query(q{ROLLBACK TO s; SELECT count(outbox.complete('open', i::text, to_jsonb(i))) FROM generate_series(1, 10000) i; COMMIT});
is(sql($node, q{SELECT count(*) FROM outbox.keys WHERE scope = 'open' AND result::text = key}), 10_000, 'all are completed');
is($client->sqlstate('BEGIN; ' . sprintf($open, 20_001, 20_100)
		  . q{SELECT count(outbox.complete('open', i::text)) FROM generate_series(20001, 20099) i; COMMIT}),
	'OB004', 'and none can be left open');

$client->query('TRUNCATE outbox.idempotency_key');
append_to_file($rows, join '', map { "$_\t30\n" x ($_ % 1000 == 1 ? 2 : 1) } 1_000_001 .. 2_000_000);
$client->query("COPY payment FROM '$rows'");
like($client->messages, qr/0 locks, little memory/, 'a COPY of a million rows');
is($client->query('SELECT count(*), (SELECT count(*) FROM outbox.idempotency_key) FROM payment'),
	'1000000|1000000', 'it skips the repeats among them');

$client->quit;
$node->stop('immediate');
done_testing();
