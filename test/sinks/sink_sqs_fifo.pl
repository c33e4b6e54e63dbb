# The SQS sink, against a FIFO queue of moto's.

use strict;
use warnings;

use Digest::SHA        qw(sha256_hex);
use OutboxTest         qw(:all);
use OutboxTest::Broker qw(:all);
use OutboxTest::Relay  qw(:all);
use OutboxTest::Sink::Sqs;
use OutboxTest::SinkSuite qw(run_sink_suite);
use Test::More;

my $sqs  = OutboxTest::Sink::Sqs->new(fifo => 1);
my $node = run_sink_suite($sqs);

$sqs->create_queue('groups');
my @keys = ('a"b', 'k' x 128, 'k' x 129, 'a b');
my @ids  = relay_events($node, $sqs->url, [ (map { "'groups', '1', '$_'" } @keys), q{'groups', '1'} ],
	'keys of every kind are confirmed', $sqs->relay_options);
my %group_of = map { $_->{id} => $_->{MessageGroupId} } $sqs->messages('groups');

is_deeply(
	[ @group_of{@ids} ],
	[ @keys[ 0, 1 ], (map { 'sha256:' . sha256_hex($_) } @keys[ 2, 3 ]), $ids[-1] ],
	'the group is the key, its hash, or the id');

$sqs->create_queue('repeats');
subscribe($node, $_, '', topic => 'repeats') for qw(first second);
my ($since) = split /\n/, sql($node, q{SELECT now(); SELECT outbox.publish('repeats', '1')});

# A copy of the database has not seen the ack, as after a crash of the relay.
sql($node, 'CREATE DATABASE unacked TEMPLATE postgres', db => 'template1');
drain($node, $_->[0], $sqs->url, db => $_->[1], $sqs->relay_options)
  for [qw(first postgres)], [qw(first unacked)], [qw(second postgres)];
sql($node, "SELECT outbox.seek('first', '$since')");
drain($node, 'first', $sqs->url, $sqs->relay_options);

# moto forgets an id when its message is deleted, so the queue is read only now.
is(scalar $sqs->messages('repeats'), 3, q{an event that is sent again is dropped, but not a second subscription's or a replay});

done_testing();
