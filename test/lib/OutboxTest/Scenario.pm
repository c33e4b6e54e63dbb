# Unfinished work in every part of the extension, and the check that it carries
# on.  Between the two, a test upgrades or restores the database.
#
# Both take db => NAME, and word => TEXT in UTF-8 for the names, keys and payloads.

package OutboxTest::Scenario;

use strict;
use warnings;

use Exporter       qw(import);
use File::Basename qw(dirname);
use OutboxTest     qw(session sql);
use PostgreSQL::Test::Utils;
use Test::More;

our @EXPORT_OK = qw(create_roles leave_work_unfinished work_carries_on);

my $WORD = 'café';

# A dump names the owners, so they are not left to the system user's name.
sub create_roles
{
	my ($node) = @_;

	sql($node, 'CREATE ROLE shop LOGIN SUPERUSER; CREATE ROLE clerk');
	return;
}

sub leave_work_unfinished
{
	my ($node, %options) = @_;
	my $shop = _connect($node, %options);

	$shop->query(slurp_file(dirname(__FILE__) . '/../scenario.sql'));
	$shop->quit;
	return;
}

# One test.
sub work_carries_on
{
	my ($node, $name, %options) = @_;

	return subtest $name => sub {
		my $shop = _connect($node, %options);

		$_->($shop, $options{word} // $WORD)
		  for \&_access, \&_backlog, \&_lease, \&_dead_letter, \&_keys, \&_triggers, \&_tcc, \&_saga;
		$shop->quit;
	};
}

sub _connect
{
	my ($node, %options) = @_;
	my $shop = session($node, db => $options{db}, user => 'shop');

	$shop->query("\\encoding UTF8\n\\set word '" . ($options{word} // $WORD) . "'");
	return $shop;
}

# Maintenance works in bounded rounds.
sub _maintain_until
{
	my ($shop, $sql, $expected, $name) = @_;

	for (1 .. 10)
	{
		$shop->query('CALL outbox.maintain()');
		last if $shop->query($sql) eq $expected;
	}
	return is($shop->query($sql), $expected, $name);
}

sub _access
{
	my ($shop) = @_;

	$shop->query('SET ROLE clerk');
	is($shop->sqlstate(q{SELECT outbox.publish(:'word' || '.notes', '{}')}), '00000', 'a grant holds');
	is($shop->sqlstate(q{SELECT outbox.publish('notes', '{}')}),             '42501', 'for its names only');
	$shop->query('RESET ROLE');
	return;
}

sub _backlog
{
	my ($shop, $word) = @_;
	my (%got, %expected);

	$shop->query(q{
		SELECT outbox.publish(:'word' || '.orders', jsonb_build_object('n', n), :'word' || n % 5)
		FROM generate_series(23, 27) n});
	push @{ $expected{ $word . $_ % 5 } }, $_ for 3 .. 27;

	# One at a time, so that a key that had changed lanes would overtake itself.
	while (my $event = $shop->query(q{BEGIN; SELECT key, payload -> 'n' FROM outbox.consume('backlog ' || :'word', 1); COMMIT}))
	{
		my ($key, $n) = split /\|/, $event;

		push @{ $got{$key} }, $n;
	}
	is_deeply(\%got, \%expected, 'the backlog comes once, ahead of new events with its keys');
	is( $shop->query(q{BEGIN; SELECT id, key, type, payload_bytes, headers, version FROM outbox.consume('full'); COMMIT}),
		qq{00000000-0000-0000-0000-000000000001|$word|$word|\\x00ff|{"$word": "$word"}|7},
		'an event has every column, and a delayed one still waits');
	return;
}

sub _lease
{
	my ($shop) = @_;

	is($shop->query(q{SELECT count(*) FROM outbox.lease('leased')}),             '0', 'the lease still holds its lane');
	is($shop->query(q{SELECT outbox.ack((SELECT delivery_id FROM leased LIMIT 1))}), '1', 'its open event is acknowledged');
	is($shop->query(q{BEGIN; SELECT payload FROM outbox.consume('leased'); COMMIT}),            '3', 'and the lane goes on');
	return;
}

sub _dead_letter
{
	my ($shop, $word) = @_;

	is($shop->query(q{SELECT key, error FROM outbox.dead_letters}),    "$word|$word", 'the dead letter is there');
	is($shop->query(q{BEGIN; SELECT count(*) FROM outbox.consume('failing'); COMMIT}), '0',           'and holds its key');
	$shop->query(q{SELECT outbox.redrive('failing')});
	is($shop->query(q{BEGIN; SELECT payload FROM outbox.consume('failing'); COMMIT}), "1\n2", 'until it is redriven');
	return;
}

sub _keys
{
	my ($shop, $word) = @_;
	my $claim = q{SELECT is_new, result FROM outbox.claim(:'word', %s)};

	is($shop->query(sprintf $claim, q{:'word', jsonb_build_object('z', :'word', :'word', 30.0)}),
		qq{f|"$word"}, 'a repeated request gets the first result');
	is($shop->sqlstate(sprintf $claim, q{:'word', '{}'}),  'OB001', 'other params are refused');
	is($shop->sqlstate(sprintf $claim, q{'leased', '{}'}), 'OB002', 'a leased claim is still open');
	is($shop->query(q{SELECT outbox.complete(:'word', 'leased', '1', 1)}), '1', 'and its holder completes it');
	is($shop->query(q{SELECT outbox.receive('inbox', :'word'::text, to_jsonb(:'word'::text))}),
		'f', 'the inbox knows a duplicate');
	is($shop->query(q{SELECT outbox.receive_version('inbox', :'word', 2), outbox.next_version(:'word', :'word')}),
		'apply|2', 'versions count on');
	is( $shop->query(q{
			SELECT outbox.import_event('00000000-0000-0000-0000-000000000002', 'imported', to_jsonb(:'word'::text), :'word')}),
		'f', 'an imported event is known');
	return;
}

sub _triggers
{
	my ($shop, $word) = @_;

	like($shop->query(q{SELECT pg_get_triggerdef(oid) FROM pg_trigger WHERE tgname = 'zz_outbox_deduplicate_arrived'}),
		qr/AFTER INSERT OR UPDATE/, 'deduplication sees an INSERT that ends as an UPDATE');
	is($shop->query(q{INSERT INTO payment VALUES (:'word', :'word'), ('new', :'word') RETURNING reference}),
		'new', 'a repeated row is skipped');
	is($shop->query(q{SELECT key, payload #>> '{new,note}' FROM outbox.events WHERE topic = 'payments' ORDER BY published_at}),
		"$word|$word\nnew|$word", 'a new one is captured');
	return;
}

sub _tcc
{
	my ($shop) = @_;

	$shop->query('SELECT outbox.adopt_coordinator()');
	is($shop->query(q{SELECT outbox.decide(global_id, 'commit') FROM booking}), 'commit', 'the TCC vote counts');
	like(
		$shop->query(q{
			SELECT outbox.tcc_confirm('seats', payload ->> 'branch_id', payload -> 'params'), outbox.reply(payload)
			FROM outbox.consume('seats')}),
		qr/\Aapply\|/, 'the reservation is confirmed');
	_maintain_until($shop, 'SELECT state FROM outbox.global_transactions', 'finished', 'the transaction finishes');
	return;
}

sub _saga
{
	my ($shop, $word) = @_;

	is($shop->query(q{SELECT outbox.start_saga(:'word', :'word', to_jsonb(:'word'::text)) = saga_id FROM checkout}),
		't', 'the saga is not started twice');
	$shop->query(q{SELECT outbox.reply(payload, true, payload -> 'input') FROM outbox.consume('stock')});
	_maintain_until(
		$shop,
		q{SELECT state, results -> 'ship' FROM checkout, outbox.saga_status(saga_id)},
		qq{completed|{"$word": "$word"}},
		'it runs to its end');
	return;
}

1;
