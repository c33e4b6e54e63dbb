# Tables that 0.1.0 captured, and captured tables in dumps and in other encodings.
use strict;
use warnings;
use OutboxTest          qw(:all);
use OutboxTest::Release qw(offer_release);
use Test::More;

my $node = start_node('main', extension => 0);
my $dump = $node->basedir . '/dump';
my $keys = q{SELECT string_agg(key, ' ' ORDER BY key) FROM outbox.event WHERE type = 'delete' AND topic = 'stock'};

sub truncate_is_captured
{
	my ($db) = @_;

	is(sql($node, "BEGIN; TRUNCATE stock; $keys; ROLLBACK", db => $db), '1 11', "$db: TRUNCATE publishes each row once");
	is(sql($node, q{SELECT ok FROM outbox.health WHERE name = 'capture_truncate'}, db => $db), 't', "$db: health agrees");
	return;
}

sub restore
{
	my ($db, @options) = @_;

	sql($node, "CREATE DATABASE $db");
	$node->command_ok([ 'pg_restore', '--exit-on-error', @options, "--dbname=$db", $dump ], "$db: pg_restore");
	return;
}

# The triggers are as that release's capture() made them.
sql($node, "CREATE EXTENSION outbox VERSION '@{[ offer_release($node, '0.1.0') ]}';" . <<'SQL');
CREATE TABLE stock (id int PRIMARY KEY) PARTITION BY RANGE (id);
CREATE TABLE a_low PARTITION OF stock FOR VALUES FROM (0) TO (10);
CREATE TABLE z_high PARTITION OF stock DEFAULT;
INSERT INTO stock VALUES (1), (11);
CREATE TABLE staff (id int PRIMARY KEY, data json);
ALTER TABLE staff ENABLE ROW LEVEL SECURITY;
CREATE TRIGGER _outbox_capture AFTER INSERT OR UPDATE OR DELETE ON stock
	FOR EACH ROW EXECUTE FUNCTION outbox._capture_change('topic=stock', 'on=insert or update or delete');
CREATE TRIGGER _outbox_capture AFTER INSERT OR UPDATE OR DELETE ON staff
	FOR EACH ROW EXECUTE FUNCTION outbox._capture_change('topic=staff', 'on=insert or update or delete');
INSERT INTO staff VALUES (1, '"\u0000"');
UPDATE staff SET id = 2;
SQL
is( sql($node, q{SELECT string_agg(type || key, ' ' ORDER BY position) FROM outbox.event}),
	'insert1 delete1 insert2', 'captured writes work before the update');

$node->command_ok([ 'pg_dump', '--format=custom', '--file', $dump, 'postgres' ], 'pg_dump before the update');
restore('old_dump', '--jobs=2');
truncate_is_captured('old_dump');

sql($node, 'ALTER EXTENSION outbox UPDATE');
truncate_is_captured('postgres');
sql($node, 'SET client_min_messages = warning; ALTER TABLE staff ADD salary int; INSERT INTO staff VALUES (3, NULL, 9)');
is( sql($node, q{SELECT payload -> 'new' FROM outbox.event WHERE key = '3'}),
	'{"id": 3, "data": null}', 'a later column of a table with row security is left out');

$node->command_ok([ 'pg_dump', '--format=custom', '--file', $dump, 'postgres' ], 'pg_dump after the update');
restore('new_dump', '--jobs=2');
truncate_is_captured('new_dump');

restore('schema_first', '--schema-only');
$node->command_fails_like(
	[ qw(pg_restore --data-only --table=staff --dbname=schema_first), $dump ],
	qr/cannot restore rows into captured table.*--disable-triggers/s,
	'a restore of data alone does not publish the rows again');

my $truncater = session($node);
$truncater->query('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1');
sql($node, 'INSERT INTO stock VALUES (2)');
is($truncater->query("TRUNCATE stock; $keys"), '1 11 2', 'TRUNCATE publishes rows that its snapshot does not show');
$truncater->quit;

# Byte 0x9D has no UTF-8 form.
my @db = (db => 'win1252');
sql($node, q{CREATE DATABASE win1252 ENCODING 'WIN1252' LOCALE 'C' TEMPLATE template0});
sql($node, <<'SQL', @db);
CREATE EXTENSION outbox;
CREATE TABLE note (id text PRIMARY KEY, n int);
INSERT INTO note VALUES (E'\x9d', 1);
SELECT outbox.capture('note');
SQL
is(sqlstate($node, q{INSERT INTO note VALUES (E'a\x9d', 2)}, @db), '22P05', 'text that no relay can read is refused');
is( sql($node, 'SET client_min_messages = error; DELETE FROM note; SELECT key, payload FROM outbox.events', @db),
	'|{"new": null, "old": {"n": 1}}', 'but a row that has some can be deleted');

done_testing();
