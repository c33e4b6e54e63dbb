# The manual's steps for one undelivered order have the outcome that it describes, and after its erasing calls a dump has no trace of the person.

use strict;
use warnings;

use OutboxTest         qw(:all);
use OutboxTest::Manual qw(blocks_of);
use PostgreSQL::Test::Utils;
use Test::More;

my $node   = start_node();
my $client = session($node);
my @blocks = map { $_->{sql} } blocks_of('docs/operations.md');

sub block
{
	my ($words) = @_;

	return (grep { index($_, $words) >= 0 } @blocks)[0] // die "the manual has no block with $words";
}

subtest 'the runbook' => sub {
	my ($trace, $work) = (block('held_by FROM'), q{BEGIN; SELECT type, payload FROM outbox.consume('fulfilment'); COMMIT});

	$client->query(block(q{subscribe('fulfilment'}));
	like(
		$client->query($trace),
		qr/\A(\S+?)\|fulfilment\|retrying\|1\|amount is not a number\|\d.*\|\n\S+\|fulfilment\|held\|0\|\|\|\1\z/,
		'trace names the event that fails, and the one that it holds');
	like($client->query(block('payload, error FROM')), qr/order-123\|charge\|.*12,50/, 'failures has its payload');
	$client->query(block('outbox.amend('));
	is($client->query($work),                    '', 'amend leaves its backoff');
	is($client->query(block('outbox.redrive(')), 1,  'redrive finds it');
	is($client->query($work), qq(charge|{"amount": 12.50}\nship|{"parcels": 1}), 'both come, mended and in order');
	is(scalar(() = $client->query($trace) =~ /\|done\|/g), 2, 'and are done');

	$client->query(block(q{subscribe('fulfilment'}));
	is($client->query(block('outbox.discard(')), 1,                      'or discard gives it up');
	is($client->query($work),                    'ship|{"parcels": 1}', 'and its key goes on');
};

# The tables in whose dumped rows the marker stands, as text or in a bytea.
sub dumped_with
{
	my ($marker) = @_;
	my ($dump)   = run_command([ 'pg_dump', '--dbname', $node->connstr('postgres') ]);
	my $hex      = unpack('H*', $marker);

	return join ' ', sort map { /^COPY outbox\.(\w+)/ ? $1 : 'elsewhere' } grep { /$marker|$hex/ } split /^(?=COPY )/m, $dump;
}

subtest 'erasing' => sub {
	$client->query(<<~'SQL');
		CREATE FUNCTION choke(message outbox.message) RETURNS void LANGUAGE plpgsql AS $$ BEGIN RAISE 'bad: %', message; END $$;
		CREATE FUNCTION refuse(command jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$ BEGIN RAISE 'no: %', command -> 'input'; END $$;
		CREATE FUNCTION participate(message outbox.message) RETURNS void LANGUAGE plpgsql AS $$
		BEGIN
			IF outbox.saga_enter('crm', message.payload) = 'apply' THEN
				PERFORM outbox.saga_leave('crm', message.payload, true, message.payload -> 'input');
			END IF;
		END $$;
		SELECT outbox.subscribe('crm', '{crm}'), outbox.subscribe('dead', '{users.*,crm}', max_attempts => 1),
			outbox.subscribe('retrying', '{users.*,crm}', backoff => '1h', lanes => 2),
			outbox.subscribe('leased', '{users.*,crm}', backoff => '0'), outbox.subscribe('unread', '{users.*}');
		SELECT outbox.define_saga('onboard', '[{"name": "add", "action": {"topic": "crm"}, "compensation": {"topic": "crm"}},
			{"name": "check", "action": {"function": "refuse"}}]');
		SQL
	for my $person ([ 'user-42', 'PRIVATE' ], [ 'user-43', 'BYSTANDER' ])
	{
		my ($key, $marker) = @$person;

		$client->query(<<~"SQL");
			SELECT outbox.amend(outbox.publish('users.new', '"$marker"', '$key', headers => '{"h": "$marker"}'), '"$marker 2"', 'a typo');
			SELECT outbox.publish_bytes('users.photo', '$marker', '$key', id => gen_random_uuid());
			SELECT outbox.publish('users.reminder', '"$marker"', '$key', deliver_at => now() + '1 day');
			SELECT outbox.complete('signup', '$key', '"$marker"') FROM outbox.claim('signup', '$key', '"$marker"');
			SELECT outbox.claim('export', '$key', '"$marker"', lease => '1h');
			SELECT outbox.start_saga('onboard', '$key', '"$marker"');
			SQL
	}
	$client->query(q{SELECT outbox.process('crm', 'participate'); CALL outbox.maintain()}) for 1, 2;
	$client->query(<<~'SQL');
		SELECT outbox.process(name, 'choke') FROM unnest('{dead,retrying,retrying,leased}'::text[]) name;
		SELECT outbox.alter_subscription('retrying', paused => true);
		CREATE TEMP TABLE batch AS SELECT * FROM outbox.lease('leased', duration => '1h');
		SQL
	my $planted = dumped_with('PRIVATE');
	like($planted, qr/event idempotency_key parked saga saga_barrier saga_log saga_step/, 'the marker is planted');

	$client->query(block('outbox.erase_events('));
	$client->query(q{SELECT outbox.erase_result('export', 'user-42', 'request 17')});
	is(dumped_with('PRIVATE'),   '',       'a dump has none of it');
	is(dumped_with('BYSTANDER'), $planted, "and still has the other person's");

	$client->query('SELECT outbox.nack(delivery_id, ARRAY[id], batch::text) FROM batch');
	is(dumped_with('PRIVATE'), '', 'a worker that then fails its batch brings none back');
};

$client->quit;
done_testing();
