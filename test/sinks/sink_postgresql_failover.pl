# The postgresql sink with several hosts in its URL.

use strict;
use warnings;

use IO::Socket::INET;
use OutboxTest        qw(:all);
use OutboxTest::Relay qw(:all);
use OutboxTest::Sink::Postgresql;
use Test::More;

my $source = start_node('source');
my $target = OutboxTest::Sink::Postgresql->new;

sub reaches_second_host
{
	my ($name, $host, $port) = @_;
	my $url = sprintf 'postgresql:///postgres?host=%s,%s&port=%d,%d', $host, $target->node->host, $port, $target->node->port;

	subscribe($source, $name, 'max_attempts => 1');
	my @published = publish_series($source, $name, 20);
	drain($source, $name, $url, flags => [qw(--timeout 2s)]);
	return is_complete_and_ordered([ $target->received ], \@published, "the events pass a first host that is $name");
}

# The kernel accepts connections here, and nobody reads them.
my $silent = IO::Socket::INET->new(LocalAddr => '127.0.0.1', Listen => 16) or BAIL_OUT("cannot listen: $!");
reaches_second_host('silent', '127.0.0.1', $silent->sockport);

# After a failover the old primary comes back read-only.
my $demoted = start_node('demoted');
sql($demoted, 'ALTER DATABASE postgres SET default_transaction_read_only = on');
reaches_second_host('read-only', $demoted->host, $demoted->port);

done_testing();
