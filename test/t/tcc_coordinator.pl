# The coordinator's TCC commands through races, a crash and a copy, and under the background worker.

use strict;
use warnings;

use OutboxTest qw(:all);
use Test::More;

my $node  = start_node('main', conf => 'outbox.tcc_resend_interval = 1ms');
my $admin = session($node);

# A TCC transaction whose two branches have voted yes.
sub voted
{
	return $admin->query(qq{
		SELECT id FROM outbox.begin_global('tcc', '1h') id, outbox.vote(outbox.enlist(id, 'a', 'stock'), true) a,
			outbox.vote(outbox.enlist(id, 'b', 'payment'), true) b});
}

sub phases
{
	my ($id) = @_;

	return $admin->query("SELECT string_agg(DISTINCT type, ' ') FROM outbox.events WHERE payload->>'global_id' = '$id'");
}

subtest 'no TCC branch is sent both Confirm and Cancel' => sub {
	for my $first ('commit', 'abort')
	{
		my ($id, $second) = (voted(), $first eq 'commit' ? 'abort' : 'commit');
		my ($winner, $loser) = (session($node), session($node));

		$winner->query("BEGIN; SELECT outbox.decide('$id', '$first')");
		$loser->start("SELECT outbox.decide('$id', '$second')");
		$loser->wait_until_blocked($node);
		$winner->query('COMMIT');
		is($first eq 'commit' ? $loser->finish : $loser->finish_sqlstate, $first eq 'commit' ? 'commit' : 'OB006', "$second waits for $first, and loses");
		$admin->query('CALL outbox.resolve()');
		is(phases($id), $first eq 'commit' ? 'confirm' : 'cancel', 'one phase is sent');
	}

	my $id = voted();
	$admin->query("BEGIN; SELECT outbox.decide('$id', 'commit')");
	crash_and_restart($node);
	$admin = session($node);
	$admin->query("UPDATE outbox.global_transaction SET deadline = now() WHERE id = '$id'; CALL outbox.maintain()");
	is(phases($id), 'cancel', 'a crash takes back a decision together with its commands');
};

subtest 'enlisting and voting race the decision' => sub {
	my ($id, $decider) = (voted(), session($node));

	my $late = $admin->query("BEGIN; SELECT outbox.enlist('$id', 'c', 'stock')");
	$decider->start("SELECT outbox.decide('$id', 'commit')");
	$decider->wait_until_blocked($node);
	$admin->query('COMMIT');
	is($decider->finish_sqlstate, 'OB006', 'a new branch counts');

	$admin->query("BEGIN; SELECT outbox.vote('$late', true)");
	$decider->start("SELECT outbox.decide('$id', 'commit')");
	$decider->wait_until_blocked($node);
	$admin->query('COMMIT');
	is($decider->finish, 'commit', 'and so does its vote');
};

subtest 'a copy of the coordinator' => sub {
	my ($open, $decided) = (voted(), voted());

	$admin->query("SELECT outbox.decide('$decided', 'commit')");
	my $sent = $admin->query('SELECT count(*) FROM outbox.events');
	$node->restart;
	sql($node, 'CREATE DATABASE cloned TEMPLATE postgres');
	$admin = session($node, db => 'cloned');
	$admin->query("UPDATE outbox.global_transaction SET deadline = now(); UPDATE outbox.global_branch SET due_at = now() WHERE attempts > 0");
	is($admin->query('CALL outbox.maintain(); CALL outbox.resolve(); SELECT count(*) FROM outbox.events'), "f\n$sent", 'sends nothing');
	$admin->query('SELECT outbox.adopt_coordinator(); CALL outbox.maintain()');
	is(phases($open) . ' ' . phases($decided), 'cancel confirm', 'until it is adopted');
};

subtest 'the background worker' => sub {
	$node->append_conf('postgresql.conf', "shared_preload_libraries = 'outbox'\noutbox.maintenance_worker = on");
	$node->restart;
	$admin = session($node);

	my $id = voted();

	# Only a call tells the worker that a deadline has come.
	$admin->query("UPDATE outbox.global_transaction SET deadline = now() WHERE id = '$id'; SELECT outbox.begin_global('tcc', '1 us')");
	poll_sql($node, "SELECT min(attempts) >= 3 FROM outbox.global_branches WHERE global_id = '$id'");
	is(phases($id), 'cancel', 'cancels on a timeout, and repeats the command');
	$admin->query("SELECT outbox.reply(payload) FROM outbox.events WHERE payload->>'global_id' = '$id'");
	poll_sql($node, "SELECT state FROM outbox.global_transactions WHERE id = '$id'", 'finished');
	is($admin->query("SELECT DISTINCT outcome FROM outbox.global_branches WHERE global_id = '$id'"), 'cancelled', 'until it is answered');
};

done_testing();
