# Deciding and resolving on three servers: races, late prepares, strangers, and work done by hand.

use strict;
use warnings;

use OutboxTest       qw(:all);
use OutboxTest::Bank qw($MOVED $UNTOUCHED);
use PostgreSQL::Test::Utils;
use Test::More;

my $bank        = OutboxTest::Bank->new;
my $coordinator = $bank->{coordinator};
my $admin       = $bank->connection('coordinator');

# Starts the statement in a new session, and returns that once it waits at the injection point.
sub held_at
{
	my ($point, $sql) = @_;
	my $held = session($coordinator);

	$admin->query("SELECT pg_advisory_lock(hashtext('$point'))");
	$held->query("SET outbox.test_block = '$point'");
	$held->start($sql);
	$held->wait_until_blocked($coordinator);
	return $held;
}

sub let_go
{
	return $admin->query('SELECT pg_advisory_unlock_all()');
}

subtest 'commit needs every branch prepared' => sub {
	my $transfer = $bank->prepare($bank->begin, 'east');

	is($admin->sqlstate("SELECT outbox.decide('$transfer->{id}', 'commit')"), 'OB006', 'one is not');
	like($admin->messages, qr/branch "credit" is not prepared/, 'and is named');
	is($bank->resolve($transfer) . $bank->still_prepared, 'f1', 'resolve touches nothing before the decision');
	$bank->prepare($transfer, 'west');
	is($bank->decide($transfer, 'commit'), 'commit', 'now both are');
	is($bank->status($transfer) . ' ' . $bank->balances($transfer), "commit finishing $UNTOUCHED", 'decide only records');
	is($bank->resolve($transfer) . ' ' . $bank->balances($transfer), "t $MOVED", 'resolve finishes');
};

subtest 'a connection that is kept prepares its question, and does without if a pooler loses it' => sub {
	for my $disabled ('', 'statement_name')
	{
		my $decider = session($coordinator);
		my $log = $bank->{east}->logfile;
		my $logged = -s $log;

		$decider->query("SET outbox.test_disable = '$disabled'");
		for my $round (1 .. 4)
		{
			my $transfer = $bank->prepared;

			is($decider->query("SELECT outbox.decide('$transfer->{id}', 'commit')") . ' ' . $bank->resolve($transfer),
				'commit t', "transfer $round");
		}
		$decider->quit;
		is(scalar(() = slurp_file($log, $logged) =~ /prepared statement "outbox [^"]*" does not exist/g),
			$disabled ? 1 : 0, 'a lost statement is asked for only once');
	}
};

subtest 'commit races the timeout' => sub {
	my $late = $bank->prepared;
	$bank->expire($late);
	is($admin->sqlstate("SELECT outbox.decide('$late->{id}', 'commit')"), 'OB006', 'past the timeout, a commit is an error');

	my $loser = $bank->prepared;
	$bank->expire($loser);
	my $timer   = held_at('global_before_decision', "CALL outbox.resolve('$loser->{id}')");
	my $decider = session($coordinator);
	$decider->start("SELECT outbox.decide('$loser->{id}', 'commit')");
	$decider->wait_until_blocked($coordinator);
	let_go();
	is($decider->finish_sqlstate, 'OB006', 'and so is one that comes second to the timeout');
	$timer->finish;

	# The deadline must pass after decide has looked at the clock.  A slow machine needs a longer one.
	my $winner;
	for (my $seconds = 0.5; !$winner; $seconds *= 2)
	{
		my $transfer = $bank->prepared;

		$admin->query("UPDATE outbox.global_transaction SET deadline = clock_timestamp() + '$seconds s' WHERE id = '$transfer->{id}'");
		$decider = held_at('global_before_decision', "SELECT outbox.decide('$transfer->{id}', 'commit')");
		poll_sql($coordinator, "SELECT deadline < now() FROM outbox.global_transactions WHERE id = '$transfer->{id}'");
		$bank->maintain;
		is($bank->status($transfer), 'open', 'maintenance passes over a transaction that is being decided');
		let_go();
		$winner = $transfer if $decider->finish eq 'commit';
	}
	$bank->maintain;
	is(join(', ', map { $bank->balances($_) } $late, $loser, $winner), "$UNTOUCHED, $UNTOUCHED, $MOVED", 'each has one outcome');
};

