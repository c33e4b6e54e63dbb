# The tests of the AMQP sink, against conda-forge's RabbitMQ 4.

use strict;
use warnings;

use Carp;
use OutboxTest ();    # Its INIT blocks cannot run from "do".
use Test::More;

plan skip_all => 'RabbitMQ 4 comes from conda-forge, and micromamba is not on PATH' unless $ENV{OUTBOX_RABBITMQ_4};
local $ENV{RABBITMQ_PREFIX} = $ENV{OUTBOX_RABBITMQ_4};
defined do './test/sinks/sink_amqp.pl' or croak "$@$!";
