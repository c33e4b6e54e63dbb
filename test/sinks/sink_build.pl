# Each broker's library is optional, and none is linked into the extension.

use strict;
use warnings;

use Cwd qw(getcwd);
use OutboxTest::Process;
use OutboxTest::Relay qw(ends_with_one_line);
use PostgreSQL::Test::Utils;
use Test::More;

my $folder = PostgreSQL::Test::Utils::tempdir();
my ($modules) = run_command([ 'pg_config', '--pkglibdir' ]);
my ($linked)  = run_command([ 'readelf', '--dynamic', "$modules/outbox.so" ]);

command_like([qw(outbox-relay --version)], qr/^sinks: stdout http postgresql kafka amqp nats redis sqs$/m, 'with the libraries');
like($linked, qr/NEEDED.*libc\.so/, q{the extension's libraries are listed});
unlike($linked, qr/kafka|rabbit|nats|redis|curl|jansson/, q{and hold no sink's});

# In this folder pkg-config finds only what the relay cannot do without.
for my $module (qw(libevent libevent_pthreads inih))
{
	my ($source) = run_command([ qw(pkg-config --variable=pcfiledir), $module ]);

	system_or_bail('cp', "$source/$module.pc", $folder);
}
local $ENV{PKG_CONFIG_LIBDIR} = $folder;
delete local $ENV{PKG_CONFIG_PATH};
system_or_bail('make', '-C', $folder, '-f', getcwd() . '/Makefile', "PG_CONFIG=$ENV{OUTBOX_PG_CONFIG}", 'FLAVOR_FLAGS=-O0', 'outbox-relay');
command_like([ "$folder/outbox-relay", '--version' ], qr/^sinks: stdout postgresql$/m, 'without them');

my %package_of = (
	kafka => 'librdkafka-dev',
	amqps => 'librabbitmq-dev',
	nats  => 'libnats-dev and libjansson-dev',
	redis => 'libhiredis-dev',
	sqs   => 'libcurl4-openssl-dev and libjansson-dev');
for my $scheme (sort keys %package_of)
{
	my $relay = OutboxTest::Process->start([ "$folder/outbox-relay", '-d', "host=$folder", '-s', 'a', '--sink', "$scheme://127.0.0.1" ]);

	ends_with_one_line($relay, 2, "install $package_of{$scheme}", "$scheme:// names its package");
}

done_testing();
