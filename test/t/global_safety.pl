# What the coordinator and the barriers get right with default settings: durability, rights,
# old repeats, items that fail alone, transaction ids that mean nothing, and physical copies.

use strict;
use warnings;

use OutboxTest qw(:all);
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node('main', allows_streaming => 1, has_archiving => 1, conf => "autovacuum = off\nwal_writer_delay = 10s");
sql($node, "CREATE ROLE watcher LOGIN; SELECT outbox.grant_access('watcher', 'monitor')");

sub complaint
{
	my ($check, @as) = @_;

	return sql($node, "SELECT detail FROM outbox.health WHERE name = '$check' AND NOT ok", @as);
}

subtest 'an answer of a barrier survives a crash, with synchronous_commit off' => sub {
	my $try  = "SELECT outbox.tcc_try('s', 'b', '1')";
	my $step = q{'s', jsonb_build_object('phase', 'action', 'step_id', 'x', 'command_id', 'c',
		'issued_at', now(), 'reply_to', 'outbox.replies.saga')};
	my $enter = "SELECT outbox.saga_enter($step)";
	my $after_crash = sub {
		sql($node, "SET synchronous_commit = off; $_[0]");
		crash_and_restart($node);
		return sql($node, "BEGIN; $_[1]; ROLLBACK");
	};

	# Anything else that flushes the WAL saves the answer by luck, so this may take several tries.
	poll_until('an answer to be lost without the flush',
		sub { $after_crash->("DELETE FROM outbox.tcc_reservation; SET outbox.test_disable = 'barrier_sync_commit'; $try", $try) eq 'apply' });
	is($after_crash->($try, $try), 'repeat', 'a Try');
	is($after_crash->("BEGIN; $enter; SELECT outbox.saga_leave($step, true); COMMIT", $enter), 'repeat', 'a step');
};

my $admin = session($node);

subtest 'enlisting needs publish for the topic' => sub {
	$admin->query("CREATE ROLE agent LOGIN; SELECT outbox.grant_access('agent', 'coordinate'), outbox.grant_access('agent', 'publish', 'stock')");
	my $agent  = session($node, user => 'agent');
	my $enlist = sub { $agent->sqlstate("SELECT outbox.enlist(outbox.begin_global('tcc', '1h'), 'a', '$_[0]')") };

	is($enlist->('payroll') . ' ' . $enlist->('stock'), '42501 00000', 'only a granted topic will do');
	$agent->quit;
};

subtest 'a call with no issued_at takes it from the branch id' => sub {
	my $id  = $admin->query("SELECT outbox.enlist(outbox.begin_global('tcc', '1h'), 'a', 'stock')");
	my $old = $id =~ s/_[^_]+$/_0123456789abcdef/r;

	$admin->query("SELECT outbox.tcc_try('exact', '$id', '1')");
	is($admin->query('SELECT issued_at = enlisted_at FROM outbox.reservations JOIN outbox.global_branches USING (branch_id)'),
		't', 'it is the time of enlisting');
	$admin->query("SELECT outbox.tcc_cancel('brief', id, '1') FROM unnest('{$id,$old,own}'::text[]) id");
	$admin->query("SELECT outbox.set_retention('brief', '1 us'); CALL outbox.maintain()");
	is(join(' ', map { $admin->sqlstate("SELECT outbox.tcc_try('brief', '$_', '1')") } $id, $old, 'own'),
		'OB003 OB003 00000', 'so a Try after its purged Cancel is refused, also with an id of 0.1.0');
};

