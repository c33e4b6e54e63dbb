# Between installing the files and ALTER EXTENSION UPDATE, today's library runs on a release's tables and functions.

use strict;
use warnings;

use OutboxTest           qw(:all);
use OutboxTest::Calls    qw(every_call);
use OutboxTest::Release  qw(offer_release);
use OutboxTest::Scenario qw(create_roles);
use PostgreSQL::Test::Utils;
use Test::More;

my $node   = start_node('main', extension => 0, conf => 'outbox.maintenance_worker = on');
my $stored = offer_release($node, '0.1.0');

create_roles($node);
sql($node, slurp_file('test/upgrade/0.1.0/data.sql') =~ s/^(CREATE EXTENSION .* outbox);$/$1 VERSION '$stored';/mr, user => 'shop');
sql($node, <<'SQL');
CREATE ROLE bystander;
CREATE TABLE shared (x int PRIMARY KEY);
CREATE FUNCTION x(jsonb) RETURNS jsonb LANGUAGE sql AS 'SELECT $1';
SQL

my $client = session($node);
my $story  = <<'SQL';
SELECT outbox.publish('meanwhile', '1', 'k', version => outbox.next_version('meanwhile', 'k')) IS NOT NULL  --> t
SELECT outbox.publish('meanwhile', '2', 'k', deliver_at => now(), id => gen_random_uuid()) IS NOT NULL  --> t
SELECT outbox.import_event(gen_random_uuid(), 'meanwhile', '3', 'k')  --> t
INSERT INTO payment VALUES ('meanwhile', 'a'), ('meanwhile', 'a') RETURNING note  --> a
UPDATE payment SET reference = 'moved' WHERE reference = 'meanwhile' RETURNING note  --> a
DELETE FROM payment WHERE reference = 'moved' RETURNING note  --> a
SELECT outbox.complete('s', 'plain', '4') FROM outbox.claim('s', 'plain', '{}', issued_at => now())  --> 4
SELECT outbox.complete('s', 'leased', '5', attempt) FROM outbox.claim('s', 'leased', '{}', lease => '1h')  --> 5
SELECT outbox.once('s', 'once', '6', 'x')  --> 6
SELECT state FROM outbox.lookup('s', 'once')  --> completed
SELECT outbox.receive('s', 'event', '{}'), outbox.receive_version('s', 'stream', 1)  --> t|apply
SELECT count(*) FROM generate_series(1, 3) n WHERE outbox.receive('s', 'for all rows', '{}') AND n::text > '1'  --> 2
SELECT count(*) FROM generate_series(1, 3) n WHERE outbox.receive('s', 'for all rows', '{}')  --> 0
SELECT count(*) FROM generate_series(1, 3) WHERE outbox.receive_version('s', 'stream', 2) = 'apply'  --> 3
SQL

for my $line (split /\n/, $story)
{
	my ($statement, $expected) = split /  --> /, $line;
	my $output = $client->query($statement);

	is($client->messages . $output, $expected, $statement);
}

# An error of our own, such as "does not exist", shows that the call ran on these tables.
my @views = split /\n/, $client->query(q{SELECT viewname FROM pg_views WHERE schemaname = 'outbox' AND viewname !~ '^_'});
for my $call ((map { $_->{sql} } grep { $_->{name} !~ /^_/ } every_call($client)), map { "TABLE outbox.$_" } @views)
{
	my $state = $client->sqlstate($call =~ /^CALL/ ? $call : "BEGIN; $call; ROLLBACK");

	ok($state =~ /^(?:00000|OB...|42704)$/ || $client->messages =~ /ALTER EXTENSION outbox UPDATE/, "works, or asks for the update: $call")
	  or diag $client->messages;
}

sql($node, 'ALTER EXTENSION outbox UPDATE');
$client->query(q{SELECT outbox.subscribe('afterwards', '{meanwhile}')});
is($client->query(q{SELECT string_agg(payload::text, ' ') FROM outbox.lease('afterwards')}),
	'1 2 3', 'after the update, the same connection gets what was published meanwhile');
$client->quit;

done_testing();
