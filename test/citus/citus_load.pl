# One relay drains every node, through a shard move and a killed worker, while requests are retried.

use strict;
use warnings;

use OutboxTest        qw(:all);
use OutboxTest::Citus qw(start_cluster on_each worker_of move_shard);
use OutboxTest::Process;
use PostgreSQL::Test::Utils;
use Test::More;

my ($coordinator, @workers) = start_cluster();
my @nodes   = ($coordinator, @workers);
my $scratch = PostgreSQL::Test::Utils::tempdir();
my $target  = start_node('target');

# Each request has a key, counts its tenant's row up once, and so publishes the new count from the tenant's worker.
sql($coordinator, <<'SQL');
CREATE TABLE account (tenant int PRIMARY KEY, count int);
SELECT create_distributed_table('account', 'tenant');
INSERT INTO account SELECT generate_series(1, 8), 0;
SET citus.enable_unsafe_triggers = on;
SELECT outbox.capture('account'), outbox.subscribe('mirror', '{account}');
CREATE FUNCTION count_up(jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$
BEGIN UPDATE account SET count = count + 1 WHERE tenant = $1::int; RETURN NULL; END $$;
CREATE FUNCTION request(number int) RETURNS void LANGUAGE plpgsql AS $$
BEGIN PERFORM outbox.once('requests', number::text, to_jsonb(number % 8 + 1), 'count_up'); END $$;
SQL

my $sink = sprintf 'postgresql:///postgres?host=%s&port=%d', $target->host, $target->port;
append_to_file("$scratch/relay.ini",
	"[relay]\nsubscription = mirror\nsink = $sink\n" . join '',
	map { sprintf "[route %s]\ndatabase = host=%s port=%d dbname=postgres\n", $_->name, $_->host, $_->port } @nodes);
my $relay = OutboxTest::Process->start([ 'outbox-relay', '--config', "$scratch/relay.ini" ]);

# Keys are drawn from a range that widens with time, so that most requests are sent more than once.
append_to_file("$scratch/load.sql",
	"SELECT request((extract(epoch FROM clock_timestamp())::numeric % 100000 * 100 + random() * 50)::int);\n");

sub start_load
{
	return OutboxTest::Process->start(
		[ qw(pgbench --no-vacuum --client=3 --rate=200 --time=600), "--file=$scratch/load.sql", $coordinator->connstr('postgres') ]);
}

sub more_arrives
{
	my $count = sql($target, 'SELECT count(*) FROM outbox.events');

	return poll_sql($target, "SELECT count(*) > $count + 50 FROM outbox.events");
}

my $load = start_load();
more_arrives();

# The manual's procedure for a shard move.  The old node is paused too, so that it has events to be overtaken.
my $from = worker_of($coordinator, 'account', 1, @workers);
my ($to) = grep { $_ != $from } @workers;
sql($from, q{SELECT outbox.alter_subscription('mirror', paused => true)});
poll_sql($from, q{SELECT backlog > 20 FROM outbox.subscriptions});
sql($to, q{SELECT outbox.alter_subscription('mirror', paused => true)});
move_shard($coordinator, 'account', 1, $from, $to);
my $moved_at = sql($from, 'SELECT clock_timestamp()');
poll_sql($to, qq{SELECT count(*) > 0 FROM outbox.events WHERE key = '1' AND published_at < now() - interval '0.2s'});
sql($from, q{SELECT outbox.alter_subscription('mirror', paused => false)});
poll_sql($from, qq{SELECT coalesce(oldest_age, '0') < clock_timestamp() - '$moved_at' AND dead = 0 FROM outbox.subscriptions});
sql($to, q{SELECT outbox.alter_subscription('mirror', paused => false)});
more_arrives();

crash($to);
$load->finish;
ok($relay->is_running, 'the relay outlives a worker');
$to->start;
poll_sql($_, 'SELECT count(*) = 0 FROM pg_prepared_xacts') for @nodes;
$load = start_load();
more_arrives();
$load->signal('TERM');
$load->finish;
poll_sql($coordinator, q{SELECT count(*) = 0 FROM pg_stat_activity WHERE application_name = 'pgbench'});
poll_sql($_, 'SELECT count(*) = 0 FROM pg_prepared_xacts') for @nodes;

# The manual's query for the whole cluster's backlog.
poll_sql($coordinator, <<'SQL', '0|t');
SELECT sum(result::bigint) FILTER (WHERE success), bool_and(success)
FROM run_command_on_all_nodes($$ SELECT backlog FROM outbox.subscriptions WHERE name = 'mirror' $$)
SQL

is(sql($coordinator, 'SELECT sum(count) FROM account'), sql($coordinator, 'SELECT count(*) FROM outbox.keys'), 'each request ran once');
is( sql($target, q{SELECT key, array_agg(payload #>> '{new,count}' ORDER BY position) FROM outbox.events GROUP BY 1 ORDER BY 1}),
	sql($coordinator, 'SELECT tenant, ARRAY(SELECT generate_series(1, count)) FROM account ORDER BY 1'),
	"every event arrived once, and in its key's order");
is(on_each('SELECT count(*) > 0 FROM outbox.events', @nodes), 'f / t / t', 'the workers stored them');

done_testing();
