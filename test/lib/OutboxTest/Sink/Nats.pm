# The NATS sink's adapter for OutboxTest::SinkSuite, with as much of a client as JetStream's API takes.

package OutboxTest::Sink::Nats;

use strict;
use warnings;

use Carp;
use IO::Socket::SSL;
use JSON::PP           qw(decode_json encode_json);
use MIME::Base64       qw(decode_base64);
use OutboxTest         qw(free_port);
use OutboxTest::Broker qw(file_with wait_for_port);
use OutboxTest::Process;
use PostgreSQL::Test::Utils;

# new(conf => TEXT, login => {...}, tls => {...}): further settings, and what this client then needs
# in its CONNECT and for IO::Socket::SSL.
sub new
{
	my ($class, %options) = @_;
	my $folder = PostgreSQL::Test::Utils::tempdir();
	my $port   = free_port();
	my $conf   = qq{listen: "127.0.0.1:$port"\njetstream { store_dir: "$folder" }\n} . ($options{conf} // '');
	my $self   = bless { port => $port, conf => file_with($conf), login => $options{login} // {}, tls => $options{tls} }, $class;

	$self->start;
	$self->add_stream(orders => subjects => [ 'orders', 'outbox.>' ]);
	return $self;
}

sub server        { my ($self) = @_; return $self->{server} }
sub port          { my ($self) = @_; return $self->{port} }
sub url           { my ($self) = @_; return "nats://127.0.0.1:$self->{port}" }
sub stop          { my ($self) = @_; return $self->{server}->stop }
sub refused_event { return (payload => q{to_jsonb(repeat('x', 1100000))}) }

sub start
{
	my ($self) = @_;

	local $ENV{PATH} = "$ENV{PATH}:/usr/sbin";
	$self->{server} = OutboxTest::Process->start([ 'nats-server', '-c', $self->{conf} ]);
	$self->{server}->wait_for_log(qr/Server is ready/);

	my $socket = $self->{socket} = wait_for_port(@$self{qw(server port)});
	if (decode_json(readline($socket) =~ s/^INFO //r)->{tls_required})
	{
		IO::Socket::SSL->start_SSL($socket, SSL_hostname => 'localhost', %{ $self->{tls} })
		  or croak 'no TLS: ' . IO::Socket::SSL::errstr();
	}
	print {$socket} 'CONNECT ', encode_json({ verbose => \0, %{ $self->{login} } }), "\r\nSUB answer 1\r\n";
	return;
}

sub _request
{
	my ($self, $subject, $request) = @_;
	my ($socket, $text) = ($self->{socket}, encode_json($request));

	print {$socket} "PUB \$JS.API.$subject answer " . length($text) . "\r\n$text\r\n";
	while (my $line = readline $socket)
	{
		return decode_json(scalar readline $socket) if $line =~ /^MSG /;
		print {$socket} "PONG\r\n"                  if $line =~ /^PING/;
		croak $line                                 if $line =~ /^-ERR/;
	}
	croak 'the NATS server hung up';
}

# Plays a stream that takes this subject.  For each answer it waits for a message; it returns their Nats-Msg-Id.
sub answer_as_stream
{
	my ($self, $subject, $start, @answers) = @_;
	my $socket = wait_for_port(@$self{qw(server port)});
	my @ids;

	local $SIG{ALRM} = sub { croak "no message for $subject" };
	alarm $PostgreSQL::Test::Utils::timeout_default;
	print {$socket} qq(CONNECT {"verbose": false, "headers": true}\r\nSUB $subject 1\r\nPING\r\n);
	while (@answers && (my $line = readline $socket))
	{
		$start->()                 if $line =~ /^PONG/;
		print {$socket} "PONG\r\n" if $line =~ /^PING/;
		my ($reply_to, $bytes) = $line =~ /^HMSG \S+ 1 (\S+) \d+ (\d+)/ or next;
		my $answer = shift @answers;

		read($socket, my $message, $bytes);
		push @ids, $message =~ /^Nats-Msg-Id: ?(\S+)/m ? $1 : undef;
		print {$socket} "PUB $reply_to " . length($answer) . "\r\n$answer\r\n";
	}
	alarm 0;
	$self->{players}{$subject} = $socket;
	return @ids;
}

sub add_stream
{
	my ($self, $name, %settings) = @_;
	my $answer = $self->_request("STREAM.CREATE.$name", { name => $name, %settings });

	croak $answer->{error}{description} if $answer->{error};
	return;
}

# As { id, key, body, subject, headers }, with the headers as they were sent.
sub messages
{
	my ($self, $stream) = @_;
	my $messages = $self->{messages}{$stream} //= [];

	while (my $message = $self->_request("STREAM.MSG.GET.$stream", { seq => @$messages + 1 })->{message})
	{
		my %headers = decode_base64($message->{hdrs}) =~ /^([^:\r\n]+): ?(.*)\r$/mg;
		my $key     = $headers{'ce-partitionkey'};

		push @$messages,
		  {
			id      => $headers{'ce-id'},
			key     => defined $key ? $key =~ s/%(..)/chr hex $1/ger : undef,
			body    => decode_base64($message->{data} // ''),
			subject => $message->{subject},
			headers => \%headers
		  };
	}
	return @$messages;
}

sub received
{
	my ($self) = @_;

	return $self->messages('orders');
}

1;