subtest 'enlist races the decision' => sub {
	for my $isolation ('READ COMMITTED', 'REPEATABLE READ')
	{
		my $transfer = $bank->prepared;
		my $decider  = session($coordinator);

		$admin->query("BEGIN; SELECT outbox.enlist('$transfer->{id}', 'fee', 'west')");
		$decider->start("BEGIN ISOLATION LEVEL $isolation; SELECT outbox.decide('$transfer->{id}', 'commit')");
		poll_until('decide to wait or end',
			sub { $decider->is_done || sql($coordinator, 'SELECT count(*) FROM pg_locks WHERE NOT granted') });
		$admin->query('COMMIT');
		is($decider->finish_sqlstate, 'OB006', "$isolation: the new branch counts");
		$decider->quit;
		$bank->decide($transfer, 'abort');
	}
	is($bank->resolve . $bank->still_prepared, 't0', 'all are rolled back');
};

subtest 'two resolvers run at once' => sub {
	my $transfer = $bank->prepared('commit');
	my $first    = held_at('global_before_record', "CALL outbox.resolve('$transfer->{id}')");

	is($bank->resolve($transfer), 't', 'the second finds that the first has committed');
	let_go();
	is($first->finish . ' ' . $bank->status($transfer), 't commit finished', 'and the outcome is not mixed');

	my @transfers = map { $bank->prepared($_ % 3 ? 'commit' : 'abort') } 1 .. 60;
	my @resolvers = map { session($coordinator) } 1 .. 3;
	$resolvers[$_]->start($_ ? 'CALL outbox.resolve()' : 'CALL outbox.maintain()') for 0 .. 2;
	is(join(' ', map { $_->finish . $_->messages } @resolvers[ 1, 2 ]), 't t', 'two resolve sixty beside maintenance, with no warning');
	$resolvers[0]->finish;
	is_deeply(
		[ map { $bank->status($_) . ' ' . $bank->balances($_) } @transfers ],
		[ map { $_ % 3 ? "commit finished $MOVED" : "abort finished $UNTOUCHED" } 1 .. 60 ],
		'each as it was decided');
};

subtest 'another backend is finishing the branch' => sub {
	my $transfer = $bank->prepared('commit');
	my $other    = session($bank->{west});
	my $standby  = sub { sql($bank->{west}, "ALTER SYSTEM SET synchronous_standby_names = '$_[0]'; SELECT pg_reload_conf()") };

	# Its COMMIT PREPARED keeps the branch while it waits for a standby.  The checkpointer puts the setting in force.
	$standby->('absent');
	poll_sql($bank->{west}, "SELECT count(*) > 0 FROM pg_settings WHERE name = 'synchronous_standby_names' AND setting = 'absent'");
	$other->query('CHECKPOINT');
	$other->start("COMMIT PREPARED '$transfer->{west}'");
	poll_sql($bank->{west}, "SELECT wait_event = 'SyncRep' FROM pg_stat_activity WHERE pid = " . $other->pid);
	is($bank->resolve($transfer), 'f', 'resolve does not take it for finished');
	like($admin->messages, qr/could not finish branch .* is busy/, 'and says why');

	$standby->('');
	$other->finish;
	is($bank->resolve($transfer) . ' ' . $bank->status($transfer), 't commit finished', 'until the other has ended');
};

subtest 'a branch is ended by hand' => sub {
	my ($undone, $forced, $helped) = map { $bank->prepared($_) } qw(commit abort commit);

	$bank->on(west => "ROLLBACK PREPARED '$undone->{west}'; COMMIT PREPARED '$forced->{west}'; COMMIT PREPARED '$helped->{west}'");
	is($bank->resolve, 't', 'nothing is left to do');
	like($admin->messages, qr/$undone->{id} has a mixed outcome/, 'but resolve warns');
	is($bank->status($undone), 'commit mixed',    'a rollback against a commit is mixed');
	is($bank->status($forced), 'abort mixed',     'and so is a commit against an abort');
	is($bank->status($helped), 'commit finished', 'a commit that agrees is not');
	like($bank->complaint('mixed_outcomes'), qr/mixed outcome: 2,/, 'health counts them');

	$admin->query("SELECT outbox.close_global('$_->{id}', 'repaired')") for $undone, $forced;
	is($bank->complaint('mixed_outcomes'), '', 'until they are closed');
};

