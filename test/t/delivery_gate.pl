# Reads, seeks and subscriptions, each held still at the point where a commit could slip past it.

use strict;
use warnings;

use OutboxTest qw(:all);
use Test::More;

my $node = start_node();

# A publisher stands in the gate while a later one commits.
sql($node, q{SELECT outbox.subscribe('still', '{still}')});
my ($brake, $publisher) = (session($node), session($node));
my $consume = q{BEGIN; SELECT string_agg(payload::text, ' ') FROM outbox.consume('still'); COMMIT};

$brake->query(q{SELECT pg_advisory_lock(hashtext('in_gate'))});
$publisher->start(q{SET outbox.test_block = 'in_gate'; SELECT outbox.publish('still', '1')});
$publisher->wait_until_blocked($node);
sql($node, q{SELECT outbox.publish('still', '2'); SELECT outbox.subscribe('from_now', '{still}', 'now')});
is(sql($node, $consume), '2', 'a reader does not wait at the gate');
$brake->quit;
$publisher->finish;
is(sql($node, $consume),                                         '1', 'and comes back for what was in it');
is(sql($node, q{BEGIN; SELECT payload FROM outbox.consume('from_now'); COMMIT}), '1', 'as does a subscription made meanwhile');

# Runs CALL, and commits OTHER while it stands at an injection point.
sub commit_during
{
	my ($point, $call, $other) = @_;
	my ($holder, $caller) = (session($node), session($node));

	$holder->query("SELECT pg_advisory_lock(hashtext('$point'))");
	$caller->start("SET outbox.test_block = '$point'; $call");
	$caller->wait_until_blocked($node);
	sql($node, $other);
	$holder->quit;
	return $caller->finish;
}

my $since = sql($node, 'SELECT clock_timestamp()');
sql($node, q{BEGIN; SELECT outbox.publish('still', '3'); PREPARE TRANSACTION 'race'; SELECT outbox.publish('still', '4')});
commit_during('position_found', "SELECT outbox.seek('still', '$since')", q{COMMIT PREPARED 'race'});
is(sql($node, $consume), '3 4', 'a seek keeps an event that commits while it searches');

sql(
	$node, q{
	BEGIN; SELECT outbox.alter_subscription('still', '{still,added}'); SELECT outbox.publish('added', '5');
	PREPARE TRANSACTION 'race'; SELECT outbox.publish('still', '6')});
is(commit_during('before_take', $consume, q{COMMIT PREPARED 'race'}), '6', 'a read that began under the old topics');
is(sql($node, $consume), '5', 'does not pass an event of a new one');

done_testing();
