# Capture triggers and versions in a restored dump, and on a logical subscriber.
use strict;
use warnings;
use OutboxTest qw(:all);
use Test::More;

my $TABLES = <<'SQL';
CREATE TABLE orders (gone int, id int, code text, note text, secret text, PRIMARY KEY (id)) PARTITION BY RANGE (id);
CREATE TABLE orders_low PARTITION OF orders DEFAULT;
CREATE TABLE outboxevent (id uuid PRIMARY KEY, aggregatetype text, aggregateid text, type text, payload jsonb);
SELECT outbox.capture('orders', 'o''rders', 'code', '{id,note}');
SELECT outbox.capture_outbox_table('outboxevent');
ALTER TABLE orders DROP gone;
ALTER TABLE orders RENAME note TO "Re mark";
SQL

sub write_rows
{
	my ($node, $id, @options) = @_;
	sql($node, <<"SQL", @options);
INSERT INTO orders VALUES ($id, 'c$id', 'n', 's');
INSERT INTO outboxevent VALUES (gen_random_uuid(), 'mail', '$id', 'Sent', '$id');
SQL
	return;
}

sub events_of
{
	my @ids = @_;
	return join "\n", map { (qq[o'rders|c$_|{"new": {"id": $_, "Re mark": "n"}, "old": null}], "mail|$_|$_") } @ids;
}

my $EVENTS = 'SELECT topic, key, payload FROM outbox.event ORDER BY position';

my $origin = start_node('origin', conf => "wal_level = logical\nmax_wal_senders = 4");
sql($origin, $TABLES);
write_rows($origin, 1);
sql($origin, q[SELECT outbox.set_version('orders', 'k', 41)]);

my $dump = $origin->basedir . '/dump';
$origin->command_ok([ 'pg_dump', '--format=custom', '--file', $dump, 'postgres' ], 'pg_dump');
for my $jobs (1, 2)
{
	my @db = (db => "restored$jobs");
	sql($origin, "CREATE DATABASE restored$jobs");
	$origin->command_ok([ 'pg_restore', '--exit-on-error', "--jobs=$jobs", "--dbname=restored$jobs", $dump ],
		"pg_restore with $jobs jobs");
	is(sql($origin, $EVENTS, @db), events_of(1), 'restoring the rows publishes nothing');
	is(sqlstate($origin, q[SELECT outbox.capture('orders', 'o''rders', 'code', '{id,Re mark}')], @db),
		'00000', 'the settings are the same');
	write_rows($origin, 2, @db);
	is(sql($origin, $EVENTS, @db), events_of(1, 2), 'both triggers go on');
	is(sql($origin, q[SELECT outbox.next_version('orders', 'k')], @db), 42, 'and so do versions');
}

my $replica = start_node('replica');
my $conninfo = $origin->connstr('postgres') =~ s/'/''/gr;
sql($replica, $TABLES);
sql($origin, 'CREATE PUBLICATION tables FOR TABLE orders, outboxevent');
sql($replica, "CREATE SUBSCRIPTION tables CONNECTION '$conninfo' PUBLICATION tables");
poll_sql($replica, q[SELECT bool_and(srsubstate IN ('s', 'r')) FROM pg_subscription_rel]);
sql($origin, q[UPDATE orders SET secret = 't']);
write_rows($origin, 3);
poll_sql($replica, 'SELECT count(*) = 2 FROM outboxevent');
is(sql($replica, $EVENTS), '', 'rows that are copied or applied publish nothing');
write_rows($replica, 4);
is(sql($replica, $EVENTS), events_of(4), q[the subscriber's own writes do]);

done_testing();
