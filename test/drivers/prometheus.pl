# The exporter scrapes examples/prometheus as a monitor role, and the rules fire on what it scraped.

use strict;
use warnings;

use Cwd        qw(abs_path);
use HTTP::Tiny ();
use JSON::PP   qw(encode_json);
use OutboxTest qw(:all);
use OutboxTest::Process;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node();
sql($node, <<'SQL');
CREATE ROLE prometheus LOGIN;
SELECT outbox.grant_access('prometheus', 'monitor');
SELECT outbox.subscribe('slow', '{slow}'), outbox.subscribe('failing', '{failing}', max_attempts => 1);
CALL outbox.maintain();
SQL

my $address  = '127.0.0.1:' . free_port();
my $exporter = OutboxTest::Process->start(
	[ 'prometheus-postgres-exporter', "--web.listen-address=$address", '--extend.query-path=examples/prometheus/queries.yaml' ],
	env => { DATA_SOURCE_NAME => sprintf 'host=%s port=%d dbname=postgres user=prometheus sslmode=disable', $node->host, $node->port });

# Each series with its value, without the label that names the server.
sub scrape
{
	my $page = poll_until(
		'the exporter',
		sub {
			my $response = HTTP::Tiny->new(no_proxy => '127.0.0.1')->get("http://$address/metrics");
			return $response->{success} && $response->{content};
		});

	return map { s/,?server="[^"]*"//r =~ s/\{,/{/r =~ s/\{\}//r } $page =~ /^((?:outbox_|pg_exporter_last_scrape_error)\S*) (\S+)$/mg;
}

# One test: the alerts that are firing after a quarter of an hour in which nothing is mended.
sub alerts_are
{
	my ($metrics, $alerts, $name) = @_;
	my $file = PostgreSQL::Test::Utils::tempdir() . '/test.yaml';
	my @series =
	  map { +{ series => $_, values => sprintf '%f+%dx15', $metrics->{$_}, /_age_seconds/ && $metrics->{$_} > 0 ? 60 : 0 } }
	  keys %$metrics;
	my $check = {
		expr        => 'group by (alertname) (ALERTS{alertstate="firing"})',
		eval_time   => '15m',
		exp_samples => [ map { +{ labels => qq({alertname="$_"}), value => 1 } } @$alerts ]
	};

	append_to_file(
		$file,
		encode_json(
			{
				rule_files => [ abs_path('examples/prometheus/alerts.yaml') ],
				tests      => [ { interval => '1m', input_series => \@series, promql_expr_test => [$check] } ]
			}));
	return command_ok([ qw(promtool test rules), $file ], $name);
}

my %metrics = scrape();
is($metrics{pg_exporter_last_scrape_error},          0, 'every query runs');
is($metrics{'outbox_health_ok{name="dead_letters"}'}, 1, 'a check that passes is 1');
alerts_are(\%metrics, [], 'a healthy database raises no alert');

sql($node, <<'SQL');
SELECT outbox.publish(topic, '{}') FROM unnest('{slow,slow,failing}'::text[]) topic;
SELECT outbox.nack(delivery_id, ARRAY[id], 'no') FROM outbox.lease('failing');
SELECT outbox.claim('refunds', 'k', '{}', lease => '1h');
SELECT outbox.define_saga('trip', '[{"name": "book", "action": {"topic": "hotel"}, "timeout": "1ms", "attempts": 1}]');
SELECT outbox.start_saga('trip', 'k', '{}');
BEGIN;
PREPARE TRANSACTION 'forgotten';
SQL
poll_sql($node, 'CALL outbox.maintain(); SELECT state FROM outbox.sagas', 'stuck');

my %expected = (
	'outbox_subscription_backlog{subscription="slow"}'         => 2,
	'outbox_subscription_dead_letters{subscription="failing"}' => 1,
	'outbox_health_ok{name="dead_letters"}'                    => 0,
	'outbox_claims_open{scope="refunds"}'                      => 1,
	'outbox_saga_unfinished{saga="trip",state="stuck"}'        => 1,
	'outbox_prepared_transactions'                             => 1);
%metrics = scrape();
is($metrics{$_}, $expected{$_}, $_) for sort keys %expected;
alerts_are(
	\%metrics,
	[qw(OutboxBacklogOld OutboxDeadLetters OutboxPreparedTransactionOld OutboxSagaStuck OutboxUnhealthy)],
	'each trouble raises its alert');

sql($node, q{SELECT outbox.revoke_access('prometheus', 'monitor')});
alerts_are({ scrape() }, ['OutboxNotMonitored'], 'so does losing the grant');

done_testing();
