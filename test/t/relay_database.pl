# The relay and its database: hosts that hang, a pooler's wrong password, and events that are hard or impossible to read.

use strict;
use warnings;

use IO::Socket::INET ();
use OutboxTest       qw(:all);
use OutboxTest::Pooler;
use OutboxTest::Relay qw(:all);
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node();
my $user = sql($node, 'SELECT current_user');

sub events_in
{
	my ($relay) = @_;

	return [ map { from_json_line($_) } $relay->output =~ /^(.*)\n/mg ];
}

subtest 'a first host that accepts and says nothing' => sub {
	my $silent = IO::Socket::INET->new(LocalAddr => '127.0.0.1', Listen => 9) or die "cannot listen: $!";
	my $hosts  = sprintf 'host=127.0.0.1,%s port=%d,%d dbname=postgres connect_timeout=2', $node->host, $silent->sockport, $node->port;

	subscribe($node, 'failover');
	my @published = publish_series($node, 'failover', 3);
	is_complete_and_ordered(events_in(drain($node, 'failover', 'stdout', database => $hosts)), \@published, 'is passed over');
};

subtest 'a server that stops answering' => sub {
	subscribe($node, 'frozen');
	my $relay = start_relay($node, 'frozen', 'stdout', env => { PGAPPNAME => 'frozen' });
	my $pid   = poll_until('the relay to wait',
		sub { sql($node, q{SELECT pid FROM pg_stat_activity WHERE application_name = 'frozen' AND query ~ 'wait_any' AND wait_event_type IN ('Extension', 'Timeout')}) });

	kill STOP => $pid;
	my @published = publish_series($node, 'frozen', 3);
	wait_until_delivered($node, 'frozen');
	kill CONT => $pid;
	is_complete_and_ordered(events_in($relay), \@published, 'is left for a new connection');
	like($relay->messages, qr/has stopped answering/, 'with a warning');
	is($relay->stop, 0, 'the relay stops cleanly');
};

subtest 'a wrong password at PgBouncer' => sub {
	my $pooler = OutboxTest::Pooler->start_with_password($user, 'right', target => $node->connstr('postgres'));
	my $url    = "postgresql://$user:%s\@127.0.0.1:" . $pooler->port . '/target';

	subscribe($node, 'pooled');
	ends_with_one_line(start_relay($node, 'pooled', sprintf $url, 'wrong'), 4, '08P01', 'ends the sink');
	ends_with_one_line(start_relay($node, 'pooled', 'stdout', database => sprintf $url, 'wrong'), 3, '08P01', 'and the source');
	drain($node, 'pooled', 'stdout', database => sprintf $url, 'right');
};

# The events are changed behind the extension's back, into what release 0.1.0 would have stored.
sub fails_alone
{
	my ($db, $assignment, $reason) = @_;

	subscribe($node, $db, q{max_attempts => 2, backoff => '1ms'}, db => $db);
	my @published = publish_series($node, $db, 30, db => $db);
	my ($bad, $behind) = @published[ 10, 20 ];

	sql($node, "UPDATE outbox.event SET $assignment WHERE id = '$bad->{id}'", db => $db);
	my $relay = start_relay($node, $db, 'stdout', db => $db);
	poll_sql($node, "SELECT backlog, held, dead FROM outbox.subscriptions WHERE name = '$db'", '1|1|1', db => $db);
	like(sql($node, 'SELECT id, attempts, error FROM outbox.dead_letters', db => $db), qr/^$bad->{id}\|2\|.*$reason/, 'it is a dead letter');
	is($relay->stop, 0, 'the relay stops cleanly');
	is_complete_and_ordered(events_in($relay), [ grep { $_ != $bad && $_ != $behind } @published ], 'all others arrive');
	is(scalar @{ events_in($relay) }, 28, 'but for the one behind it');
	return;
}

for my $case ([ WIN1252 => q{payload = to_jsonb(E'\x9d'::text)} ], [ SQL_ASCII => q{type = E'\xff'} ])
{
	my ($encoding, $assignment) = @$case;
	my $db = lc $encoding;

	sql($node, "CREATE DATABASE $db ENCODING '$encoding' LOCALE 'C' TEMPLATE template0");
	sql($node, 'CREATE EXTENSION outbox', db => $db);
	subtest "text with no UTF-8 form, in $encoding" => sub { fails_alone($db, $assignment, 'no UTF-8 form') };
}
like(sql($node, q{SELECT outbox.why_unreadable(jsonb_agg(1e131071)) FROM generate_series(1, 9000)}),
	qr/too large/, 'a value that would print as a gigabyte is unreadable too');

subtest 'payloads that print six times as large as they are stored' => sub {
	plan skip_all => 'there is no /proc' unless -e "/proc/$$/status";
	subscribe($node, 'large');
	sql($node, q{SELECT outbox.publish('large', to_jsonb(repeat(chr(1), 100000)), (n % 7)::text) FROM generate_series(1, 250) n});

	# AddressSanitizer would keep 256 MiB of what is freed.
	my $relay = start_relay($node, 'large', 'stdout', stdout => '/dev/null', env => { ASAN_OPTIONS => 'quarantine_size_mb=8' });

	wait_until_delivered($node, 'large');
	my ($peak_kb) = slurp_file('/proc/' . $relay->pid . '/status') =~ /VmHWM:\s*(\d+)/;
	cmp_ok($peak_kb / 1024, '<', 96, '143 MiB of them pass through far less memory');
	is($relay->stop . $relay->messages . failures($node, 'large'), '00', 'at no attempt');
};

done_testing();
