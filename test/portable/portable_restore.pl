# A dump that is restored into another cluster, where its transaction ids and OIDs mean something else.

use strict;
use warnings;

use OutboxTest qw(:all);
use PostgreSQL::Test::Utils;
use Test::More;

my $burn_xids = 'DO $$ BEGIN FOR i IN 1..%d LOOP PERFORM pg_current_xact_id(); COMMIT; END LOOP; END $$;';
my $source    = start_node('source');
my $late      = session($source);

# At the dump: 1 and 3 are done, 4 is leased, 2 has committed behind the cursor, and 5 and 6 are unread.
sql($source, sprintf($burn_xids, 300) . <<'SQL');
CREATE ROLE worker; CREATE ROLE dropped;
SELECT outbox.grant_access('worker', 'consume'), outbox.grant_access('dropped', 'monitor'), outbox.set_testing(true);
CREATE TABLE item (id int PRIMARY KEY);
ALTER TABLE item OWNER TO portable_owner;
SELECT outbox.subscribe('s', '{t}'), outbox.capture('item', 'items'), outbox.publish('t', '1', 'a'), outbox.receive('c', 'k', '1');
CREATE FUNCTION drain() RETURNS text LANGUAGE sql
	RETURN (SELECT string_agg(payload::text, ' ') FROM generate_series(1, 20) n, outbox.consume('s', 1 + 0 * n));
SQL
$late->query(q{BEGIN; SELECT outbox.publish('t', '2', 'a')});
sql($source, q{SELECT outbox.publish('t', '3', 'b'); SELECT drain(); SELECT outbox.publish('t', '4', 'c')});
my $delivery = sql($source, q{SELECT delivery_id FROM outbox.lease('s', 1, '1 hour')});
$late->query('COMMIT');
$late->quit;
my $dropped = sql($source, q{SELECT 'dropped'::regrole::oid});
sql($source, q{SELECT outbox.publish('t', '5', 'a'); SELECT outbox.publish('t', '6', 'c'); DROP ROLE dropped});

my $dump = PostgreSQL::Test::Utils::tempdir() . '/dump';
command_ok([ qw(pg_dump -Fd -f), $dump, $source->connstr('postgres') . ' user=portable_owner' ], 'its owner can dump it');

my $target = start_node('target', extension => 0);
sql($target, 'CREATE ROLE portable_owner LOGIN; CREATE ROLE worker');
sql($target, join '', 'BEGIN;', (map { "CREATE ROLE filler$_;" } 1 .. $dropped - 16385), 'COMMIT');
ok(sql($target, "SELECT count(*) FROM pg_roles WHERE oid = $dropped"), "the dropped role's OID is another's there");

# Restores the dump, publishes, passes over the source's transaction ids if they lie ahead, and returns all that comes.
sub carry_on
{
	my ($db, $mistake) = @_;

	sql($target, "CREATE DATABASE $db");
	run_log([ qw(pg_restore --exit-on-error -j2 -d), $target->connstr($db), $dump ]) or die "pg_restore failed\n";
	sql($target, $mistake // '', db => $db);

	my $open = session($target, db => $db);
	$open->query(q{BEGIN; SELECT outbox.publish('t', '7', 'd')});
	my @got = sql($target, q{SELECT FROM outbox.publish('t', '8', 'a'); SELECT drain()}, db => $db);
	$open->query('COMMIT');
	$open->quit;
	push @got, sql($target, sprintf($burn_xids, 400) . "SELECT FROM outbox.ack('$delivery'); SELECT drain()", db => $db);
	return join(' / ', @got) =~ s/\n//gr;
}

is(carry_on('behind'), '2 5 8 / 6 7', 'work carries on in a cluster whose transaction ids are behind');
is(carry_on('ahead'),  '2 5 8 / 6 7', 'and in one where they are ahead');
is(sql($target, 'SELECT grantee, capability FROM outbox.grants', db => 'ahead'), 'worker|consume', 'grants follow the names');
is(sql($target, q{SELECT outbox.receive('c', 'k', '1')},                  db => 'ahead'), 'f', 'keys are kept');
is(sql($target, q{SELECT ok FROM outbox.health WHERE name = 'testing'}, db => 'ahead'), 't', 'the mark for tests is not');
is(sql($target, q{INSERT INTO item VALUES (1); SELECT key FROM outbox.events WHERE topic = 'items'}, db => 'ahead'),
	'1', 'a captured table stays captured');

my $same_era = <<'SQL';
UPDATE outbox.event SET era = (TABLE outbox.era), xid = (xid::text::bigint + 1000000)::text::xid8;
UPDATE outbox.cursor SET era = (TABLE outbox.era), unseen_from = (unseen_from::text::bigint + 1000000)::text::xid8,
	unseen = ARRAY(SELECT (unnest(unseen)::text::bigint + 1000000)::text::xid8);
SQL
isnt(carry_on('without_eras', $same_era), '2 5 8 / 6 7', 'it does not if the restore goes unnoticed');

# Providers advise this restore, and the errors that follow invite the GRANT.
sql($target, 'CREATE DATABASE no_acl');
run_log([ qw(pg_restore --exit-on-error --no-acl -d), $target->connstr('no_acl'), $dump ]) or die "pg_restore failed\n";
sql($target, 'GRANT USAGE ON SCHEMA outbox TO worker', db => 'no_acl');
my @as_owner   = (db => 'no_acl', user => 'portable_owner');
my $privileges = q{SELECT ok FROM outbox.health WHERE name = 'privileges'};
is(sql($target, $privileges, db => 'ahead'), 't', 'a restore keeps the privileges');
is(sql($target, $privileges, @as_owner),     'f', 'and health reports one that does not');
sql($target, slurp_file('build/outbox-portable.sql'), @as_owner);
is(sql($target, $privileges, @as_owner), 't', 'which running the file again repairs');
fails_with($target, q{SET ROLE worker; SELECT outbox._text('a', 'b')}, '42501', 'so that no helper can be called', db => 'no_acl');

done_testing();
