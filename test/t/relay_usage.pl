# The command line: a bad flag, URL, secret, subscription or privilege gives one line, at once.

use strict;
use warnings;

use IPC::Run          ();
use OutboxTest        qw(:all);
use OutboxTest::Relay qw(:all);
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node();
my $tmp  = PostgreSQL::Test::Utils::tempdir();
my $hook = 'http://127.0.0.1:' . free_port();

local @ENV{qw(PGHOST PGPORT PGDATABASE)} = ($node->host, $node->port, 'postgres');

sub relay
{
	my ($flags, %env) = @_;

	return OutboxTest::Process->start([ 'outbox-relay', ref $flags ? @$flags : split ' ', $flags ], env => \%env);
}

my $version = sql($node, q{SELECT extversion FROM pg_extension WHERE extname = 'outbox'});
command_like([qw(outbox-relay --version)], qr/^outbox-relay \Q$version\E\nsinks: stdout http postgresql/, '--version');
command_like([qw(outbox-relay --help)], qr/Usage:.*Examples:.*Exit status:/s, '--help');

subscribe($node, 'orders');
publish_series($node, 'orders', 3);
sql(
	$node, q{
	CREATE DATABASE bare;
	CREATE ROLE stranger LOGIN;
	CREATE ROLE worker LOGIN PASSWORD 'hunter2';
	SELECT outbox.grant_access('worker', 'consume')});
my $hba = slurp_file($node->data_dir . '/pg_hba.conf');
unlink $node->data_dir . '/pg_hba.conf';
$node->append_conf('pg_hba.conf', "local all worker scram-sha-256\n$hba");
$node->restart;

my $ok = '-s orders --sink stdout';
for my $case (
	[ '',                                                   2, '--subscription is required' ],
	[ '-s orders',                                          2, '--sink is required' ],
	[ "$ok --password=hunter2",                             2, 'unknown flag --password;' ],
	[ "$ok -x",                                             2, 'unknown flag -x' ],
	[ "$ok --drain=yes",                                    2, '--drain takes no value' ],
	[ "$ok --lease",                                        2, '--lease needs a value' ],
	[ "$ok hunter2",                                        2, 'argument 5 is not a flag' ],
	[ "$ok --sink stdout",                                  2, '--sink is given twice' ],
	[ "$ok -s other",                                       2, '--subscription is given twice' ],
	[ "$ok --lease 1s --lease=2s",                          2, '--lease is given twice' ],
	[ "$ok --start now",                                    2, '--start needs --topics' ],
	[ "$ok --topics a --start soon",                        2, '--start must be earliest or now' ],
	[ "$ok --rate 0",                                       2, '--rate must be a number' ],
	[ "$ok --reply",                                        2, '--reply needs an http' ],
	[ "$ok --listen :9187",                                 2, '--listen must be HOST:PORT' ],
	[ "$ok --log-format xml",                               2, '--log-format must be text or json' ],
	[ "$ok --config $tmp/no",                               2, 'belong in a .route NAME.' ],
	[ "--config $tmp/no",                                   2, 'could not read --config' ],
	[ "$ok --lanes 2",                                      2, '--lanes needs --topics' ],
	[ "$ok --topics a --lanes 0",                           2, '--lanes must be a number' ],
	[ "$ok --topics a,,b",                                  2, '--topics holds an empty pattern' ],
	[ "$ok --batch-size 10x",                               2, '--batch-size must be a number' ],
	[ "$ok --concurrency -1",                               2, '--concurrency must be a number' ],
	[ "$ok --lease 5days",                                  2, '--lease must be a duration' ],
	[ "$ok --timeout nan",                                  2, '--timeout must be a duration' ],
	[ '-s orders --sink ftp://me:hunter2@127.0.0.1',        2, 'unknown --sink "ftp"' ],
	[ '-s orders --sink http://me:hunter2@127.0.0.1:99999', 2, 'invalid --sink URL' ],
	[ '-s orders --sink http:///127.0.0.1',                 2, 'invalid --sink URL' ],
	[ '-s orders --sink postgresql://me:hunter2@[::1',      2, 'invalid --sink' ],
	[ '-s orders --sink postgresql://me:hunter2/x@127.0.0.1', 2, 'invalid --sink: bad port' ],
	[ '-s orders --sink postgresql:///db?colour=red',       2, 'invalid --sink: .*"colour"' ],
	[ "$ok -d colour=red",                                  2, 'invalid --database: .*"colour"' ],
	[ "-s orders --sink $hook", 2, 'OUTBOX_WEBHOOK_SECRET must be', OUTBOX_WEBHOOK_SECRET => 'whsec_hunter2!' ],
	[ "-s orders --sink $hook", 2, 'OUTBOX_WEBHOOK_SECRET is empty', OUTBOX_WEBHOOK_SECRET => '' ],
	[ "-s orders --sink $hook", 2, 'could not read OUTBOX_WEBHOOK_SECRET_FILE', OUTBOX_WEBHOOK_SECRET_FILE => "$tmp/no" ],
	[ "-s orders --sink $hook", 2, 'must be one line', OUTBOX_WEBHOOK_AUTHORIZATION => "hunter2\r\nX: y" ],
	[ "-s orders --sink $hook", 2, 'on one line', OUTBOX_WEBHOOK_SECRET => "whsec_AAAAAAAA\nhunter2A" ],
	[ "$ok --topics other",                 3, 'subscription "orders" has "orders"' ],
	[ "$ok -d nowhere",                     3, 'database "nowhere" does not exist' ],
	[ "$ok -d host=$tmp",                   3, 'could not connect to --database' ],
	[ "$ok -d bare",                        3, 'CREATE EXTENSION outbox' ],
	[ '-s absent --sink stdout',            3, '"absent".*42704' ],
	[ "$ok -d user=stranger",               3, '"orders".*42501' ],
	[ "$ok -d user=worker",                 3, 'password authentication failed', PGPASSWORD => 'hunter2x' ],
	[ '-s new --topics a --sink stdout',    3, '"new".*42501', PGUSER => 'worker', PGPASSWORD => 'hunter2' ],
	[ '--maintain -d user=stranger',        3, '--maintain: .*42501' ],
	[ '-s orders --sink postgresql:///nowhere',  4, 'database "nowhere" does not exist' ],
	[ '-s orders --sink postgresql:///bare',     4, 'CREATE EXTENSION outbox' ],
	[ '-s orders --sink postgresql://stranger@', 4, '42501' ],
	[ '-s orders --sink postgresql://worker:hunter2x@', 4, 'password authentication failed' ])
{
	my ($flags, $code, $pattern, %env) = @$case;
	my $relay = relay($flags, %env);

	ends_with_one_line($relay, $code, $pattern, $flags || 'no flags');
	unlike($relay->messages, qr/hunter2/, 'and no secret is shown') if "$flags @{[ %env ]}" =~ /hunter2/;
}
ends_with_one_line(relay([ '-s', "two\nlines", '--sink', 'stdout' ]), 3, 'two\\\\nlines', 'a line break in a name');
is(sql($node, q{SELECT backlog, retrying, outbox.open_leases(name) FROM outbox.subscriptions}),
	'3|0|0', 'none of that took an event or cost an attempt');

