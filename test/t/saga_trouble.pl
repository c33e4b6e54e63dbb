# One saga's trouble stays its own: it fails alone and visibly, and everything else goes on.

use strict;
use warnings;

use OutboxTest qw(:all);
use Test::More;

my $node = start_node('main', conf => 'outbox.maintenance_worker = off');

# The function's input is a statement for it to run.
sql($node, <<'SQL');
CREATE EXTENSION plperl;
CREATE EXTENSION postgres_fdw;
CREATE TABLE guarded (id int);
CREATE FUNCTION work(command jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$
	BEGIN EXECUTE command ->> 'input'; RETURN NULL; END $$;
CREATE FUNCTION answer(saga text, result jsonb = NULL) RETURNS void LANGUAGE sql AS $$
	SELECT outbox.reply(payload, true, result) FROM outbox.events WHERE payload ->> 'key' LIKE saga $$;
CREATE FUNCTION expire(saga text) RETURNS void LANGUAGE sql AS $$
	UPDATE outbox.saga_timer SET due_at = clock_timestamp()
	WHERE saga_id IN (SELECT id FROM outbox.sagas WHERE key LIKE saga) AND NOT is_call $$;
SELECT outbox.define_saga('call', '[{"name": "a", "action": {"function": "work"}, "attempts": 2, "timeout": "1h"}]'),
	outbox.define_saga('hasty', '[{"name": "a", "action": {"function": "work"}, "attempts": 1, "timeout": "1ms"}]'),
	outbox.define_saga('once', '[{"name": "a", "action": {"function": "work"}, "attempts": 1, "timeout": "1min"},
		{"name": "b", "await": "go"}]'),
	outbox.define_saga('ask', '[{"name": "a", "action": {"topic": "ask"}, "attempts": 1, "timeout": "1h"},
		{"name": "b", "await": "go"}]');
SELECT outbox.define_saga('brief', '[{"name": "a", "action": {"topic": "brief"}, "attempts": 1, "timeout": "10ms"}]');
CALL outbox.maintain();
SQL

sub start
{
	my ($name, $key, $statement, $count) = @_;

	return sql($node, "SELECT outbox.start_saga('$name', '$key' || coalesce(' ' || nullif(i, 1), ''), "
		  . "to_jsonb(\$s\$@{[ $statement // 'SELECT 1' ]}\$s\$::text)) FROM generate_series(1, @{[ $count // 1 ]}) i");
}

# Each different outcome among the sagas whose keys match.
sub outcome
{
	my ($key) = @_;

	return sql($node, "SELECT DISTINCT concat_ws(' ', state, step, error) FROM outbox.sagas WHERE key LIKE '$key' ORDER BY 1");
}

sub maintain
{
	my ($disabled) = @_;

	return sqlstate($node, "SET outbox.test_disable = '@{[ $disabled // '' ]}'; CALL outbox.maintain()");
}

# In this copy the background worker is inside one function from now on.  The end of the test looks at the rest.
sql($node, 'CREATE DATABASE slow TEMPLATE postgres; ALTER DATABASE slow SET outbox.maintenance_worker = on');
sql($node, q{SELECT outbox.start_saga('call', 'slow', '"SELECT pg_sleep(1000)"')}, db => 'slow');
poll_sql($node, q{SELECT count(*) FROM pg_stat_activity WHERE datname = 'slow' AND wait_event = 'PgSleep'}, 1);
sql($node, <<'SQL', db => 'slow');
SELECT outbox.start_saga('ask', 'answered', '{}'), outbox.start_saga('brief', 'unanswered', '{}');
SELECT answer('answered');
SELECT outbox.set_retention('outbox.saga.once', '1ms'), outbox.cancel_saga(outbox.start_saga('once', 'purged', '{}'), 'no');
SELECT outbox.enlist(id, 'b') AS gid FROM outbox.begin_global('2pc', '2s') id \gset
BEGIN;
PREPARE TRANSACTION :'gid';
SQL

# These two outlast their time limit, which takes seconds, so they run beside the other tests, in a copy.
sql($node, 'CREATE DATABASE stubborn TEMPLATE postgres');
sql($node, <<'SQL', db => 'stubborn');
CREATE FUNCTION swallow() RETURNS void LANGUAGE plpgsql AS $$
	BEGIN LOOP BEGIN PERFORM pg_sleep(1000); EXCEPTION WHEN query_canceled THEN END; END LOOP; END $$;
CREATE FUNCTION defy() RETURNS void LANGUAGE plperl AS $$ eval { spi_exec_query('SELECT pg_sleep(1000)') } while 1; $$;
SQL
my %stubborn = map { $_ => session($node, db => 'stubborn') } qw(swallow defy);
for my $function (sort keys %stubborn)
{
	$stubborn{$function}->query(qq{SELECT outbox.start_saga('hasty', '$function', '"SELECT $function()"')});
	$stubborn{$function}->start('CALL outbox.maintain()');
	poll_sql($node, "SELECT wait_event = 'PgSleep' FROM pg_stat_activity WHERE pid = " . $stubborn{$function}->pid);
}

{
	my ($host, $port) = ($node->host, $node->port);

	sql($node, <<~"SQL");
		CREATE VIEW slow AS SELECT 1 AS x FROM pg_sleep(1000);
		CREATE SERVER remote FOREIGN DATA WRAPPER postgres_fdw
			OPTIONS (host '$host', port '$port', dbname 'postgres', options '-c statement_timeout=100');
		CREATE USER MAPPING FOR CURRENT_USER SERVER remote;
		CREATE FOREIGN TABLE far (x int) SERVER remote OPTIONS (table_name 'slow');
		SQL
	start('call', 'remote timeout', 'SELECT count(*) FROM far');
	start('call', 'after the timeout');
	is(maintain(), '00000', "a step's own 57014 does not end maintenance");
	like(outcome('remote timeout'), qr/^compensated .*57014/, 'its saga shows it');
	is(outcome('after the timeout'), 'completed', 'and the next saga runs');
}

{
	my $suicide = 'SELECT pg_terminate_backend(pg_backend_pid()), pg_sleep(1000)';

	start('call', 'fatal', $suicide);
	start('call', 'after the fatal');
	maintain('saga_call_mark') for 1 .. 3;
	is(outcome('%fatal'), 'running a', 'unmarked, a step that ends its process is first in line for ever');
	is(join(' ', map { maintain() eq '00000' ? 'lives' : 'dies' } 1 .. 3), 'dies dies lives', 'marked, it uses up its attempts');
	like(outcome('fatal'), qr/^compensated .*57P02.*process ended/, 'its saga shows that');
	is(outcome('after the fatal'), 'completed', 'and the next saga runs');
}

{
	my $maintainer = session($node);

	start('call', 'before the limit');
	$maintainer->query('CALL outbox.maintain()');
	start('call', 'cancels', 'SELECT pg_cancel_backend(pg_backend_pid()), pg_sleep(1000)');
	poll_until('the attempts to run out', sub { $maintainer->sqlstate('CALL outbox.maintain()') eq '00000' });
	like(outcome('cancels'), qr/^compensated .*cancelled/, 'a step that is always cancelled uses up its attempts too');
}

sql($node, <<'SQL');
CREATE FUNCTION brake() RETURNS trigger LANGUAGE plpgsql SET lock_timeout = 0 AS $$
	BEGIN PERFORM pg_advisory_xact_lock_shared(1); RETURN NULL; END $$;
CREATE TRIGGER brake AFTER UPDATE ON outbox.saga
	FOR EACH ROW WHEN (current_setting('application_name') = 'braked') EXECUTE FUNCTION brake();
SQL

# One maintainer has taken three replies and is applying the first, when a second finds their timers due.
sub answered_in_time
{
	my ($key, $disabled) = @_;
	my ($first, $holder) = (session($node), session($node));

	start('ask', $key, undef, 3);
	sql($node, "SELECT answer('$key%'); SELECT expire('$key%')");
	$holder->query('SELECT pg_advisory_lock(1)');
	$first->start(q{SET application_name = 'braked'; CALL outbox.maintain()});
	$first->wait_until_blocked($node);
	maintain($disabled);
	$holder->quit;
	$first->finish;
	maintain();
	return sql($node, "SELECT count(*) FROM outbox.saga_history JOIN outbox.sagas ON id = saga_id "
		  . "WHERE key LIKE '$key%' AND event = 'timed_out'");
}
is(answered_in_time('shared'), 0, 'a second maintainer does not time out a command that was answered');
is(outcome('shared%'), 'running b', 'and the replies are applied');
is(answered_in_time('unshared', 'saga_replies_first'), 2, 'it would, if it did not look for unread replies');
sql($node, 'DROP TRIGGER brake ON outbox.saga');

{
	my $maintainer = session($node);

	# Each reply that is applied brings another, for as long as the lost command has not timed out.
	sql($node, <<~'SQL');
		SELECT outbox.define_saga('echo', '[{"name": "a", "action": {"topic": "echo"}, "timeout": "1h"}]');
		CREATE FUNCTION echo() RETURNS trigger LANGUAGE plpgsql AS $$
		DECLARE
			next uuid;
		BEGIN
			IF NOT EXISTS (SELECT FROM outbox.saga WHERE (name, key, state) = ('brief', 'lost', 'stuck')) THEN
				next := outbox.start_saga('echo', gen_random_uuid()::text, '{}');
				PERFORM outbox.publish('outbox.replies.saga', jsonb_build_object('command_id', command_id, 'ok', true))
				FROM outbox.saga_timer WHERE saga_id = next;
			END IF;
			RETURN NULL;
		END $$;
		CREATE TRIGGER echo AFTER UPDATE ON outbox.saga FOR EACH ROW WHEN (NEW.name = 'echo') EXECUTE FUNCTION echo();
		SELECT outbox.start_saga('echo', 'first echo', '{}');
		SELECT answer('first echo');
		SQL
	$maintainer->start(q{CALL outbox.maintain('1h')});
	poll_sql($node, q{SELECT count(*) > 5 FROM outbox.sagas WHERE name = 'echo'});
	start('brief', 'lost');
	poll_until('the timeout', sub { outcome('lost') =~ /^stuck/ });
	pass('a command times out while replies keep coming');
	sql($node, 'SELECT pg_cancel_backend(' . $maintainer->pid . ')');
	$maintainer->finish_sqlstate;
	sql($node, 'DROP TRIGGER echo ON outbox.saga');
}

{
	my $holder = session($node);

	start('once', 'queued', 'TABLE guarded');
	sql($node, q{UPDATE outbox.saga_step SET phase_began_at = now() - interval '1 day'
		WHERE saga_id = (SELECT id FROM outbox.sagas WHERE key = 'queued')});
	$holder->query('BEGIN; LOCK guarded');
	maintain();
	is(outcome('queued'), 'running a', 'a lock wait is not charged for the time spent in the queue');
	$holder->query('COMMIT');
	poll_until('the call', sub { maintain(); outcome('queued') ne 'running a' });
	is(outcome('queued'), 'running b', 'and the step then works');
}

{
	my $holder = session($node);

	start('once', 'busy call', undef, 150);
	start('ask',  'busy ask',  undef, 150);
	start('once', 'free call');
	start('ask',  'free ask');
	sql($node, q{SELECT answer('busy ask%'); SELECT expire('busy ask%'); SELECT expire('free ask')});
	$holder->query(q{BEGIN; SELECT count(outbox.signal_saga(name, key, 'go')) FROM outbox.sagas WHERE key LIKE 'busy%'});
	maintain();
	like(outcome('free%'), qr/^running b\nstuck a/, 'sagas that one transaction has locked stop no others');
	is(outcome('busy%'), 'running a', 'and wait for it');
	$holder->query('COMMIT');
	maintain();
	is(outcome('busy%'), 'completed', 'then they go on');
	is(sql($node, q{SELECT count(*) FROM outbox.saga_history JOIN outbox.sagas ON id = saga_id
		WHERE key LIKE 'busy%' AND event = 'timed_out'}), 0, 'and no command that was answered meanwhile has timed out');
}

{
	my $deep = q{(repeat('[', 995) || repeat(']', 995))::jsonb};

	fails_with($node, "SELECT outbox.start_saga('call', 'deep', $deep)", '54000', 'an input too deep for a command is refused');
	start('ask', 'deep reply');
	start('ask', 'plain reply');
	sql($node, "SELECT answer('deep reply', $deep); SELECT answer('plain reply')");
	is(maintain(), '00000', 'such a reply does not fail maintenance');
	like(outcome('deep reply'), qr/^stuck a .*54000/, 'its saga is stuck, and says why');
	is(outcome('plain reply'), 'running b', 'and the next reply is applied');
}

{
	sql($node, <<~'SQL');
		SELECT outbox.define_saga('unsendable', '[{"name": "a", "sleep": "1ms"}, {"name": "b", "action": {"topic": "barred"}}]'),
			outbox.define_saga('damaged', '[{"name": "a", "sleep": "1ms"}]');
		ALTER TABLE outbox.event ADD CONSTRAINT barred CHECK (topic <> 'barred');
		SQL
	start($_, $_) for qw(unsendable damaged);
	start('ask', 'sound');
	sql($node, q{UPDATE outbox.saga SET position = 7 WHERE key = 'damaged'; SELECT expire('sound')});
	is(maintain(), '00000', 'sagas that cannot be moved do not fail maintenance');
	like(outcome('sound'), qr/timed out/, 'and the timer behind them fires');
	like(outcome('unsendable'), qr/^stuck a .*23514/, 'one whose command cannot be stored is stuck');
	like(sql($node, q{SELECT detail FROM outbox.health WHERE name = 'failed_items' AND NOT ok}),
		qr/@{[ sql($node, q{SELECT id FROM outbox.sagas WHERE key = 'damaged'}) ]}/, 'health names one that cannot be read');
	sql($node, q{ALTER TABLE outbox.event DROP CONSTRAINT barred;
		SELECT outbox.resume_saga(id, 'retry', 'mended') FROM outbox.sagas WHERE key = 'unsendable'});
	maintain();
	is(outcome('unsendable'), 'running b', 'the first goes on once the cause is removed');
}

is($stubborn{swallow}->finish_sqlstate, '00000', 'a step that catches every cancel is stopped');
isnt($stubborn{defy}->finish_sqlstate, '00000', 'one that no cancel can stop loses its process');
poll_sql($node, q{CALL outbox.maintain(); SELECT DISTINCT state FROM outbox.sagas}, 'compensated', db => 'stubborn');
like(sql($node, 'SELECT error FROM outbox.sagas ORDER BY key', db => 'stubborn'),
	qr/process ended\n.*ran past/, 'and their sagas say so');

ok( poll_sql(
		$node,
		q{SELECT string_agg(concat_ws(' ', key, state, step), ', ' ORDER BY key), (SELECT count(*) FROM pg_prepared_xacts)
			FROM outbox.sagas},
		'answered running b, slow running a, unanswered stuck a|0',
		db => 'slow'),
	'a slow function delays no reply, timeout, resolution or purge');

{
	sql($node, 'ALTER SYSTEM SET wal_writer_delay = 10000; ALTER DATABASE slow RESET ALL');
	$node->restart;
	start('once', 'crashes', 'SELECT pg_sleep(1000)');
	my $maintainer = session($node);

	$maintainer->start('SET synchronous_commit = off; CALL outbox.maintain()');
	poll_sql($node, q{SELECT wait_event = 'PgSleep' FROM pg_stat_activity WHERE pid = } . $maintainer->pid);
	crash_and_restart($node);
	is(sqlstate($node, q{SET statement_timeout = '30s'; CALL outbox.maintain()}), '00000', 'a step that took the server down is not called again');
	like(outcome('crashes'), qr/^compensated .*57P02/, 'since its attempt counts, also with synchronous_commit off');
}

done_testing();
