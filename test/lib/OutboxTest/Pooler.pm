# PgBouncer in transaction mode, on a private socket and a loopback port.  It stops when the object goes away.
#
#   my $pooler = OutboxTest::Pooler->start(shop => $node->connstr('postgres') . ' user=shop');
#   $pooler->url('shop');

package OutboxTest::Pooler;

use strict;
use warnings;

use OutboxTest qw(free_port);
use OutboxTest::Process;
use PostgreSQL::Test::Utils;

sub start
{
	my ($class, %databases) = @_;

	return $class->start_with_password(undef, undef, %databases);
}

# The same, but only this user is let in.
sub start_with_password
{
	my ($class, $user, $password, %databases) = @_;
	my $self = bless { host => PostgreSQL::Test::Utils::tempdir_short(), port => free_port() }, $class;
	my $file = "$self->{host}/pgbouncer.ini";
	my $auth = defined $user ? 'scram-sha-256' : 'any';

	append_to_file("$self->{host}/users", defined $user ? qq{"$user" "$password"\n} : '');

	# Each transaction goes to another backend, and one that has forgotten everything.
	append_to_file($file, join '', "[databases]\n", map({ "$_ = $databases{$_}\n" } sort keys %databases), <<~"INI");
		[pgbouncer]
		unix_socket_dir = $self->{host}
		listen_addr = 127.0.0.1
		listen_port = $self->{port}
		auth_type = $auth
		auth_file = $self->{host}/users
		pool_mode = transaction
		min_pool_size = 3
		server_round_robin = 1
		server_reset_query_always = 1
		ignore_startup_parameters = extra_float_digits
		INI
	$self->{process} = OutboxTest::Process->start([ 'pgbouncer', $file ], env => { PATH => "$ENV{PATH}:/usr/sbin" });
	$self->{process}->wait_for_log(qr/process up/);
	return $self;
}

sub port
{
	my ($self) = @_;

	return $self->{port};
}

sub url
{
	my ($self, $database) = @_;

	return "postgresql:///$database?host=$self->{host}&port=$self->{port}";
}

1;
