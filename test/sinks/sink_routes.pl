# Several routes to each kind of broker in one relay: they share a library, and none may disturb another.

use strict;
use warnings;

use File::Basename qw(basename);
use IO::Select;
use IO::Socket::INET;
use JSON::PP           qw(decode_json);
use OutboxTest         qw(:all);
use OutboxTest::Broker qw(:all);
use OutboxTest::Process;
use OutboxTest::Relay qw(:all);
use OutboxTest::Sink::Kafka;
use OutboxTest::Sink::Nats;
use OutboxTest::Sink::Redis;
use Test::More;

my $node   = start_node();
my $nats   = OutboxTest::Sink::Nats->new;
my $redis  = OutboxTest::Sink::Redis->new;
my $kafka  = OutboxTest::Sink::Kafka->new(brokers => 1);
my $config = file_with('');

# The kernel accepts connections here, and nobody reads them.
my $silent = IO::Socket::INET->new(LocalAddr => '127.0.0.1', Listen => 64) or BAIL_OUT("cannot listen: $!");
my $deaf   = '127.0.0.1:' . $silent->sockport;

# Each route's name is also its subscription and its topic.
my %working = map { ("nats$_" => $nats->url, "redis$_" => $redis->url, "kafka$_" => $kafka->url) } 1, 2;
my %stuck   = (
	(map { ("stuck_$_" => "$_://$deaf") } qw(nats redis kafka amqp)),
	stuck_sqs => "sqs://$deaf/1/q?region=eu-west-1&tls=false");
my %env = (env => { AWS_CONTAINER_CREDENTIALS_FULL_URI => "http://$deaf/" });

$nats->add_stream($_, subjects => [$_]) for qw(nats1 nats2);
subscribe($node, $_, 'max_attempts => 1') for keys %working, keys %stuck;

sub configure
{
	my (%sinks) = @_;
	my $text = "[relay]\ndatabase = " . $node->connstr('postgres') . "\n";

	$text .= "[route $_]\nsink = $sinks{$_}\n" . ($stuck{$_} ? "timeout = 2s\n" : '') for sort keys %sinks;
	rename file_with($text), $config or BAIL_OUT("cannot rename: $!");
	return;
}

# The id and source of what a route has delivered.
sub delivered_by
{
	my ($route) = @_;

	return map { "$_->{id} $_->{headers}{'ce-source'}" } $nats->messages($route) if $route =~ /nats/;
	return map { "$_->{id} $_->{headers}{ce_source}" } $kafka->records($route)   if $route =~ /kafka/;
	return map { "$_->{id} $_->{source}" } map { decode_json($_) } $redis->entries($route);
}

my %expected;

sub all_deliver
{
	my ($name, $count, @routes) = @_;
	my $rows = sql($node, join ' UNION ALL ',
		map { "SELECT '$_', outbox.publish('$_', '1') FROM generate_series(1, $count)" } @routes);

	/(.*)\|(.*)/ and push @{ $expected{$1} }, "$2 /outbox/$1" for split /\n/, $rows;
	wait_until_delivered($node, $_) for @routes;
	return is_deeply({ map { $_ => [ sort(delivered_by($_)) ] } @routes },
		{ map { $_ => [ sort @{ $expected{$_} } ] } @routes }, $name);
}

configure(%stuck);
is(OutboxTest::Process->start([ qw(outbox-relay --check --config), $config ], %env)->finish, 0, '--check accepts each sink');
ok(!IO::Select->new($silent)->can_read(0), 'and connects to nothing');

configure(%working, %stuck);
publish_series($node, $_, 1) for keys %stuck;
my $relay = OutboxTest::Process->start([ qw(outbox-relay --config), $config ], %env);
all_deliver('each route delivers its own events, beside routes whose brokers are silent', 500, keys %working);
$relay->wait_for_log(qr/\[$_\] sink: /) for keys %stuck;

configure(map { $_ => $working{$_} } grep { /2/ } keys %working);
$relay->signal('HUP');
$relay->wait_for_log(qr/reloaded/);
poll_sql($node, "SELECT outbox.open_leases('$_') = 0") for keys %stuck;
all_deliver('the others go on when a route of each kind is removed', 10, grep { /2/ } keys %working);

configure(%working);
$relay->signal('HUP');
all_deliver('and it can be added again', 10, keys %working);
is($relay->stop, 0, 'the relay stops cleanly');

# librdkafka cannot close while this command runs, as it cannot during a name lookup.
my $gate       = file_with('');
my $properties = file_with("security.protocol=sasl_plaintext\nsasl.mechanisms=GSSAPI\n"
	  . "sasl.kerberos.kinit.cmd=echo >$gate; while test -s $gate; do sleep 0.1; done\n");

configure(stuck_kafka => "kafka://$deaf\nproperties_file = " . basename($properties), redis1 => $redis->url);
$relay = OutboxTest::Process->start([ qw(outbox-relay --config), $config ]);
poll_until('the library to be stuck', sub { -s $gate });
configure(redis1 => $redis->url);
$relay->signal('HUP');
$relay->wait_for_log(qr/reloaded/);
poll_sql($node, q{SELECT outbox.open_leases('stuck_kafka') = 0});
all_deliver('a sink that cannot close delays no other route', 10, 'redis1');
is($relay->stop, 0, 'nor the end of the relay');
truncate $gate, 0 or BAIL_OUT("cannot truncate: $!");

done_testing();
