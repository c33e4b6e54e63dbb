# The SQS sink, against a standard queue of moto's.

use strict;
use warnings;

use JSON::PP           qw(decode_json);
use OutboxTest::Broker qw(:all);
use OutboxTest::Sink::Sqs;
use OutboxTest::SinkSuite qw(run_sink_suite);
use Test::More;

my $sqs  = OutboxTest::Sink::Sqs->new;
my $node = run_sink_suite($sqs);

subtest 'the mapping' => sub {
	$sqs->create_queue('outbox-orders');
	my $id = relay_sample($node, $sqs->url('outbox-{topic}'), $sqs->relay_options);

	is_deeply(
		[ map { decode_json($_->{Body}) } $sqs->messages('outbox-orders') ],
		[ +{ sample_attributes($node, $id, ''), datacontenttype => 'application/json', data => { n => 1 } } ],
		'the URL names the queue, and the body is the CloudEvent');
};

subtest 'a queue with a limit of its own' => sub {
	$sqs->create_queue('small', MaximumMessageSize => '1024');
	my @events = dead_letters_of($node, $sqs->url, [ q{'small', to_jsonb(repeat('x', 2000))}, q{'small', '1'} ], $sqs->relay_options);

	like($events[0]{error}, qr/must be shorter than 1024/, 'refuses a large event');
	is_deeply([ map { $_->{id} } $sqs->messages('small') ], [ $events[1]{id} ], 'and takes the one sent with it');
};

is_turned_away($node, $sqs->url('missing'), 'queue "missing": .*(NonExistent|DoesNotExist)', 'a missing queue in the URL',
	$sqs->relay_options);
subtest 'a silent service' => sub { outlasts_silence($node, $sqs) };

done_testing();