subtest 'a prepare arrives after the abort' => sub {
	my $transfer = $bank->begin;

	$bank->expire($transfer);
	$bank->maintain;
	is($bank->status($transfer), 'abort finished', 'the timeout finds nothing to roll back');
	$bank->prepare($transfer, 'east');
	$bank->maintain;
	is($bank->still_prepared, 0, 'maintenance rolls it back');
	$bank->prepare($transfer, 'west');
	is($bank->resolve($transfer) . $bank->still_prepared, 't0', 'and so does resolve');
	is($bank->status($transfer) . ' ' . $bank->balances($transfer), "abort finished $UNTOUCHED", 'nothing moved');
};

subtest "a stranger's gid is left alone" => sub {
	my $ours  = $bank->begin;
	my $again = $bank->prepared('commit');

	$bank->resolve($again);
	$bank->decide($ours, 'abort');
	my @gids = ('nightly-batch', $ours->{east} =~ s/^outbox_\d+/outbox_1/r, "$ours->{east}0", $again->{east}, $ours->{west});
	$bank->on(east => "BEGIN; PREPARE TRANSACTION '$_'") for @gids;

	$bank->maintain;
	$admin->query('SET outbox.prepared_warning_age = 0');
	is($bank->resolve . $bank->still_prepared, 't5', "also one that looks like ours, reuses a committed gid, or is another server's");
	like($bank->complaint('stray_branches'), qr/no record here: 4,/, 'health reports those that look like branches');

	$bank->on(east => "ROLLBACK PREPARED '$_'") for @gids;
	$bank->resolve;
	is($bank->complaint('stray_branches'), '', 'until they are gone');
	$admin->query('RESET outbox.prepared_warning_age');
};

subtest 'a gid of another database stops no other' => sub {
	my ($misplaced, $good) = ($bank->prepare($bank->begin, 'west'), $bank->prepared('commit'));

	$bank->on(east => 'CREATE DATABASE other');
	sql($bank->{east}, "BEGIN; PREPARE TRANSACTION '$misplaced->{east}'", db => 'other');
	is($admin->sqlstate("SELECT outbox.decide('$misplaced->{id}', 'commit')"), 'OB006', 'it does not count as prepared');
	$bank->decide($misplaced, 'abort');
	is($bank->resolve . $bank->still_prepared . ' ' . $bank->balances($good), "f1 $MOVED", 'it alone is left');
	like($admin->query("SELECT error FROM outbox.global_branches WHERE branch_id = '$misplaced->{east}'"),
		qr/another database/, 'with the reason');

	sql($bank->{east}, "ROLLBACK PREPARED '$misplaced->{east}'", db => 'other');
	is($bank->resolve, 't', 'until it is rolled back there');
};

subtest 'one participant is down' => sub {
	my ($decided, $open) = ($bank->prepared('commit'), $bank->prepared);

	$bank->{west}->stop;
	is($admin->sqlstate("SELECT outbox.decide('$open->{id}', 'commit')"), 'OB006', 'no commit is decided unchecked');
	is($bank->decide($open, 'abort'), 'abort', 'an abort is');
	is($bank->resolve, 'f', 'resolve says that work is left');
	is($bank->on(east => 'SELECT count(*) FROM pg_prepared_xacts') . ' ' . $bank->balance($decided, 'east'), '0 70', 'the other finishes');
	like($bank->complaint('participants'), qr/^unreachable participant west,/, 'health names it');
	$admin->query("CREATE ROLE watcher LOGIN; SELECT outbox.grant_access('watcher', 'monitor')");
	like(
		sql($coordinator, "SELECT DISTINCT error FROM outbox.global_branches WHERE error IS NOT NULL;"
			  . " SELECT detail FROM outbox.health WHERE name = 'participants'", user => 'watcher'),
		qr/\A08006\nunreachable participant west, as role \S+: 08006\z/,
		'to a monitor, with the SQLSTATE alone');

	$bank->{west}->start;
	$bank->reconnect;
	$admin = $bank->connection('coordinator');
	poll_until('maintenance to reach it', sub { $bank->maintain; $bank->still_prepared == 0 });
	is($bank->balances($decided) . ', ' . $bank->balances($open), "$MOVED, $UNTOUCHED", 'it catches up when it is back');
	is($bank->complaint('participants'), '', 'and health is content');
};

