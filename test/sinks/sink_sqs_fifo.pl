# The SQS sink, against a FIFO queue of moto's.

use strict;
use warnings;

use Digest::SHA        qw(sha256_hex);
use OutboxTest::Broker qw(:all);
use OutboxTest::Sink::Sqs;
use OutboxTest::SinkSuite qw(run_sink_suite);
use Test::More;

my $sqs  = OutboxTest::Sink::Sqs->new(fifo => 1);
my $node = run_sink_suite($sqs);

$sqs->create_queue('groups');
my @keys = ('a"b', 'k' x 128, 'k' x 129, 'a b');
my @ids  = relay_events($node, $sqs->url, [ (map { "'groups', '1', '$_'" } @keys), q{'groups', '1'} ],
	'keys of every kind are confirmed', $sqs->relay_options);
my %group_of = map { $_->{MessageDeduplicationId} => $_->{MessageGroupId} } $sqs->messages('groups');

is_deeply(
	[ @group_of{@ids} ],
	[ @keys[ 0, 1 ], (map { 'sha256:' . sha256_hex($_) } @keys[ 2, 3 ]), $ids[-1] ],
	'the id deduplicates, and the group is the key, its hash, or the id');

done_testing();
