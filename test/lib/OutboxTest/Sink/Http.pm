# The HTTP sink's adapter for OutboxTest::SinkSuite, and a handle on test/lib/webhook_receiver.py.

package OutboxTest::Sink::Http;

use strict;
use warnings;

use Carp;
use File::Basename qw(dirname);
use OutboxTest     qw(free_port);
use OutboxTest::Process;
use PostgreSQL::Test::Utils;

my $receiver = dirname(__FILE__) . '/../../webhook_receiver.py';

# new(certificate => FILE) serves TLS, with the certificate and key in that file.
sub new
{
	my ($class, %options) = @_;
	my $self = bless { %options, folder => PostgreSQL::Test::Utils::tempdir(), port => free_port() }, $class;

	append_to_file("$self->{folder}/requests", '');
	$self->answer_with(200);
	$self->start;
	return $self;
}

sub url
{
	my ($self) = @_;

	return ($self->{certificate} ? 'https' : 'http') . "://127.0.0.1:$self->{port}/hook";
}

sub refused_event { return (payload => q{'{"answer": "422"}'}) }

sub start
{
	my ($self) = @_;

	$self->{process} =
	  OutboxTest::Process->start([ '/usr/bin/python3', $receiver, @$self{qw(port folder)}, $self->{certificate} // () ]);
	return $self->{process}->wait_for_log(qr/listening/);
}

sub stop
{
	my ($self) = @_;

	return $self->{process}->stop('KILL');
}

# Sets the answer to every later request; the receiver lists the choices.
sub answer_with
{
	my ($self, $answer) = @_;

	append_to_file("$self->{folder}/next", $answer);
	rename "$self->{folder}/next", "$self->{folder}/answer" or croak "cannot rename: $!";
	return;
}

sub _parse_request
{
	my ($line) = @_;
	my ($time, $connection, $answer, @encoded) = split / /, $line, -1;
	my ($path, $body, %headers) = map { pack 'H*', $_ } @encoded;
	my $key = $headers{'ce-partitionkey'};

	return {
		time       => $time,
		connection => $connection,
		answer     => $answer,
		path       => $path,
		body       => $body,
		headers    => \%headers,
		id         => $headers{'ce-id'},
		key        => defined $key ? $key =~ s/%(..)/chr hex $1/ger : undef
	};
}

# Every request so far, whatever its answer.
sub requests
{
	my ($self) = @_;

	return map { $self->{parsed}{$_} //= _parse_request($_) } slurp_file("$self->{folder}/requests") =~ /^(.*)\n/mg;
}

sub forget_requests
{
	my ($self) = @_;

	truncate "$self->{folder}/requests", 0 or croak "cannot truncate: $!";
	return;
}

sub received
{
	my ($self) = @_;

	return grep { $_->{answer} =~ /^(2\d\d|hold)$/ } $self->requests;
}

1;