subtest 'one participant hangs' => sub {
	my $transfer = $bank->prepared('commit');
	my $waiting  = "SELECT wait_event = 'Extension' FROM pg_stat_activity WHERE pid = ";
	my $caller   = session($coordinator);

	$bank->freeze('west');
	$caller->query("SET outbox.participant_timeout = '1h'");
	$caller->start("CALL outbox.resolve('$transfer->{id}')");
	poll_sql($coordinator, $waiting . $caller->pid);
	$admin->query('SELECT pg_cancel_backend(' . $caller->pid . ')');
	is($caller->finish_sqlstate, '57014', 'resolve answers a cancel');

	# Nothing but the cancel below would end this visit.
	$caller->start("CALL outbox.maintain('1h')");
	poll_sql($coordinator, $waiting . $caller->pid);
	my $orphan = $bank->prepare($bank->begin, 'east');
	$bank->expire($orphan);

	# That moved the deadline by hand, which wakes nobody.
	$admin->query("SELECT outbox.begin_global('2pc', '1ms')");
	poll_until('the timeout to be applied', sub { $bank->on(east => 'SELECT count(*) FROM pg_prepared_xacts') == 0 });
	is($bank->status($orphan), 'abort finishing', 'timers and other participants do not wait for it');

	my $tcc = $admin->query("SELECT id FROM outbox.begin_global('tcc') id, outbox.enlist(id, 'stock', 'stock')");
	$admin->query("SELECT outbox.decide('$tcc', 'abort'); SELECT outbox.reply(payload) FROM outbox.events WHERE topic = 'stock'");
	poll_until('the reply to be applied', sub { $bank->status({ id => $tcc }) eq 'abort finished' });
	is($bank->complaint('participants'), '', 'nor do replies: the visit is still under way');
	$admin->query('SELECT pg_cancel_backend(' . $caller->pid . ')');
	is($caller->finish_sqlstate, '57014', 'maintain answers a cancel');

	is($caller->query("SET outbox.participant_timeout = '50ms'; CALL outbox.resolve('$transfer->{id}')"), 'f', 'a connection times out');
	like($caller->messages, qr/could not reach server "west": timed out after 50 ms connecting/, 'and says so');

	$bank->thaw;
	is($caller->query('RESET outbox.participant_timeout; CALL outbox.resolve()'), 't', 'the same session finishes later');
	is($bank->balances($transfer), $MOVED, 'with the right outcome');
};

subtest 'a kept connection hangs, or dies' => sub {
	my $backends = "FROM pg_stat_activity WHERE application_name = 'outbox'";
	my ($transfer, $earlier) = ($bank->prepared('commit'), $bank->prepared('abort'));

	# A new timeout makes new connections.
	$admin->query("SET outbox.participant_timeout = '200ms'");
	poll_until('a connection', sub { $bank->resolve($earlier) eq 't' });
	my @pids = split ' ', $bank->on(west => "SELECT pid $backends");

	kill STOP => @pids;
	my $finished = $bank->resolve($transfer);
	kill CONT => @pids;
	is($finished, 'f', 'a statement times out');
	like($admin->messages, qr/"west": timed out after 200 ms waiting for an answer/, 'and says so');
	$admin->query('RESET outbox.participant_timeout');
	is($bank->resolve($transfer) . ' ' . $bank->status($transfer), 't commit finished', 'it does no harm by running late');

	$bank->on(west => "SELECT pg_terminate_backend(pid, 60000) $backends");
	is($bank->resolve($bank->prepared('commit')), 't', 'a dead connection is replaced at once');
};