subtest 'each item fails alone and visibly' => sub {
	$admin->query(q{CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'card 4111' USING ERRCODE = '22000'; END $$});
	my ($bad, $good) = map { $admin->query("SELECT id FROM outbox.begin_global('tcc', '1h') id, outbox.enlist(id, 'a', '$_')") } qw(bad good);
	my $of = sub {
		join ' ', map { $admin->query("SELECT $_[0] FROM outbox.global_transactions WHERE id = '$_'") || '-' } $bad, $good;
	};
	my $break = sub {
		$admin->query("CREATE TRIGGER refuse BEFORE $_[0] ON outbox.$_[1] FOR EACH ROW WHEN ($_[2]) EXECUTE FUNCTION refuse()");
		$admin->query('CALL outbox.maintain()');
	};
	my $mend = sub {
		like(complaint('failed_items', user => 'watcher'), qr/failing: 1, .*SQLSTATE 22000$/, 'a monitor sees its SQLSTATE alone');
		like(complaint('failed_items'), qr/card 4111/, 'and an admin its text');
		$admin->query("DROP TRIGGER refuse ON outbox.$_[0]");
		poll_until('the item to work', sub { $admin->query('CALL outbox.maintain()'); complaint('failed_items') eq '' });
	};

	$admin->query("UPDATE outbox.global_transaction SET deadline = now() WHERE id IN ('$bad', '$good')");
	$break->('UPDATE', 'global_transaction', "OLD.id = '$bad'");
	is($of->('decision'), '- abort', 'a timeout');
	$mend->('global_transaction');

	my $sends = "SELECT attempts FROM outbox.global_branches WHERE global_id = '$good'";
	my $sent  = $admin->query($sends);
	$admin->query("UPDATE outbox.global_branch SET due_at = now() WHERE global_id IN ('$bad', '$good')");
	$break->('INSERT', 'event', "NEW.topic = 'bad'");
	cmp_ok($admin->query($sends), '>', $sent, 'a command');
	is(sql($node, 'SELECT error FROM outbox.global_branches WHERE error IS NOT NULL', user => 'watcher'), '22000', 'its branch shows it');
	$mend->('event');

	$admin->query("SELECT outbox.reply(payload) FROM (SELECT DISTINCT payload FROM outbox.events WHERE topic IN ('bad', 'good')) e");
	$break->('UPDATE', 'global_branch', "OLD.global_id = '$bad' AND NEW.due_at IS NULL");
	is($of->('state'), 'finishing finished', 'a reply');
	$mend->('global_branch');

	$admin->query("SELECT outbox.set_retention('outbox.global', '1 us')");
	$break->('DELETE', 'global_transaction', "OLD.id = '$bad'");
	is($of->('state'), 'finished -', "a transaction's purge");
	$mend->('global_transaction');

	$admin->query("SELECT outbox.set_retention(s, '1 us'), outbox.tcc_cancel(s, 'b', '1') FROM unnest('{bad,good}'::text[]) s");
	$break->('DELETE', 'tcc_outcome', "OLD.scope = 'bad'");
	is($admin->query('SELECT scope FROM outbox.tcc_outcome'), 'bad', "a scope's purge");
	$mend->('tcc_outcome');
	$admin->query("SELECT outbox.reset_retention('outbox.global')");
};

subtest 'the deepest params that enlist takes can be sent' => sub {
	my $enlist = sub {
		"SELECT id FROM outbox.begin_global('tcc', '1h') id, outbox.enlist(id, 'a', 'deep', (repeat('[', $_[0]) || repeat(']', $_[0]))::jsonb)";
	};
	my $id = $admin->query($enlist->(990));

	is($admin->sqlstate($enlist->(991)), '54000', 'deeper ones are refused');
	$admin->query("UPDATE outbox.global_transaction SET deadline = now() WHERE id = '$id'; CALL outbox.maintain()");
	is($admin->query("SELECT count(*) FROM outbox.events WHERE topic = 'deep'") . complaint('failed_items'), '1', 'the timeout sends its Cancel');
};

