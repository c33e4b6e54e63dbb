# The suite that every sink passes, against the http sink.

use strict;
use warnings;

use OutboxTest::Sink::Http;
use OutboxTest::SinkSuite qw(run_sink_suite);
use Test::More;

run_sink_suite(OutboxTest::Sink::Http->new);
done_testing();