subtest 'the mapping and rights are those of the role that enlisted' => sub {
	my $password = 'correct-horse';
	my $hba      = $bank->{east}->data_dir . '/pg_hba.conf';
	my $trusting = slurp_file($hba);

	$bank->on(east => "CREATE ROLE teller LOGIN PASSWORD '$password'");
	$admin->query("CREATE ROLE teller LOGIN; SELECT outbox.grant_access('teller', 'coordinate')");
	my $teller = session($coordinator, user => 'teller');
	my $id     = $teller->query("SELECT outbox.begin_global('2pc', '1h')");
	my $enlist = "SELECT outbox.enlist('$id', 'debit', 'east')";

	is($teller->sqlstate($enlist), '42501', 'naming a server needs USAGE');
	$admin->query('GRANT USAGE ON FOREIGN SERVER east TO teller');
	is($teller->sqlstate($enlist), '42704', 'and a mapping');
	$admin->query("CREATE USER MAPPING FOR teller SERVER east OPTIONS (user 'teller')");
	is($teller->sqlstate($enlist), '2F003', 'with a password');
	$admin->query("ALTER USER MAPPING FOR teller SERVER east OPTIONS (password 'wrong-$password')");
	my $gid = $teller->query($enlist);
	$bank->on(east => "BEGIN; PREPARE TRANSACTION '$gid'");
	$teller->sqlstate("SELECT outbox.decide('$id', 'commit')");
	like($teller->messages, qr/OB006.*password is required/s, 'that the participant asks for');

	unlink $hba;
	append_to_file($hba, "local all teller scram-sha-256\n$trusting");
	$bank->{east}->reload;
	$teller->query("SELECT outbox.decide('$id', 'abort')");
	poll_until('the password to be refused',
		sub { $bank->resolve({ id => $id }); $admin->messages =~ /password authentication failed/ });
	my $shown = $admin->messages . $admin->query('TABLE outbox.health; TABLE outbox.global_branches');
	unlike($shown . slurp_file($coordinator->logfile), qr/$password/, 'no password is in a message, a view or the log');

	$admin->query("ALTER USER MAPPING FOR teller SERVER east OPTIONS (SET password '$password')");
	is($bank->resolve({ id => $id }), 'f', "a superuser's resolve does not finish what that role may not");
	like($admin->messages, qr/permission denied to finish prepared transaction/, 'and says why');
	$bank->on(east => "ROLLBACK PREPARED '$gid'; BEGIN; SET LOCAL ROLE teller; PREPARE TRANSACTION '$gid'");
	is($bank->resolve({ id => $id }) . $bank->still_prepared, 't0', 'it finishes what the role prepared');
};

subtest 'purging' => sub {
	my ($mixed, $open, $late, $unseen) = ($bank->prepared('commit'), $bank->begin, $bank->begin, $bank->begin);
	my $left = sub { $admin->query("SELECT string_agg(id::text, ' ' ORDER BY begun_at) FROM outbox.global_transactions") };

	$bank->on(west => "ROLLBACK PREPARED '$mixed->{west}'");
	$bank->decide($_, 'abort') for $late, $unseen;
	$bank->resolve;
	my $before = $left->();
	$bank->maintain;
	is($left->(), $before, 'nothing goes before its retention ends');

	$bank->prepare($unseen, 'west');
	$bank->{west}->stop;
	$admin->query("SELECT outbox.set_retention('outbox.global', '1 us')");
	$bank->maintain;
	like($left->(), qr/$unseen->{id}/, 'an abort stays while a participant might hold a late prepare');

	$bank->prepare($late, 'east');
	$bank->{west}->start;
	$bank->reconnect;
	$admin = $bank->connection('coordinator');
	poll_until('the purge', sub { $bank->maintain; $left->() eq "$mixed->{id} $open->{id}" });
	is($bank->still_prepared, 0, 'late prepares are rolled back before their records go');
	is($admin->query('SELECT count(*) FROM outbox.global_branches'), 4, 'only the mixed and the open one are left');

	# After this round, the same backend has no regular sweep due.
	my $last = $bank->begin;
	$admin->query('CALL outbox.maintain()');
	$bank->decide($last, 'abort');
	$bank->resolve($last);
	$bank->prepare($last, 'west');
	poll_until('the last purge', sub { $admin->query('CALL outbox.maintain()'); $left->() !~ /$last->{id}/ });
	is($bank->still_prepared, 0, 'also one that came after the last regular sweep');
};

done_testing();
