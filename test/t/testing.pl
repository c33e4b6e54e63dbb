# The calls for an application's tests.

use strict;
use warnings;

use OutboxTest qw(:all);
use OutboxTest::Scenario qw(create_roles leave_work_unfinished);
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node();
create_roles($node);
leave_work_unfinished($node);
sql($node, q{CREATE ROLE tester LOGIN; SELECT outbox.grant_access('tester', 'publish', 'nothing')});
my @as_tester = (user => 'tester');

fails_with($node, "SELECT outbox.$_()", '55000', "$_ needs the mark") for qw(reset run_sagas);
fails_with($node, 'SELECT outbox.set_testing(NULL)', '22004', 'which is true or false');
my $tester = session($node, @as_tester);
is($tester->sqlstate('SELECT outbox.reset()'), '55000', 'a connection learns that there is none');
sql($node, 'BEGIN; SELECT outbox.set_testing(true); ROLLBACK');
is($tester->sqlstate('SELECT outbox.reset()'), '55000', 'a mark that is rolled back is none');
sql($node, 'SELECT outbox.set_testing(true), outbox.set_testing(true)');

# From the catalog, so that a new table is covered without a word here.
sub tables_with_rows
{
	return sql($node, <<~'SQL');
		SELECT string_agg(relname, ' ' ORDER BY relname) FROM pg_class
		WHERE relnamespace = 'outbox'::regnamespace AND relkind = 'r'
			AND query_to_xml(format('SELECT 1 FROM %s LIMIT 1', oid::regclass), false, true, '')::text <> ''
		SQL
}

my $setup = <<'SQL';
SELECT * FROM outbox.grants ORDER BY 1, 2, 3;
SELECT name, topics, lanes, max_attempts, paused FROM outbox.subscriptions ORDER BY 1;
SELECT scope, keep FROM outbox.retentions WHERE scope IN (SELECT scope FROM outbox.retention) ORDER BY 1;
SELECT to_jsonb(r) - 'horizon' FROM outbox.event_retention r ORDER BY 1;
SELECT * FROM outbox.saga_definition ORDER BY 1, 2, 3;
SQL
sql($node, <<'SQL');
SELECT outbox.set_retention('kept', '9 days'), outbox.set_event_retention('8 days');
SELECT outbox.subscribe('after', '{after}'), outbox.set_event_retention('7 days', 'audit.*');
CREATE TABLE outbox.added_later AS SELECT 1 AS id;
ALTER EXTENSION outbox ADD TABLE outbox.added_later;
SQL
my ($setup_before, $filled) = (sql($node, $setup), tables_with_rows());
is($tester->sqlstate('SELECT outbox.reset()'), '00000', 'with the mark, one narrow capability is enough');
is(sql($node, $setup), $setup_before, 'what migrations set up stays');

my $kept = join '|', qw(access_grant applied_setup coordinator_origin event_policy lane maintenance_heartbeat retention
  saga_definition subscription testing_mark topic_retention);
like($filled, qr/\b$_\b/, "$_ had rows") for qw(event idempotency_key saga global_transaction added_later);
is(tables_with_rows() =~ s/\b(?:$kept)\b ?//gr, '', 'and every other table is empty');
is(sql($node, 'SELECT sum(backlog) FROM outbox.subscriptions'), '0', 'nothing is owed');

is(sql($node, <<'SQL') =~ tr/\n/ /r, 't 7|1', "lease gives the transaction's own events");
BEGIN;
SELECT outbox.publish('after', '7') IS NOT NULL;
SELECT payload, outbox.ack(delivery_id, ARRAY[id]) FROM outbox.lease('after');
ROLLBACK;
SQL

sql($node, <<'SQL');
CREATE FUNCTION double(command jsonb) RETURNS jsonb LANGUAGE sql AS $$ SELECT to_jsonb((command -> 'input')::int * 2) $$;
SELECT outbox.define_saga('tested',
	'[{"name": "here", "action": {"function": "double"}}, {"name": "there", "action": {"topic": "after"}}]');
SQL
is(sql($node, <<'SQL') =~ tr/\n/ /r, 't t running 1 1 0 completed 0', 'run_sagas moves a saga inside one transaction');
BEGIN;
SELECT outbox.start_saga('tested', 'k', '21') IS NOT NULL;
SELECT outbox.run_sagas() > 0;
SELECT state FROM outbox.sagas;
SELECT count(outbox.reply(payload)) FROM outbox.lease('after');
SELECT outbox.run_sagas();
SELECT outbox.run_sagas();
SELECT state FROM outbox.sagas;
ROLLBACK;
SELECT count(*) FROM outbox.sagas;
SQL

sql($node, 'CREATE TABLE seat (early int UNIQUE DEFERRABLE, late int UNIQUE DEFERRABLE INITIALLY DEFERRED)');
my $ran = q{BEGIN; SELECT outbox.start_saga('tested', 'k', '1'); SELECT outbox.run_sagas();};
fails_with($node, "$ran INSERT INTO seat (early) VALUES (1), (1); ROLLBACK", '23505', 'after it an immediate constraint is immediate');
is(sqlstate($node, "$ran INSERT INTO seat (late) VALUES (1), (1); ROLLBACK"), '00000', 'and a deferred one deferred');

my $claim = q{BEGIN; SELECT outbox.claim('s', 'k', '{}');};
fails_with($node, "$claim SELECT outbox.assert_finished(); ROLLBACK", 'OB004', 'a forgotten complete fails before COMMIT');
is(sqlstate($node, "$claim SELECT outbox.complete('s', 'k'), outbox.assert_finished(); ROLLBACK"),
	'00000', 'and a finished claim does not');

$tester->quit;
my $is_marked = q{SELECT NOT ok FROM outbox.health WHERE name = 'testing'};
sql($node, 'CREATE DATABASE marked; CREATE DATABASE restored');
sql($node, 'CREATE EXTENSION outbox; SELECT outbox.set_testing(true)', db => 'marked');
sql($node, 'CREATE DATABASE copy TEMPLATE marked');
is(sql($node, $is_marked, db => 'copy'), 't', 'a template copy has the mark');
sql($node, (run_command([ 'pg_dump', $node->connstr('marked') ]))[0], db => 'restored');
is(sql($node, $is_marked, db => 'restored'), 'f', 'and a dump does not');

done_testing();
