# Copies of the coordinator: a restored dump, a clone, and a synchronous standby that takes over.

use strict;
use warnings;

use OutboxTest       qw(:all);
use OutboxTest::Bank qw($MOVED $UNTOUCHED);
use PostgreSQL::Test::Utils;
use Test::More;

my $bank    = OutboxTest::Bank->new(allows_streaming => 1);
my $primary = $bank->{coordinator};

subtest 'a dump and a clone resolve nothing until they are adopted' => sub {
	my ($decided, $orphan, $live) = ($bank->prepared('commit'), $bank->prepared, $bank->prepared);
	my $dump = PostgreSQL::Test::Utils::tempdir() . '/coordinator.sql';

	$bank->reconnect;
	command_ok([ 'pg_dump', '--file', $dump, $primary->connstr('postgres') ], 'pg_dump');
	sql($primary, 'CREATE DATABASE restored; CREATE DATABASE cloned TEMPLATE postgres');
	sql($primary, slurp_file($dump), db => 'restored');

	for my $copy ('restored', 'cloned')
	{
		my $session = session($primary, db => $copy);

		$session->query('UPDATE outbox.global_transaction SET deadline = now()');
		is($session->query("CALL outbox.maintain(); CALL outbox.resolve(); CALL outbox.resolve('$decided->{id}')"), "f\nf", "$copy: unfinished");
		like($session->messages, qr/adopt_coordinator/, "$copy: resolve says why");
		is($session->sqlstate("SELECT outbox.decide('$live->{id}', 'abort')"), 'OB006', "$copy: decide is refused");
		is($session->query("SELECT count(*) FROM outbox.global_transactions WHERE state = 'open'"), 2, "$copy: nothing times out");
		is($bank->still_prepared, 6, "$copy: no branch is touched");
		is($session->query("SELECT ok FROM outbox.health WHERE name = 'coordinator'"), 'f', "$copy: health reports it");
		$session->quit;
	}

	is($bank->decide($live, 'commit') . $bank->resolve($live), 'committ', 'the original still commits what the copies would have aborted');

	my $heir = session($primary, db => 'restored');
	is($heir->query('SELECT outbox.adopt_coordinator(); CALL outbox.resolve()'), "\nt", 'an adopted copy resolves');
	is(join(', ', map { $bank->balances($_) } $decided, $orphan), "$MOVED, $UNTOUCHED", 'by the decisions and timeouts that it holds');
	is($bank->still_prepared, 0, 'and leaves nothing prepared');
	is($heir->query("SELECT ok FROM outbox.health WHERE name = 'coordinator'"), 't', 'health is content');
	is($heir->query('SELECT action, detail FROM outbox.interventions'), 'adopt_coordinator|global transactions adopted: 3', 'it is logged');

	$bank->decide($orphan, 'abort');
	is($bank->resolve, 't', 'the original finds the work done');
};

subtest 'outbox.coordinator turns a physical copy off' => sub {
	my ($decided, $expired) = ($bank->prepared('commit'), $bank->prepared);
	my $off = session($primary);

	$bank->expire($expired);
	is($off->query('SET outbox.coordinator = off; CALL outbox.maintain(); CALL outbox.resolve()'), 'f', 'it resolves nothing');
	is($bank->still_prepared . ' ' . $bank->status($expired), '4 open', 'and times nothing out');
	is($off->sqlstate("SELECT outbox.begin_global('2pc')"), 'OB006', 'it begins nothing');
	is($off->sqlstate('SELECT outbox.adopt_coordinator()'), 'OB006', 'and adopts nothing');
	is($off->query('RESET outbox.coordinator; CALL outbox.resolve()'), 't', 'until it is on again');
};

subtest 'a synchronous standby takes over' => sub {
	my $standby = start_standby($primary, 'standby');

	$bank->on(coordinator => "ALTER SYSTEM SET synchronous_standby_names = '*'; SELECT pg_reload_conf()");
	poll_sql($primary, "SELECT sync_state = 'sync' FROM pg_stat_replication");
	my ($safe, $unsafe) = ($bank->prepared('commit'), $bank->prepared);

	$primary->wait_for_catchup($standby);
	is(sql($standby, "SELECT state FROM outbox.global_transactions WHERE id = '$safe->{id}'"), 'finishing', 'the views work on it');
	fails_with($standby, 'CALL outbox.resolve()', '25006', 'resolve does not');

	# This decision is visible on the primary, and will never reach the standby.
	$standby->stop;
	$bank->on(coordinator => 'SET synchronous_commit = local');
	$bank->decide($unsafe, 'commit');
	my @resolvers = map { session($primary) } 1, 2;
	$_->query('SET synchronous_commit = local') for @resolvers;
	$resolvers[0]->start("CALL outbox.resolve('$unsafe->{id}')");
	$resolvers[1]->start('CALL outbox.maintain()');
	for my $resolver (@resolvers)
	{
		my $waits = "SELECT wait_event = 'SyncRep' FROM pg_stat_activity WHERE pid = " . $resolver->pid;

		poll_until('a resolver to wait or end', sub { $resolver->is_done || sql($primary, $waits) eq 't' });
	}
	is($bank->still_prepared, 4, 'no decision is applied before the standby has it');

	crash($primary);
	$standby->start;
	$standby->promote;
	$bank->reconnect;
	$bank->{coordinator} = $standby;
	$bank->expire($unsafe);
	$bank->maintain;
	is($bank->status($safe) . ' ' . $bank->balances($safe), "commit finished $MOVED", 'once promoted it finishes the decision, with no adoption');
	is($bank->status($unsafe) . ' ' . $bank->balances($unsafe), "abort finished $UNTOUCHED", 'and aborts the one that it never got');
	is($bank->still_prepared, 0, 'nothing stays prepared');
};

subtest 'a participant fails over' => sub {
	my $kept    = $bank->prepared('commit');
	my $standby = start_standby($bank->{east}, 'east_standby');

	$standby->stop;
	my $lost = $bank->prepared('commit');
	my $xid  = $bank->on(east => "SELECT transaction FROM pg_prepared_xacts WHERE gid = '$lost->{east}'");

	crash($bank->{east});
	$standby->start;
	$standby->promote;
	$bank->reconnect;
	$bank->{east} = $standby;
	$bank->on(coordinator => "ALTER SERVER east OPTIONS (SET port '" . $standby->port . "')");
	poll_sql($standby, "SELECT txid_current() > $xid");
	is($bank->on(east => "SELECT txid_status($xid)"), 'committed', "another transaction commits under the lost branch's xid");

	$bank->resolve;
	is($bank->status($kept) . ' ' . $bank->balances($kept), "commit finished $MOVED", 'a branch that the standby had is committed');
	is($bank->status($lost) . ' ' . $bank->balances($lost), 'commit unknown 100 130', 'the lost one is not taken for committed');
	like($bank->complaint('unknown_outcomes'), qr/\S/, 'and health reports it');
};

done_testing();
