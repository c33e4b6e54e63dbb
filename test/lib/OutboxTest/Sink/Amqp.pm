# The AMQP sink's adapter for OutboxTest::SinkSuite: RabbitMQ, read back by pika.

package OutboxTest::Sink::Amqp;

use strict;
use warnings;

use JSON::PP           qw(encode_json);
use OutboxTest         qw(free_port);
use OutboxTest::Broker qw(certificates wait_for_port);
use OutboxTest::Coprocess;
use OutboxTest::Process;
use PostgreSQL::Test::Utils;

my @users = qw(guest relay client);

# "client" is the name in the client's certificate.  "relay" may use only some routing keys of amq.topic.
my %definitions = (
	vhosts => [ { name => '/' }, { name => 'closed' } ],
	users  => [ map { +{ name => $_, password => $_ eq 'guest' ? 'guest' : 'hunter2/mq', tags => '' } } @users ],
	permissions       => [ map { +{ user => $_, vhost => '/', configure => '.*', write => '.*', read => '.*' } } @users ],
	topic_permissions => [ { user => 'relay', vhost => '/', exchange => 'amq.topic', write => 'orders$', read => '' } ]);

sub new
{
	my ($class) = @_;
	my $folder  = PostgreSQL::Test::Utils::tempdir();
	my $tls     = certificates();
	my $self = bless { folder => $folder, map { $_ => free_port() } qw(port tls_port epmd_port distribution_port) }, $class;

	append_to_file("$folder/definitions.json", encode_json(\%definitions));
	append_to_file("$folder/enabled_plugins",  '[rabbitmq_auth_mechanism_ssl].');
	append_to_file("$folder/rabbitmq.conf",    <<~"END");
		listeners.tcp.1 = 127.0.0.1:$self->{port}
		listeners.ssl.1 = 127.0.0.1:$self->{tls_port}
		ssl_options.cacertfile = $tls/ca.crt
		ssl_options.certfile = $tls/server.crt
		ssl_options.keyfile = $tls/server.key
		ssl_options.verify = verify_peer
		ssl_options.fail_if_no_peer_cert = false
		ssl_cert_login_from = common_name
		auth_mechanisms.1 = PLAIN
		auth_mechanisms.2 = EXTERNAL
		max_message_size = 200000
		load_definitions = $folder/definitions.json
		END
	$self->{epmd} = OutboxTest::Process->start([ qw(epmd -address 127.0.0.1 -port), $self->{epmd_port} ]);
	wait_for_port(@$self{qw(epmd epmd_port)});
	$self->start;
	$self->{client} = OutboxTest::Coprocess->start('/usr/bin/python3', 'amqp_client.py', $self->url);
	$self->declare('orders');
	return $self;
}

sub server        { my ($self) = @_; return $self->{server} }
sub address       { my ($self) = @_; return "127.0.0.1:$self->{port}" }
sub tls_port      { my ($self) = @_; return $self->{tls_port} }
sub url           { my ($self) = @_; return 'amqp://' . $self->address }
sub stop          { my ($self) = @_; return $self->{server}->stop('KILL') }
sub refused_event { return (topic => q{'unroutable'}) }

sub start
{
	my ($self) = @_;

	$self->{server} =
	  OutboxTest::Process->start([ 'test/sinks/servers/rabbitmq', @$self{qw(folder epmd_port distribution_port)} ]);
	wait_for_port($self->{server}, $_) for @$self{qw(port tls_port)};
	return;
}

# declare(QUEUE, ARGUMENTS, EXCHANGE, PATTERN); all but the first are optional.
sub declare
{
	my ($self, @arguments) = @_;

	return $self->{client}->call(declare => @arguments);
}

# Raises or clears the memory alarm, as "rabbitmqctl set_vm_memory_high_watermark" does, but listens on no port.
sub set_memory_alarm
{
	my ($self, $is_on) = @_;
	my $watermark = $is_on ? '0.000001' : '0.9';

	local @ENV{qw(HOME ERL_EPMD_PORT)} = @$self{qw(folder epmd_port)};
	system_or_bail(qw(erl -sname test@localhost -dist_listen false -start_epmd false -noinput -eval), <<~"END");
		Call = fun(Module, Function, Arguments) -> rpc:call(rabbit\@localhost, Module, Function, Arguments) end,
		ok = Call(vm_memory_monitor, set_vm_memory_high_watermark, [$watermark]),
		Call(rabbit_alarm, get_alarms, []),
		halt().
		END
	return;
}

sub connections_so_far
{
	my ($self) = @_;

	return scalar(() = $self->{server}->output =~ /has a client-provided name: outbox-relay/g);
}

# All that the queue has held, as { id, key, body } with the properties.
sub messages
{
	my ($self, $queue) = @_;

	push @{ $self->{taken}{$queue} },
	  map { +{ %$_, id => $_->{message_id}, key => $_->{headers}{cloudEvents_partitionkey} } }
	  @{ $self->{client}->call(take => $queue) };
	return @{ $self->{taken}{$queue} };
}

sub received
{
	my ($self) = @_;

	return $self->messages('orders');
}

1;
