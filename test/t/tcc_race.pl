# The TCC barrier under races, a purge, a crash, and seeded random calls from eight connections.

use strict;
use warnings;

use OutboxTest qw(:all);
use PostgreSQL::Test::Utils;
use Test::More;

my $node  = start_node('main');
my $admin = session($node);

sub call
{
	my ($phase, $branch, $params) = @_;

	return "SELECT outbox.tcc_$phase('races', '$branch', '" . ($params // 1) . "', '2020-01-01')";
}

# Returns once the session's query waits for a lock, or has ended because nothing made it wait.
sub await_block
{
	my ($waiter) = @_;
	my $waits = "SELECT wait_event_type = 'Lock' FROM pg_stat_activity WHERE pid = " . $waiter->pid;

	poll_until('a call to wait or end', sub { $waiter->is_done || $admin->query($waits) eq 't' });
	return;
}

my ($first, $second) = (session($node), session($node));

subtest 'the second call waits for the first transaction' => sub {
	my $branch = 0;

	for my $race (
		[ undef, 'try',     'COMMIT',   'try',     'repeat' ],
		[ undef, 'try',     'ROLLBACK', 'try',     'apply' ],
		[ undef, 'try',     'COMMIT',   'cancel',  'apply' ],
		[ undef, 'try',     'ROLLBACK', 'cancel',  'empty' ],
		[ undef, 'try',     'COMMIT',   'confirm', 'apply' ],
		[ undef, 'cancel',  'COMMIT',   'try',     'refused' ],
		[ undef, 'cancel',  'ROLLBACK', 'try',     'apply' ],
		[ 'try', 'confirm', 'COMMIT',   'confirm', 'repeat' ],
		[ 'try', 'confirm', 'COMMIT',   'cancel',  'refused' ],
		[ 'try', 'confirm', 'ROLLBACK', 'cancel',  'apply' ],
		[ 'try', 'cancel',  'COMMIT',   'confirm', 'refused' ])
	{
		my ($before, $held, $end, $waiting, $verdict) = @$race;

		$branch++;
		$admin->query(call($before, $branch)) if $before;
		$first->query('BEGIN; ' . call($held, $branch));
		$second->start(call($waiting, $branch));
		await_block($second);
		$first->query($end);
		is($second->finish, $verdict, "$held, $end, $waiting");
	}

	$first->query('BEGIN; ' . call('try', 'other params'));
	$second->start(call('cancel', 'other params', 2));
	await_block($second);
	$first->query('COMMIT');
	is($second->finish_sqlstate, 'OB001', 'params are compared after the wait');

	$first->query('BEGIN; ' . call('try', 'no wait'));
	$second->start(q{SET outbox.test_disable = 'row_wait'; } . call('try', 'no wait') . '; RESET outbox.test_disable');
	await_block($second);
	$first->query('ROLLBACK');
	is($second->finish, 'repeat', 'without the wait, a Try counts as the repeat of one that is rolled back');
};

subtest 'Try and Cancel both find no row' => sub {
	$admin->query("SELECT pg_advisory_lock(hashtext('row_locked'))");
	$first->start("SET outbox.test_block = 'row_locked'; " . call('cancel', 'both') . '; RESET outbox.test_block');
	$first->wait_until_blocked($node);
	$second->start(call('try', 'both'));
	await_block($second);
	$admin->query('SELECT pg_advisory_unlock_all()');
	is($first->finish . ' ' . $second->finish, 'empty refused', 'they take turns');
};

subtest 'above READ COMMITTED' => sub {
	for my $isolation ('REPEATABLE READ', 'SERIALIZABLE')
	{
		$first->query("BEGIN ISOLATION LEVEL $isolation; SELECT 1");
		$second->query(call('try', $isolation));
		is($first->sqlstate(call('cancel', $isolation)), '40001', "$isolation: a Try that the snapshot hides is not an empty Cancel");
		$first->query('ROLLBACK');
	}
};

subtest 'a Cancel races the purge of its branch' => sub {
	$admin->query(call('try', 'purged') . ';' . call('confirm', 'purged'));
	$admin->query("SELECT outbox.set_retention('races', '1 us'), pg_advisory_lock(hashtext('barrier_purged'))");
	$first->start("SET outbox.test_block = 'barrier_purged'; CALL outbox.maintain(); RESET outbox.test_block");

	# Maintenance gives way after a while, so the lock is let go only while it is waiting.
	$first->wait_until_blocked($node);
	$second->start(call('cancel', 'purged'));
	await_block($second);
	$admin->query('SELECT pg_advisory_unlock_all()');
	$first->finish;
	like(eval { $second->finish } // $second->messages, qr/^refused$|OB003/, 'it is never empty');
	poll_until('the purge', sub { $admin->query('CALL outbox.maintain()'); $admin->sqlstate(call('cancel', 'purged')) eq 'OB003' });
};

subtest 'random calls keep the stock at 10' => sub {
	my $script = PostgreSQL::Test::Utils::tempdir() . '/calls.sql';

	$admin->query(slurp_file('examples/reservation/inventory.sql') . <<~'SQL');
		INSERT INTO stock SELECT n::text, 10, 0, 0 FROM generate_series(1, 40) n;
		CREATE TABLE seen (branch text, phase text, verdict text);
		CREATE FUNCTION random_call(item int, branch int, phase int) RETURNS void LANGUAGE sql AS $$
			INSERT INTO seen
			SELECT id, name, stock_phase(name, id, jsonb_build_object('item', item, 'units', branch % 4 + 1), NULL)
			FROM concat(item, '/', branch) id, split_part('try try confirm cancel', ' ', phase) name
		$$
		SQL

	# The clients move through the items together, so that they meet on each one's branches.
	append_to_file($script, <<~'SQL');
		\set n :n + 1
		\set item 1 + :n / 10
		\set branch random(1, 8)
		\set phase random(1, 4)
		BEGIN;
		SELECT random_call(:item, :branch, :phase);
		SELECT 1 / (available + reserved + consumed = 10)::int FROM stock WHERE item = :item::text;
		\if random(1, 10) = 1
		ROLLBACK;
		\else
		COMMIT;
		\endif
		SQL
	local $ENV{PGOPTIONS} = '-c outbox.test_stall=row_locked';
	command_ok([ qw(pgbench --no-vacuum --client=8 --transactions=399 --random-seed=7 --define=n=0 --file), $script, $node->connstr('postgres') ],
		'no call fails, and the sum is 10 after each');
	is($admin->query('SELECT count(DISTINCT (phase, verdict)) FROM seen'), 11, 'every verdict of every phase came up');

	# The sum alone would survive a Confirm that was applied twice.
	my $misfits = <<~'SQL';
		WITH branch AS (
			SELECT branch, split_part(branch, '/', 1) AS item, split_part(branch, '/', 2)::int % 4 + 1 AS units,
				count(*) FILTER (WHERE phase = 'try') AS tries, count(*) FILTER (WHERE phase <> 'try') AS ends,
				count(*) FILTER (WHERE phase = 'confirm') AS confirms
			FROM seen WHERE verdict = 'apply' GROUP BY branch)
		SELECT branch FROM branch
		WHERE tries <> 1 OR ends > 1 OR (ends = 0) <> (branch IN (SELECT branch_id FROM outbox.reservations))
			OR branch IN (SELECT branch FROM seen WHERE verdict = 'empty')
		UNION ALL
		SELECT item FROM stock LEFT JOIN branch USING (item) GROUP BY item
		HAVING reserved <> coalesce(sum(units * (tries - ends)), 0) OR consumed <> coalesce(sum(units * confirms), 0)
		SQL
	is($admin->query($misfits), '', 'each branch reserved once and ended at most once, and the stock agrees');

	$first->query("BEGIN; SELECT random_call(40, branch, 4) FROM generate_series(1, 8) branch");
	crash_and_restart($node);
	is(sql($node, $misfits), '', 'also after a crash');
};

done_testing();
