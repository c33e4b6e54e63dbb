# Where the portable edition refuses what the extension makes harmless, and its mark for tests.

use strict;
use warnings;

use OutboxTest qw(:all);
use Test::More;

# As it is shipped, without the tests' own consume().
my $node = start_node('main', extension => 0);
sql($node, <<'SQL');
\i build/outbox-portable.sql
CREATE TABLE account (name text PRIMARY KEY, balance int DEFAULT 0);
INSERT INTO account VALUES ('a'), ('b');
CREATE FUNCTION slow_id(id text) RETURNS text LANGUAGE plpgsql STABLE AS 'BEGIN RETURN id; END';
SELECT outbox.subscribe('s', '{t}');
SQL
fails_with($node, q{SELECT * FROM outbox.consume('s')}, '0A000', 'consume');

my $update = 'UPDATE account SET balance = balance + 1 WHERE';
fails_with($node, "$update outbox.receive('c', $_, '{}')", '0A000', "receive of $_ for each row")
  for q{'k'}, q{slow_id('k')}, q{(SELECT 'k')}, q{md5('k')::uuid};
is(sql($node, "$update (SELECT outbox.receive('c', 'k', '{}')); $update outbox.receive('c', 'k', '{}'); SELECT sum(balance) FROM account"),
	2, 'the hint works, and a repeat is no error');
is(sql($node, q{DO $$ BEGIN FOR i IN 1..2 LOOP IF outbox.receive('c', 'loop', '{}') THEN UPDATE account SET balance = 7 * i; END IF; END LOOP; END $$;
	SELECT sum(balance) FROM account}), 14, "nor is one in a function's next statement");

my ($first, $repeat) = (session($node), session($node));
$first->query(q{BEGIN; SELECT outbox.receive('c', 'raced', '{}')});
$repeat->start(q{SELECT outbox.receive('c', 'raced', '{}')});
$repeat->wait_until_blocked($node);
$first->query('COMMIT');
is($repeat->finish, 'f', 'nor one that waited for another transaction');

my $snapshot = 'BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1';
my $dated    = q{SELECT outbox.receive('dated', 'k', '{}', '2024-01-01')};
$repeat->query($snapshot);
sql($node, q{SELECT outbox.receive('c', 'newer', '{}')});
is($repeat->sqlstate(q{SELECT outbox.receive('c', 'newer', '{}')}), '40001', 'a key that is newer than the snapshot');
$repeat->query("ROLLBACK; $snapshot");
sql($node, "$dated; SELECT outbox.set_retention('dated', '1 microsecond'); CALL outbox.maintain()");
is($repeat->sqlstate($dated), '40001', 'and one that has come and gone since');
$_->quit for $first, $repeat;

fails_with($node, "$snapshot; SELECT outbox.$_", '0A000', "$_ above READ COMMITTED")
  for q{seek('s', now())}, q{redrive('s')}, q{discard('s')}, q{amend(gen_random_uuid(), '1', 'why')}, q{erase_events('t', 'k', 'why')};
fails_with($node, q{BEGIN; SET CONSTRAINTS ALL IMMEDIATE; SELECT outbox.claim('c', 'early', '{}')}, 'OB004', 'an immediate claim');
fails_with($node, 'BEGIN; CALL outbox.maintain()', '2D000', 'maintain in a transaction block');
fails_with($node, q{SET outbox.max_payload = '64MB'; SELECT outbox.publish_bytes('t', repeat('x', 17000000)::bytea)},
	'54000', 'a payload over 16 MB');

sql($node, <<'SQL');
SELECT outbox.capture('account', columns => '{balance}');
CREATE TABLE stock (id int) PARTITION BY LIST (id);
CREATE TABLE stock_1 PARTITION OF stock FOR VALUES IN (1);
SELECT outbox.capture('stock');
CREATE TABLE stock_2 PARTITION OF stock FOR VALUES IN (2);
SQL
fails_with($node, "TRUNCATE $_", '0A000', "truncating $_") for qw(account stock stock_1);
my $truncate_health = q{SELECT ok FROM outbox.health WHERE name = 'capture_truncate'};
is(sql($node, $truncate_health), 'f', 'health reports a partition that came later');
is(sql($node, "SELECT FROM outbox.capture('stock'); $truncate_health") =~ s/\n//r, 't', 'until capture is repeated');
is(sqlstate($node, 'ALTER TABLE stock DETACH PARTITION stock_1; TRUNCATE stock_1'), '00000', 'one that was detached is free');
fails_with($node, 'ALTER TABLE account RENAME balance TO credit; DELETE FROM account', '55000', 'a write after a named column has gone');
fails_with($node, q{CREATE TABLE seat (id int PRIMARY KEY DEFERRABLE); SELECT outbox.capture('seat')}, '0A000', 'a deferrable key');

sql($node, q{CREATE ROLE app LOGIN; SELECT outbox.grant_access('app', 'publish')});
fails_with($node, q{SELECT outbox.publish('t', '1'); SELECT lastval()}, '42501', 'lastval() after a publish', user => 'app');

my $in_test = q{BEGIN; SELECT FROM outbox.publish('t', '"own"'); SELECT count(*) FROM outbox.lease('s') WHERE payload = '"own"'; ROLLBACK};
fails_with($node, 'SELECT outbox.reset()', '55000', 'reset needs the mark');
is(sql($node, $in_test) =~ s/\n//r, 0, "and so does a lease of the transaction's own event");
sql($node, 'SELECT outbox.set_testing(true); TRUNCATE stock');
is(sql($node, $in_test) =~ s/\n//r, 1, 'which the mark allows, as it does TRUNCATE');
fails_with($node, q{BEGIN; SELECT outbox.claim('c', 'open', '{}'); SELECT outbox.assert_finished()}, 'OB004', 'assert_finished');
is( sql($node, q{SELECT FROM outbox.reset(); SELECT (SELECT count(*) FROM outbox.keys), (SELECT count(*) FROM outbox.events), backlog
	FROM outbox.subscriptions}) =~ s/\n//r, '0|0|0', 'reset removes keys and events, and keeps subscriptions');

done_testing();