append_to_file("$tmp/pgpass", "*:*:*:worker:hunter2\n");
chmod 0600, "$tmp/pgpass";
append_to_file("$tmp/sink", "stdout\r\n");
my $relay =
  relay('-s orders --topics orders --drain', PGUSER => 'worker', PGPASSFILE => "$tmp/pgpass", OUTBOX_SINK_FILE => "$tmp/sink");
is($relay->finish . $relay->messages, '0', 'a password file, a sink in a file and a consume grant are enough');
is($relay->output =~ tr/\n//,         3,   'and the events are delivered');

sql($node, q{SELECT outbox.publish(topic, '1') FROM unnest(ARRAY['a.1', 'b "c"', 'd']) topic});
$relay = relay([ qw(-s created --sink STDOUT --drain --lanes 3 --lease), '1.5 Min', '--topics', 'a.* , b "c"' ]);
is($relay->finish, 0, '--topics creates the subscription');
is_deeply([ sort $relay->output =~ m{"source":"/outbox/(.*?)"}g ], [ 'a.1', 'b%20%22c%22' ], 'with those patterns');
is(sqlstate($node, q{SELECT outbox.subscribe('created', ARRAY['a.*', 'b "c"'], lanes => 3)}), '00000', 'and lanes');

sql($node, q{SELECT outbox.unsubscribe('created')});
ends_with_one_line(relay('-s created --sink stdout --topics a.*'), 3, '--start', 'a name that was unsubscribed needs --start');
$relay = relay('-s created --sink stdout --topics a.* --start now --drain');
is($relay->finish . $relay->output, '0', 'and then gets nothing twice');

publish_series($node, 'orders', 5);
IPC::Run::run([ 'outbox-relay', split(' ', $ok), '--drain' ], '>', \my $events, '2>pty>', \my $terminal);
like($terminal, qr/outbox-relay: 5 events delivered in [\d.]+ s\r?\n\z/, 'a drain shows its progress on a terminal');

done_testing();
