# Maintenance leaves a database alone while a dump, or logical replication, is filling its tables.

use strict;
use warnings;

use OutboxTest qw(:all);
use PostgreSQL::Test::Utils;
use Test::More;

my $SCHEMA = <<'SQL';
CREATE EXTENSION outbox;
CREATE TABLE charge (key text PRIMARY KEY, db text);
CREATE FUNCTION charge(command jsonb) RETURNS jsonb LANGUAGE sql AS
	$$ INSERT INTO public.charge VALUES (command ->> 'input', current_database()) RETURNING 'null'::jsonb $$;
SQL

# The source has no worker, so its saga stays due.
my $source = start_node('source', extension => 0, allows_streaming => 'logical');
my $target = start_node('target', extension => 0, conf => "outbox.maintenance_worker = on\nlog_min_messages = debug1\nwal_retrieve_retry_interval = 50ms");
sql($source, $SCHEMA . <<'SQL');
SELECT outbox.define_saga('pay', '[{"name": "a", "action": {"function": "charge"}}]');
SELECT outbox.start_saga('pay', 'k', '"k"');
SQL

sub dump_with
{
	my (@options) = @_;

	return (run_command([ 'pg_dump', @options, $source->connstr('postgres') ]))[0] =~ s/^\\(?:un)?restrict .*$//mgr;
}

sub workers_ended { return scalar(() = slurp_file($target->logfile) =~ /unregistering background worker "outbox worker"/g) }

sub charges
{
	my ($db) = @_;

	return sql($target, 'SELECT count(*) FROM charge', db => $db);
}

# Waits until the worker has either run the saga or given up twice.
sub worker_charges
{
	my ($db, $wake) = @_;
	my $enough = workers_ended() + 2;

	sql($target, <<~'SQL', db => $db) if $wake;
		SELECT outbox.define_saga('wake', '[{"name": "a", "action": {"function": "jsonb_strip_nulls"}}]');
		SELECT outbox.start_saga('wake', 'k', '{}');
		SQL
	return poll_until('the worker', sub { charges($db) ? 'charges' : workers_ended() >= $enough && 'waits' });
}

# Runs a script in a connection that stays open, and says what the worker does meanwhile.
sub during_restore
{
	my ($db, %case) = @_;

	sql($target, "CREATE DATABASE $db; ALTER DATABASE $db SET outbox.test_disable = '" . ($case{disable} // '') . "'");
	if ($case{into_schema})
	{
		sql($target, $SCHEMA, db => $db);
		poll_sql($target, 'SELECT count(*) FROM outbox.maintenance_heartbeat', '1', db => $db);
	}
	my $restore = session($target, db => $db);
	$restore->query($case{script});
	my $outcome = worker_charges($db, $case{wake});
	$restore->quit;
	ok(poll_sql($target, 'SELECT count(*) FROM charge', '1', db => $db), "$db is maintained afterwards");
	sql($target, "DROP DATABASE $db");
	return $outcome;
}

my $data = dump_with(qw(--data-only --disable-triggers));
is(during_restore('whole', script => dump_with()), 'waits', 'the worker waits for a whole dump');
is(during_restore('data', into_schema => 1, script => $data), 'waits', 'for a dump of data, though it was running');
is(during_restore('unguarded', into_schema => 1, script => $data, disable => 'restore_guard', wake => 1),
	'charges', 'but not with the guard taken out');

# A dump of 0.1.0 is no different, and a connection of a parallel restore may load any table first.
sql($target, 'CREATE DATABASE in_use');
sql($target, "$SCHEMA SELECT outbox.begin_global('2pc', '1h')", db => 'in_use');
my $held_off = q{SELECT NOT ok AND detail LIKE '%restored a dump%' FROM outbox.health WHERE name = 'maintenance_worker'};
my $old_data = slurp_file('test/upgrade/0.1.0/data.sql');
my $settings = join '', $data =~ /^((?:SET|SELECT pg_catalog.set_config).*\n)/mg;
for my $table (qw(event idempotency_key saga saga_definition saga_timer))
{
	my ($copy)  = $old_data =~ /^(COPY outbox\.$table .*?^\\\.\n)/ms;
	my $restore = session($target, db => 'in_use');

	poll_sql($target, $held_off, 'f', db => 'in_use');
	$restore->query("$settings BEGIN; ALTER TABLE outbox.$table DISABLE TRIGGER ALL; $copy ROLLBACK");
	is(sql($target, $held_off, db => 'in_use'), 't', "loading $table holds the worker off, and health says so");
	$restore->quit;
}
sql($target, 'DROP DATABASE in_use');

my $loaded = $data =~ s/^SET row_security = off;$//mr;
is(during_restore('parallel', into_schema => 1, script => "SET application_name = pg_restore; $loaded", wake => 1),
	'waits', 'in a new database it waits for any connection of pg_restore');

# The subscriber's worker has run by the time that the first copy begins, and so has the publisher's maintenance.
sql($source, 'CREATE DATABASE original');
sql($source, $SCHEMA . <<'SQL', db => 'original');
SELECT outbox.define_saga('pay', '[{"name": "a", "action": {"function": "charge"}}]');
CALL outbox.maintain();
SELECT outbox.start_saga('pay', 'k', '"k"');
CREATE PUBLICATION everything FOR ALL TABLES;
SQL
sql($target, 'CREATE DATABASE replica');
sql($target, "$SCHEMA CALL outbox.maintain()", db => 'replica');
sql($target, "CREATE SUBSCRIPTION copy CONNECTION '" . $source->connstr('original') =~ s/'//gr . "' PUBLICATION everything",
	db => 'replica');
ok(poll_sql($target, q{SELECT bool_and(srsubstate IN ('r', 's')) FROM pg_subscription_rel}, 't', db => 'replica'),
	'the first copy does not collide');

sql($target, 'SELECT * FROM outbox.sagas; CALL outbox.maintain()', db => 'replica');
is(charges('replica'), '0', "a subscriber does not run the publisher's saga");
like(sql($target, q{SELECT ok, detail FROM outbox.health WHERE name = 'maintenance_running'}, db => 'replica'),
	qr/^t\|maintenance sleeps/, 'and health says why');

sql($source, q{CALL outbox.maintain(); SELECT outbox.start_saga('pay', 'next', '"next"')}, db => 'original');
poll_sql($target, 'SELECT count(*) FROM outbox.saga', '2', db => 'replica');
is(sql($target, 'SELECT db FROM charge', db => 'replica'), 'original', 'the one charge is that of the original');

sql($target, q{SET outbox.test_disable = 'subscriber_guard'; CALL outbox.maintain()}, db => 'replica');
is(sql($target, q{SELECT db FROM charge WHERE key = 'next'}, db => 'replica'),
	'replica', 'with the guard taken out, the subscriber charges too');

done_testing();
