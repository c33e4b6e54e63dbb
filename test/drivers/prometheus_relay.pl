# promtool accepts the relay's metrics, and examples/prometheus/relay_alerts.yaml fires on them.

use strict;
use warnings;

use Cwd               qw(abs_path);
use HTTP::Tiny        ();
use IPC::Run          ();
use JSON::PP          qw(encode_json);
use OutboxTest        qw(:all);
use OutboxTest::Relay qw(:all);
use OutboxTest::Sink::Http;
use PostgreSQL::Test::Utils;
use Test::More;

my $node    = start_node();
my $hook    = OutboxTest::Sink::Http->new;
my $tmp     = PostgreSQL::Test::Utils::tempdir();
my $address = '127.0.0.1:' . free_port();

append_to_file("$tmp/relay.ini", join '', map { "[route $_]\ntopics = $_\nsink = @{[ $hook->url ]}\n" } qw(good away refusing late a"b\c));
sql(
	$node, q{
	SELECT outbox.publish('good', '1'), outbox.publish('away', '{"answer": "503"}'), outbox.publish('refusing', '{"answer": "422"}'),
		outbox.import_event(gen_random_uuid(), 'late', '1', published_at => now() - interval '10 min')});
my $relay = OutboxTest::Process->start([ 'outbox-relay', '-d', $node->connstr('postgres'), '--config', "$tmp/relay.ini", '--listen', $address ]);
my $page  = poll_until(
	'every outcome',
	sub {
		my $text = HTTP::Tiny->new->get("http://$address/metrics")->{content};

		return 4 == (() = $text =~ /(?:sink_up\{route="away"\} 0|"(?:good|late)",outcome="confirmed"\} 1|"refusing",outcome="refused"\} [1-9])/g)
		  && $text;
	});

ok(IPC::Run::run([qw(promtool check metrics)], '<', \$page), 'the metrics are well formed');

# Every count goes on growing as it has so far.
my %samples = ($page =~ /^(outbox_\S+) (\S+)$/mg, 'up{job="outbox-relay"}' => 0);
my @series  = map { +{ series => $_, values => "$samples{$_}+" . (/_total|_seconds/ ? $samples{$_} : 0) . 'x20' } } keys %samples;
my @firing  = map { +{ labels => "{alertname=\"OutboxRelay$_}", value => 1 } } 'Down"', 'SinkDown",route="away"',
  'EventsRefused",route="refusing"', 'Lagging",route="late"';
my $check = { expr => 'group by (alertname, route) (ALERTS{alertstate="firing"})', eval_time => '20m', exp_samples => \@firing };

append_to_file(
	"$tmp/test.yaml",
	encode_json(
		{
			rule_files => [ abs_path('examples/prometheus/relay_alerts.yaml') ],
			tests      => [ { interval => '1m', input_series => \@series, promql_expr_test => [$check] } ]
		}));
command_ok([ qw(promtool test rules), "$tmp/test.yaml" ], 'each trouble raises its alert, and the good route none');
is($relay->stop, 0, 'the relay stops cleanly');

done_testing();
