# The suite that every sink passes, against the stdout sink.

use strict;
use warnings;

use OutboxTest::Sink::Stdout;
use OutboxTest::SinkSuite qw(run_sink_suite);
use Test::More;

run_sink_suite(OutboxTest::Sink::Stdout->new);
done_testing();
