# A DBA's exclusive lock on the log queues behind a prepared branch that has published,
# and every publisher queues behind the DBA.  Only the branch's timeout can end that.

use strict;
use warnings;

use OutboxTest qw(:all);
use Test::More;

my $SAGAS = 20;
my $node  = start_node();

sql($node, q{SELECT outbox.define_saga('announce', '[{"name": "a", "action": {"topic": "news"}, "timeout": "1ms"}]')});

sub begin_brief
{
	my ($protocol, $participant) = @_;

	return sql($node, "SELECT outbox.enlist(outbox.begin_global('$protocol', '1s'), 'branch', $participant)");
}

# Returns the warnings of the call.
sub frees_the_log
{
	my ($call) = @_;
	my ($dba, $maintainer) = (session($node), session($node));

	sql($node, "SELECT outbox.start_saga('announce', '$call ' || n, '1') FROM generate_series(1, $SAGAS) n");
	begin_brief('tcc', q{'seats'});
	my $gid = begin_brief('2pc', 'NULL');
	sql($node, "BEGIN; SELECT outbox.publish('news', '1'); PREPARE TRANSACTION '$gid'");
	poll_sql($node, 'SELECT max(deadline) < now() FROM outbox.global_transactions');

	$dba->start('VACUUM FULL outbox.event');
	$dba->wait_until_blocked($node);
	$maintainer->start("CALL outbox.$call");
	is($dba->finish_sqlstate,        '00000', "$call ends the branch, though TCC and sagas cannot publish");
	is($maintainer->finish_sqlstate, '00000', 'and returns');

	my $warnings = $maintainer->messages;
	$_->quit for $dba, $maintainer;
	return $warnings;
}

my $lock_waits = () = frees_the_log('maintain()') =~ /lock timeout/g;
ok($lock_waits > 0 && $lock_waits < $SAGAS, 'the branch does not wait for every saga to fail');
frees_the_log('resolve()');

done_testing();
