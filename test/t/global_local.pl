# The coordinator on one server: whom a prepared transaction blocks, the background worker,
# and a server that cannot prepare.

use strict;
use warnings;

use OutboxTest qw(:all);
use Test::More;

my $node  = start_node('main', conf => 'autovacuum = off');
my $admin = session($node);

subtest 'the view says whom each prepared transaction blocks' => sub {
	my %waiter = map { $_ => session($node) } qw(row table advisory other);

	$admin->query(q{
		CREATE TABLE account AS SELECT 1 AS id;
		CREATE TABLE ledger ();
		BEGIN; SAVEPOINT s; UPDATE account SET id = 2; PREPARE TRANSACTION 'row';
		BEGIN; LOCK ledger IN SHARE MODE; SELECT pg_advisory_xact_lock(1); PREPARE TRANSACTION 'table';
		BEGIN; SELECT FROM ledger; PREPARE TRANSACTION 'reader';
		SELECT pg_advisory_lock(2)});
	$waiter{row}->start('UPDATE account SET id = 3');
	$waiter{table}->start('INSERT INTO ledger DEFAULT VALUES');
	$waiter{advisory}->start('SELECT pg_advisory_xact_lock(1)');
	$waiter{other}->start('SELECT pg_advisory_xact_lock(2)');
	$_->wait_until_blocked($node) for values %waiter;

	my $both = join ',', sort { $a <=> $b } map { $waiter{$_}->pid } 'table', 'advisory';
	is( $admin->query('SELECT gid, blocked_pids FROM outbox.prepared ORDER BY gid'),
		"reader|{}\nrow|{" . $waiter{row}->pid . "}\ntable|{$both}",
		'only those whose locks conflict with its own');

	$admin->query("CALL outbox.force_resolve('$_', 'abort', 'a test')") for qw(row table reader);
	$admin->query('SELECT pg_advisory_unlock(2)');
	is(join(' ', map { $_->finish_sqlstate } values %waiter), '00000 00000 00000 00000', 'force_resolve frees them');
};

subtest "another database's prepared transaction" => sub {
	$admin->query('CREATE DATABASE other');
	sql($node, "BEGIN; PREPARE TRANSACTION 'elsewhere'", db => 'other');
	is($admin->query('SELECT count(*) FROM outbox.prepared'), 0, 'is not in the view');
	is($admin->sqlstate("CALL outbox.force_resolve('elsewhere', 'abort', 'a test')"), '42704', 'and cannot be forced from here');
	like($admin->messages, qr/HINT:  Connect to database "other"/, 'the hint says where');
	sql($node, "ROLLBACK PREPARED 'elsewhere'", db => 'other');
};

subtest 'the role that enlisted is dropped' => sub {
	$admin->query("CREATE ROLE leaver; SELECT outbox.grant_access('leaver', 'coordinate')");
	my ($id, $gid) = split /\|/, $admin->query(q{SET ROLE leaver;
		SELECT id, outbox.enlist(id, 'a'), outbox.enlist(id, 'never prepared') FROM outbox.begin_global('2pc', '1h') id});
	$admin->query("RESET ROLE; BEGIN; PREPARE TRANSACTION '$gid'; SELECT outbox.decide('$id', 'abort'); DROP ROLE leaver");

	is($admin->query("CALL outbox.resolve('$id')"), 'f', "nobody's rights stand in for its own");
	is( $admin->query("SELECT outcome, error FROM outbox.global_branches WHERE global_id = '$id' ORDER BY branch"),
		"|the role that enlisted it no longer exists\nabsent|",
		'but a branch that is not prepared needs none');
	$admin->query("CALL outbox.force_resolve('$gid', 'abort', 'a test')");
	is($admin->query("CALL outbox.resolve('$id')"), 't', 'an operator finishes the other');
};

subtest 'finished transactions are not read again' => sub {
	my $counted = q{SELECT sum(seq_tup_read + coalesce(idx_tup_fetch, 0)) FROM pg_stat_user_tables WHERE relname ~ '^global_'};
	my $finish  = q{SELECT outbox.decide(id, 'abort') FROM outbox.begin_global('2pc') id, outbox.enlist(id, 'a')};

	# A backend's counts are sure to be reported only when it exits.
	my $rows_read = sub {
		sql($node, shift, db => 'history');
		poll_sql($node, "SELECT count(*) FROM pg_stat_activity WHERE datname = 'history'", 0);
		return sql($node, $counted, db => 'history');
	};

	$admin->query('CREATE DATABASE history');
	my $before = $rows_read->('CREATE EXTENSION outbox; ' . "$finish;\n" x 1000 . 'CALL outbox.resolve()');
	my $after = $rows_read->(q{
		SELECT id, outbox.enlist(id, 'a') AS gid FROM outbox.begin_global('2pc') id \gset
		BEGIN; PREPARE TRANSACTION :'gid';
		SELECT outbox.decide(:'id', 'commit'); CALL outbox.resolve(:'id');
		SELECT id, outbox.vote(outbox.enlist(id, 'a', 'stock'), true) FROM outbox.begin_global('tcc') id \gset
		SELECT outbox.decide(:'id', 'commit'); CALL outbox.resolve(:'id');
		CALL outbox.maintain(); ANALYZE; CALL outbox.resolve(); TABLE outbox.health});
	cmp_ok($after - $before, '<', 200, 'by new ones, maintenance or health');
};

subtest 'the background worker' => sub {
	$node->append_conf('postgresql.conf', "shared_preload_libraries = 'outbox'\noutbox.maintenance_worker = on");
	$node->restart;
	$admin = session($node);

	my ($id, $gid) = split /\|/, $admin->query("SELECT id, outbox.enlist(id, 'a') FROM outbox.begin_global('2pc', '1h') id");
	$admin->query("BEGIN; INSERT INTO account VALUES (42); PREPARE TRANSACTION '$gid'; SELECT outbox.decide('$id', 'commit')");
	poll_sql($node, "SELECT state FROM outbox.global_transactions WHERE id = '$id'", 'finished');
	is($admin->query('SELECT count(*) FROM account WHERE id = 42'), 1, 'commits a branch of this database');
};

subtest 'max_prepared_transactions = 0' => sub {
	$node->append_conf('postgresql.conf', 'max_prepared_transactions = 0');
	$node->restart;
	$admin = session($node);

	is($admin->sqlstate("SELECT outbox.enlist(outbox.begin_global('2pc'), 'a')"), '55000', 'this database cannot be enlisted');
	like($admin->messages, qr/HINT:  Set max_prepared_transactions/, 'with a hint');

	my ($host, $port) = ($node->host, $node->port);
	$admin->query(qq{
		CREATE EXTENSION postgres_fdw;
		CREATE SERVER other FOREIGN DATA WRAPPER postgres_fdw OPTIONS (host '$host', port '$port', dbname 'other');
		CREATE USER MAPPING FOR CURRENT_USER SERVER other});
	my $id = $admin->query("SELECT id FROM outbox.begin_global('2pc', '1h') id, outbox.enlist(id, 'a', 'other')");
	is($admin->sqlstate("SELECT outbox.decide('$id', 'commit')"), 'OB006', 'such a foreign server cannot commit');
	like($admin->messages, qr/HINT: .*max_prepared_transactions/, 'with a hint');
	is($admin->query("SELECT outbox.decide('$id', 'abort'); CALL outbox.resolve('$id')"), "abort\nt", 'but can abort');
	is($admin->sqlstate("SELECT outbox.enlist(outbox.begin_global('tcc'), 'a', 'stock')"), '00000', 'TCC needs none');
};

done_testing();
