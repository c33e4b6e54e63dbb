# What is set up on the coordinator reaches every node, and what a cluster cannot do safely is refused.

use strict;
use warnings;

use OutboxTest        qw(:all);
use OutboxTest::Citus qw(start_cluster start_citus_node add_worker on_each worker_of move_shard);
use Test::More;

my ($coordinator, @workers) = start_cluster(before => q{SELECT outbox.subscribe('older', '{old}')});
my $setup = <<'SQL';
SELECT name, topics, lanes, max_attempts, backoff, max_leases, paused FROM outbox.subscriptions WHERE name !~ '^outbox' ORDER BY 1;
SELECT * FROM outbox.grants ORDER BY 1, 2, 3;
SELECT scope, keep FROM outbox.retentions ORDER BY 1;
SELECT topics, keep FROM outbox.event_retention ORDER BY 1;
SQL

sub all_nodes_agree
{
	my ($name) = @_;

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return is(on_each($setup, @workers), on_each($setup, ($coordinator) x @workers), $name);
}

subtest 'set-up' => sub {
	is(on_each('SELECT name FROM outbox.subscriptions', @workers), 'older / older', 'from before Citus');
	sql($coordinator, q{CREATE ROLE boss LOGIN; CREATE ROLE "it's me"; SELECT outbox.grant_access('boss', 'admin')});
	sql($coordinator, <<~'SQL', user => 'boss');
		SELECT outbox.subscribe('billing', '{orders,"o''dd"}', lanes => 2, backoff => '90s', max_leases => 3);
		SELECT outbox.grant_access('it''s me', 'publish', names) FROM unnest('{orders,ord*}'::text[]) names;
		SELECT outbox.set_retention('payments', '30 days'), outbox.set_event_retention('1 day');
		SELECT outbox.set_event_retention('9 days', 'audit.*');
		SQL
	like(on_each($setup, $workers[0]), qr/billing.*it's me\|publish\|ord\*.*payments\|30 days.*audit/, 'by an admin');
	all_nodes_agree('is the same everywhere');

	sql($coordinator, q{BEGIN; SELECT outbox.unsubscribe('billing'); ROLLBACK});
	all_nodes_agree('follows a rollback');

	sql($coordinator, <<~'SQL');
		SELECT outbox.alter_subscription('billing', max_attempts => 5, lanes => 1, max_leases => 0, paused => true);
		SELECT outbox.unsubscribe('older'), outbox.revoke_access('it''s me', 'publish', 'ord*');
		SELECT outbox.reset_retention('payments'), outbox.reset_event_retention('audit.*');
		SQL
	all_nodes_agree('follows changes and removals');
	fails_with($coordinator, q{SELECT outbox.subscribe('older', '{old}')}, 'OB006', 'a name that a worker may have read needs a start');

	sql($coordinator, q{CREATE ROLE latest; SELECT outbox.grant_access('latest', 'monitor')});
	sql($coordinator, q{CREATE ROLE gone; CREATE ROLE maiden});
	sql($coordinator, q{SELECT outbox.grant_access('gone', 'monitor'), outbox.grant_access('maiden', 'monitor')});
	sql($coordinator, q{DROP ROLE gone; ALTER ROLE maiden RENAME TO married});
	sql($coordinator, q{CALL outbox.maintain()}, user => 'boss');
	push @workers, add_worker($coordinator, start_citus_node('worker3'));
	all_nodes_agree('reaches a node that is added later');
	is(sql($workers[2], q{SELECT rolname FROM pg_roles WHERE rolname IN ('gone', 'maiden', 'married')}),
		'married', 'with the roles as they are now');

	sql($coordinator, q{SET citus.enable_ddl_propagation = off; SELECT outbox.set_retention('quiet', '3 days')});
	ok(poll_sql($workers[0], q{SELECT keep FROM outbox.retentions WHERE scope = 'quiet'}, '3 days'),
		'the maintenance worker sends what a session kept to itself');

	sql($coordinator, q{SELECT outbox.alter_subscription('billing', paused => false)});
	sql($workers[0],  q{SELECT outbox.subscribe('local', '{x}'), outbox.alter_subscription('billing', paused => true)});
	sql($coordinator, q{SELECT outbox.alter_subscription('billing', max_attempts => 6)});
	is(on_each('SELECT name, max_attempts, paused FROM outbox.subscriptions ORDER BY 1', @workers[ 0, 1 ]),
		'billing|6|t local|100|f / billing|6|f', 'leaves alone what was set on one worker');
};

sql($coordinator, <<'SQL');
CREATE TABLE account (tenant int PRIMARY KEY, balance int);
SELECT create_distributed_table('account', 'tenant');
INSERT INTO account SELECT generate_series(1, 20), 0;
SQL

subtest 'a retry runs once' => sub {
	my $charge = q{SELECT outbox.once('pay', 'k', '1', 'charge')};
	my $from   = worker_of($coordinator, 'account', 1, @workers);

	sql($coordinator, <<~'SQL');
		CREATE FUNCTION charge(jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$
		BEGIN UPDATE account SET balance = balance + 1 WHERE tenant = $1::int; RETURN '"done"'; END $$;
		CREATE FUNCTION delegated(tenant int) RETURNS jsonb LANGUAGE plpgsql AS $$
		BEGIN RETURN outbox.once('pay', 'k', to_jsonb(tenant), 'public.charge'); END $$;
		SELECT create_distributed_function('delegated(int)', 'tenant', colocate_with => 'account');
		SQL
	sql($coordinator, $charge);
	fails_with($coordinator, 'SELECT delegated(1)', '0A000', 'a distributed function cannot claim on a worker');
	is(sql($coordinator, 'BEGIN; SELECT delegated(1); COMMIT'), '"done"', 'and finds the key if it runs on the coordinator');
	for my $call (
		$charge, q{SELECT outbox.receive('c', 'k', '1')}, q{SELECT outbox.next_version('t', 'k')},
		q{SELECT outbox.publish('t', '1', id => gen_random_uuid())}, q{SELECT outbox.import_event(gen_random_uuid(), 't', '1')},
		q{SELECT outbox.tcc_try('s', 'b', '1')}, q{SELECT outbox.start_saga('g', 'k', '1')})
	{
		fails_with($from, $call, '0A000', "a worker refuses $call");
	}
	move_shard($coordinator, 'account', 1, $from, (grep { $_ != $from } @workers)[0]);
	is(sql($coordinator, "$charge; SELECT balance FROM account WHERE tenant = 1"), qq{"done"\n1}, 'also after a shard has moved');
};

subtest 'triggers on a distributed table' => sub {
	my (undef, undef, $error) = $coordinator->psql('postgres', q{SELECT outbox.capture('account')});

	like($error, qr/citus\.enable_unsafe_triggers/, 'capture names the setting that it needs');
	sql($coordinator, q{SET citus.enable_unsafe_triggers = on; SELECT outbox.capture('account')});
	sql($coordinator, 'UPDATE account SET balance = 7 WHERE tenant = 2');

	my $events = q{SELECT topic, key, type FROM outbox.events};
	is(sql(worker_of($coordinator, 'account', 2, @workers), $events), 'account|2|update', "the event is on the tenant's worker");
	is(sql($coordinator, $events), '', 'and not on the coordinator');

	sql($coordinator, 'TRUNCATE account');
	is(scalar(map { split ' ', sql($_, "$events WHERE type = 'delete'") } $coordinator, @workers), 20, 'TRUNCATE deletes each row once');
	fails_with($coordinator, q{SET citus.enable_unsafe_triggers = on; SELECT outbox.deduplicate('account', 'tenant', '{balance}')},
		'0A000', 'deduplicate is refused');

	sql($coordinator, <<~'SQL');
		CREATE TABLE filled AS SELECT 1 AS id;
		SELECT create_distributed_table('filled', 'id');
		SET citus.enable_unsafe_triggers = on;
		SELECT outbox.capture('filled', key_column => 'id');
		SELECT truncate_local_data_after_distributing_table('filled');
		SQL
	is(sql($coordinator, "$events WHERE topic = 'filled'"), '', 'clearing what distributing left behind deletes no row');

	sql($coordinator, <<~'SQL');
		CREATE TABLE country (id int PRIMARY KEY);
		CREATE TABLE twice (id int PRIMARY KEY);
		SELECT create_reference_table('country');
		SET citus.shard_replication_factor = 2;
		SELECT create_distributed_table('twice', 'id');
		SQL
	fails_with($coordinator, qq{SET citus.enable_unsafe_triggers = on; SELECT outbox.capture('$_')},
		'0A000', "capture refuses a table with copies: $_")
	  for qw(country twice);
};

subtest 'erase_events' => sub {
	my $erase = q{SELECT outbox.erase_events('users', 'o''neil', 'it''s the law')};
	my $left  = q{SELECT key FROM outbox.events WHERE topic = 'users'};

	sql($_, q{SELECT outbox.publish('users', '1', key) FROM unnest(ARRAY['o''neil', 'other']) key}) for $coordinator, @workers;
	is(sql($coordinator, $erase, user => 'boss'), 1 + @workers, 'counts the events of every node');
	is(on_each($left, $coordinator, @workers), join(' / ', ('other') x (1 + @workers)), 'and leaves none of the key');

	$workers[1]->stop;
	fails_with($coordinator, $erase, '08006', 'fails while a worker is down');
	$workers[1]->start;
	is(sql($coordinator, $erase), 0, 'and can be repeated');

	my $where = 'nodeport = ' . $workers[1]->port;
	fails_with($coordinator, "BEGIN; UPDATE pg_dist_node SET isactive = false WHERE $where; $erase", '08006', 'or disabled');
};

subtest "the extension's own tables" => sub {
	my $client = session($coordinator);

	$client->query(q{SELECT outbox.publish('orders', '1')});
	sql($coordinator, q{SELECT create_distributed_table('outbox.event', 'position')});
	is($client->sqlstate($_), '55000', "distributed: $_")
	  for q{SELECT outbox.publish('orders', '2')}, q{SELECT count(*) FROM outbox.lease('billing')}, 'TABLE outbox.health';
	$client->quit;
};

done_testing();
