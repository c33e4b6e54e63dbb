# Each row of outbox.health, as a monitor sees it: its trouble raises it, and its remedy clears it.

use strict;
use warnings;

use OutboxTest qw(:all);
use PostgreSQL::Test::Utils;
use Test::More;

my $node  = start_node();
my $admin = session($node);
$admin->query(<<'SQL');
CREATE ROLE watcher LOGIN;
SELECT outbox.grant_access('watcher', 'monitor');
SELECT outbox.subscribe('s', '{t}', max_attempts => 1);
CALL outbox.maintain();
SQL
my $watcher = session($node, user => 'watcher');
my @tested;

sub failing { return $watcher->query('SELECT name FROM outbox.health WHERE ok IS NOT TRUE ORDER BY name') =~ tr/\n/ /r }

# "early" must not be enough yet, "setting" is an age that the watcher sets to zero, and "with" is what else then fails.
sub check
{
	my ($name, %case) = @_;

	push @tested, $name;
	return subtest $name => sub {
		if ($case{early})
		{
			$admin->query($case{early});
			unlike(failing(), qr/\b$name\b/, 'not too early');
		}
		$admin->query($case{trouble})                       if $case{trouble};
		$watcher->query("SET outbox.$case{setting} TO 0") if $case{setting};
		is(failing(), join(' ', sort $name, $case{with} // ()), 'the trouble shows');
		like($watcher->query("SELECT detail, hint FROM outbox.health WHERE name = '$name'"),
			qr/$case{detail}.*\|\w.*\.\z/, 'with its detail and a hint');
		$admin->query($case{remedy});
		is(failing(), '', 'the remedy clears it');
		$watcher->query('RESET ALL');
	};
}

is(failing(), '', 'a maintained database is healthy');

check(
	'maintenance_running',
	early   => q{UPDATE outbox.maintenance_heartbeat SET at = now() - interval '2 min'},
	trouble => q{UPDATE outbox.maintenance_heartbeat SET at = now() - interval '6 min'},
	detail  => 'last seen at',
	remedy  => 'CALL outbox.maintain()');
check(
	'maintenance_steps',
	trouble => 'ALTER TABLE outbox.key_sweep RENAME TO misplaced; CALL outbox.maintain()',
	detail  => '"sweep keys" has failed',
	remedy  => 'ALTER TABLE outbox.misplaced RENAME TO key_sweep; CALL outbox.maintain()');
check(
	'testing',
	trouble => 'SELECT outbox.set_testing(true)',
	detail  => 'is marked for tests',
	remedy  => 'SELECT outbox.set_testing(false)');
check(
	'old_snapshot',
	early   => 'BEGIN; SELECT pg_current_xact_id()',
	setting => 'old_snapshot_warning',
	detail  => 'process ' . $admin->pid,
	remedy  => 'COMMIT');
check(
	'old_backlog',
	early   => q{SELECT outbox.publish('t', '1'); UPDATE outbox.event SET stored_at = now() - interval '10 min'},
	trouble => q{UPDATE outbox.event SET stored_at = now() - interval '16 min'},
	detail  => '"s" is owed 1',
	remedy  => q{BEGIN; SELECT outbox.consume('s'); COMMIT});
check(
	'idle_subscription',
	early   => q{SELECT outbox.subscribe('idle', '{t}'); UPDATE outbox.event SET stored_at = now() - interval '25 hours'},
	trouble => q{UPDATE outbox.subscription SET created_at = now() - interval '25 hours'},
	with    => 'old_backlog',
	detail  => '"idle" is not being read',
	remedy  => q{SELECT outbox.unsubscribe('idle')});
check(
	'restored_cursors',
	early   => q{SELECT outbox.subscribe('mixed', '{none}')},
	trouble => q{UPDATE outbox.subscription SET stamp = 2 WHERE name = 'mixed'},
	detail  => 'to "mixed"',
	remedy  => q{SELECT outbox.unsubscribe('mixed')});
check(
	'dead_letters',
	early   => q{SELECT outbox.publish('t', '2')},
	trouble => q{SELECT outbox.nack(delivery_id, ARRAY[id]) FROM outbox.lease('s')},
	detail  => '"s" has 1',
	remedy  => q{SELECT outbox.discard('s', ARRAY[id]) FROM outbox.dead_letters});
check(
	'failing_events',
	early => q{
		SELECT outbox.publish('t', '3');
		SELECT outbox.release(delivery_id, ARRAY[id], 'no route', '1 hour') FROM outbox.lease('s');
		UPDATE outbox.parked SET first_failed_at = now() - interval '14 min'},
	trouble => q{UPDATE outbox.parked SET first_failed_at = now() - interval '16 min'},
	detail  => '"s" has 1, the first since',
	remedy  => q{SELECT outbox.discard('s', ARRAY[id]) FROM outbox.failures});
check(
	'unmatched_events',
	trouble => q{SELECT outbox.publish('typo', '3')},
	detail  => 'matches "typo"',
	remedy  => q{SELECT outbox.subscribe('rest', '{ty*}')});
check(
	'event_sequence',
	trouble => 'ALTER SEQUENCE outbox.event_position CACHE 10',
	detail  => 'would lose events',
	remedy  => 'ALTER SEQUENCE outbox.event_position CACHE 1');
check(
	'event_sequence',
	trouble => 'ALTER SEQUENCE outbox.event_position RESTART',
	detail  => 'would lose events',
	remedy  => q{SELECT setval('outbox.event_position', max(position)) FROM outbox.event});
check(
	'capture_truncate',
	early   => q{CREATE TABLE mirrored (id int); SELECT outbox.capture('mirrored')},
	trouble => 'DROP TRIGGER _outbox_capture_truncate ON mirrored',
	detail  => 'public.mirrored',
	remedy  => q{SELECT outbox.capture('mirrored')});
check(
	'lapsed_claims',
	early   => q{SELECT outbox.claim('c', 'k', '{}', lease => '1 microsecond')},
	trouble => q{UPDATE outbox.idempotency_key SET lease_until = now() - interval '61 min'},
	detail  => ': 1',
	remedy  => q{SELECT outbox.forget('c', 'k', 'nobody wants it')});
check(
	'prepared_transactions',
	early   => q{BEGIN; PREPARE TRANSACTION 'forgotten'},
	setting => 'prepared_warning_age',
	detail  => 'forgotten',
	remedy  => q{CALL outbox.force_resolve('forgotten', 'abort', 'it did nothing')});
check(
	'global_transactions',
	early   => q{SELECT outbox.begin_global('2pc', '1 microsecond')},
	setting => 'prepared_warning_age',
	detail  => 'overdue global transactions: 1',
	remedy  => 'CALL outbox.maintain()');
check(
	'reservations',
	early   => q{SELECT outbox.tcc_try('c', 'b', '{}')},
	setting => 'reservation_warning_age',
	detail  => q{'b' in scope 'c'},
	remedy  => q{SELECT outbox.tcc_cancel('c', 'b', '{}')});
check(
	'coordinator',
	early   => q{SELECT outbox.begin_global('2pc', '1h')},
	trouble => q{UPDATE outbox.global_transaction SET coordinator = 'another'},
	detail  => 'may not resolve: 1',
	remedy  => 'SELECT outbox.adopt_coordinator()');
check(
	'stuck_sagas',
	early => q{
		SELECT outbox.define_saga('g', '[{"name": "a", "action": {"topic": "t"}, "timeout": "1 microsecond", "attempts": 1}]');
		SELECT outbox.start_saga('g', 'k', '{}')},
	trouble => 'CALL outbox.maintain()',
	detail  => 'stuck sagas: 1',
	remedy  => q{SELECT outbox.resume_saga(id, 'skip', 'it worked') FROM outbox.sagas});

# These take a second server, and global_resolve raises them.
push @tested, qw(participants stray_branches mixed_outcomes);

# global_safety raises these.
push @tested, qw(unknown_outcomes failed_items);

# This takes a server with no free process, and maintenance_worker raises it.
push @tested, 'maintenance_worker';

my ($section) = slurp_file('docs/operations.md') =~ /^## Monitoring\n(.*?)^##/ms;
my @names     = sort split /\n/, $watcher->query('SELECT name FROM outbox.health');
my %tested    = map { $_ => 1 } @tested;
is_deeply([ sort grep { $_ ne 'name' } $section =~ /^\| `(\w+)` \|/mg ], \@names, 'the manual lists each check');
is_deeply([ sort keys %tested ], \@names, 'and each is tested');
$_->quit for $admin, $watcher;

done_testing();
