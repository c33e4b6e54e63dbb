# The stdout sink: the shared suite, the CloudEvents mapping, and readers that stall or leave.

use strict;
use warnings;

use JSON::PP          ();
use OutboxTest        qw(:all);
use OutboxTest::Relay qw(:all);
use OutboxTest::Sink::Stdout;
use OutboxTest::SinkSuite qw(run_sink_suite);
use Test::More;

my $node = run_sink_suite(OutboxTest::Sink::Stdout->new);

sub ids_in
{
	my ($lines) = @_;

	return map { from_json_line($_) } $lines =~ /^(.*)\n/mg;
}

subtest 'attributes' => sub {
	my ($full, $bare) = map { "0190a000-0000-7000-8000-00000000000$_" } 1, 2;

	subscribe($node, 'mapping', '', topic => 'map*');
	sql(
		$node, qq{
		SELECT outbox.import_event('$full', 'map/a b', '{"n": 1}', E'line\\nbreak', 'created', version => -7,
			headers => '{"traceparent": "00-ab-cd-01", "tracestate": "a=b", "x": "\\"y\\""}',
			published_at => '2024-02-29 23:59:58.000123+00');
		SELECT outbox.import_event('$bare', 'map', NULL, payload_bytes => '\\x00ff',
			published_at => '1969-12-31 23:59:59.25+00')});
	my $relay = drain($node, 'mapping', 'stdout', env => { TZ => 'Asia/Tokyo', PGDATESTYLE => 'German' });

	is_deeply(
		[ map { JSON::PP->new->decode($_) } split /\n/, $relay->output ],
		[
			{
				specversion     => '1.0',
				id              => $full,
				source          => '/outbox/map%2Fa%20b',
				type            => 'created',
				time            => '2024-02-29T23:59:58.000123Z',
				partitionkey    => "line\nbreak",
				outboxversion   => '-7',
				outboxheaders   => '{"x": "\"y\"", "tracestate": "a=b", "traceparent": "00-ab-cd-01"}',
				traceparent     => '00-ab-cd-01',
				tracestate      => 'a=b',
				datacontenttype => 'application/json',
				data            => { n => 1 }
			},
			{
				specversion     => '1.0',
				id              => $bare,
				source          => '/outbox/map',
				type            => 'map',
				time            => '1969-12-31T23:59:59.250000Z',
				datacontenttype => 'application/octet-stream',
				data_base64     => 'AP8='
			}
		],
		'with everything, and with nothing');
};

subtest 'a database in another encoding' => sub {
	sql($node, q{CREATE DATABASE latin ENCODING 'LATIN1' LOCALE 'C' TEMPLATE template0});
	sql($node, 'CREATE EXTENSION outbox', db => 'latin');
	subscribe($node, 'latin', '', db => 'latin');
	sql($node, q{SELECT outbox.publish('latin', to_jsonb(chr(233)), chr(252))}, db => 'latin');
	my ($event) = ids_in(drain($node, 'latin', 'stdout', db => 'latin', env => { PGCLIENTENCODING => 'LATIN1' })->output);

	is_deeply([ @$event{qw(key body)} ], [ "\xc3\xbc", qq{"\xc3\xa9"} ], 'the output is UTF-8');
};

subtest 'a reader that stalls, and then leaves' => sub {
	subscribe($node, 'pipe', 'max_attempts => 1');
	my @published = publish_series($node, 'pipe', 2000);
	my $backlog   = q{(SELECT backlog FROM outbox.subscriptions WHERE name = 'pipe')};

	pipe my $reader, my $writer or die "cannot make a pipe: $!";
	my $relay = start_relay($node, 'pipe', 'stdout', stdout => $writer, flags => ['--drain']);
	close $writer;
	poll_sql($node, "SELECT $backlog < 2000");
	$relay->signal('STOP');
	poll_until('the relay to pause', sub { (PostgreSQL::Test::Utils::run_command([ qw(ps -o state= -p), $relay->pid ]))[0] eq 'T' });
	sysread $reader, my $written, 1 << 20;
	close $reader;
	$relay->signal('CONT');

	ends_with_one_line($relay, 4, 'could not write to standard output', 'a closed pipe ends the relay');
	like($written, qr/\}\n\z/, 'the full pipe held whole lines');
	is(sql($node, "SELECT 2000 - $backlog"), $written =~ tr/\n//, 'exactly what was written is acked');
	is(failures($node, 'pipe'), 0, 'the rest cost no attempt');
	is_complete_and_ordered([ ids_in($written . drain($node, 'pipe', 'stdout')->output) ],
		\@published, 'and comes with the next relay');
};

subtest 'a full disk' => sub {
	plan skip_all => 'there is no /dev/full' unless -c '/dev/full';
	publish_series($node, 'pipe', 5);
	ends_with_one_line(start_relay($node, 'pipe', 'stdout', stdout => '/dev/full'), 4, 'No space', 'it ends the relay');
	is(scalar ids_in(drain($node, 'pipe', 'stdout')->output), 5, 'nothing was acked');
};

done_testing();