subtest 'a transaction id counts only where it was seen' => sub {
	my ($id, $gid) = split /\|/, $admin->query("SELECT id, outbox.enlist(id, 'a') FROM outbox.begin_global('2pc', '1h') id");
	my $state = "SELECT state FROM outbox.global_transactions WHERE id = '$id'";

	$admin->query("BEGIN; PREPARE TRANSACTION '$gid'; SELECT outbox.decide('$id', 'commit')");
	my ($dump) = run_command([ 'pg_dump', $node->connstr('postgres') ]);
	$admin->query("COMMIT PREPARED '$gid'; CALL outbox.resolve('$id')");
	is($admin->query($state), 'finished', 'the original learns that the branch committed');

	for my $case ([ 'unguarded', 'xid_source', 'finished' ], [ 'restored', '', 'unknown' ])
	{
		my ($db, $disabled, $expected) = @$case;

		$admin->query("CREATE DATABASE $db");
		sql($node, $dump, db => $db);
		sql($node, "SET outbox.test_disable = '$disabled'; SELECT outbox.adopt_coordinator(); CALL outbox.resolve()", db => $db);
		is(sql($node, $state, db => $db), $expected, "the $db copy, which lacks the work, says $expected");
	}
	my $alarms = "SELECT name FROM outbox.health WHERE NOT ok AND name ~ 'outcomes'";
	is(sql($node, $alarms, db => 'restored'), 'unknown_outcomes', 'health reports it, and not as mixed');
	sql($node, "SELECT outbox.close_global('$id', 'checked')", db => 'restored');
	is(sql($node, $alarms, db => 'restored'), '', 'until it is closed');
	$admin->query('DROP DATABASE unguarded WITH (FORCE); DROP DATABASE restored WITH (FORCE)');
};

subtest 'physical copies' => sub {
	my $begin     = "SELECT outbox.begin_global('tcc', '1h')";
	my $id        = $admin->query($begin);
	my $inherited = sub { sql($_[0], "SELECT inherited FROM outbox.global_transactions WHERE id = '$_[1]'") };
	my $start     = sub {
		my ($name, $source, $conf, %options) = @_;
		my $copy = PostgreSQL::Test::Cluster->new($name);

		$copy->init_from_backup($source, 'base', %options);
		$copy->append_conf('postgresql.conf', "archive_mode = off\n$conf");
		$copy->start;
		$options{has_streaming} ? $copy->promote : poll_sql($copy, 'SELECT NOT pg_is_in_recovery()');
		return $copy;
	};

	$node->backup('base');
	for my $case ([ 'pitr', "recovery_target = immediate\nrecovery_target_action = promote" ], [ 'whole_archive', '' ])
	{
		my $copy = $start->($case->[0], $node, $case->[1], has_restoring => 1, standby => 0);

		is($inherited->($copy, $id), 't', "$case->[0]: it is a copy");
		$copy->append_conf('postgresql.conf', "restore_command = ''");
		$copy->restart;
		is($inherited->($copy, $id), 't', "$case->[0]: also after its restore_command is removed");
		$copy->stop('immediate');
	}

	my $copy = $start->('as_it_was', $node, '');
	sql($copy, 'UPDATE outbox.global_transaction SET deadline = now(); CALL outbox.maintain()');
	is(sql($copy, "SELECT state, inherited FROM outbox.global_transactions WHERE id = '$id'"), 'open|t', 'a backup times nothing out');
	my $own = sql($copy, $begin);

	$copy->backup('base');
	my $standby = $start->('standby', $copy, 'restore_command = false', has_streaming => 1);
	$standby->restart;
	is($inherited->($standby, $id) . $inherited->($standby, $own), 'tf', "its promoted standby carries on with only the copy's own");
	$standby->stop('immediate');

	sql($copy, 'SELECT outbox.adopt_coordinator(); CALL outbox.maintain()');
	is(sql($copy, "SELECT decision FROM outbox.global_transactions WHERE id = '$id'"), 'abort', 'once adopted, it acts');
	is($inherited->($node, $id), 'f', 'the original is as it was');
};

done_testing();
