# The suite that every sink passes, against the postgresql sink.

use strict;
use warnings;

use OutboxTest::Sink::Postgresql;
use OutboxTest::SinkSuite qw(run_sink_suite);
use Test::More;

run_sink_suite(OutboxTest::Sink::Postgresql->new);
done_testing();
