# --config: routes side by side, SIGHUP, --listen, --rate and --log-format.

use strict;
use warnings;

use Digest::SHA       qw(hmac_sha256);
use HTTP::Tiny        ();
use JSON::PP          ();
use List::Util        qw(all);
use MIME::Base64      qw(encode_base64);
use OutboxTest        qw(:all);
use OutboxTest::Relay qw(:all);
use OutboxTest::Sink::Http;
use PostgreSQL::Test::Utils;
use Test::More;

my $node    = start_node();
my $hook    = OutboxTest::Sink::Http->new;
my $tmp     = PostgreSQL::Test::Utils::tempdir();
my $address = '127.0.0.1:' . free_port();
my $url     = $hook->url;

sub write_file
{
	my ($name, $text) = @_;

	unlink "$tmp/$name";
	append_to_file("$tmp/$name", $text);
	return;
}

sub configure
{
	my ($routes) = @_;

	return write_file('relay.ini', "[relay]\ndatabase = " . $node->connstr('postgres') . "\nlisten = $address\n$routes");
}

sub serve
{
	my ($routes, @flags) = @_;

	configure($routes);
	$hook->forget_requests;
	return OutboxTest::Process->start([ 'outbox-relay', '--config', "$tmp/relay.ini", @flags ]);
}

sub reload
{
	my ($relay, $routes) = @_;
	my $logged = length $relay->messages;

	configure($routes);
	$relay->signal('HUP');
	return poll_until('the reload', sub { substr($relay->messages, $logged) =~ /reloaded/ });
}

sub get
{
	my ($path) = @_;

	return HTTP::Tiny->new->get("http://$address/$path");
}

sub wait_for_metric
{
	my ($sample) = @_;

	poll_until($sample, sub { get('metrics')->{content} =~ /^outbox_relay_\Q$sample\E$/m });
	return pass($sample);
}

sub sent_to
{
	my ($name) = @_;

	return grep { $_->{path} eq "/hook?$name" } $hook->requests;
}

subtest 'routes that fail delay and end no other' => sub {
	my @good = map { "good$_" } 1 .. 20;

	subscribe($node, $_, 'max_attempts => 1') for @good, qw(down slow fatal);
	my $relay = serve(
		join('', map { "[route $_]\nsink = $url?$_\n" } @good, qw(slow missing))
		  . "[route down]\nsink = http://127.0.0.1:@{[ free_port() ]}\n"
		  . "[route fatal]\nsink = @{[ postgresql_url($node) ]}&dbname=nowhere\n",
		qw(--log-format json));

	# More than the relay's whole memory waits behind requests that never end.
	sql($node, q{SELECT outbox.publish('slow', jsonb_build_object('answer', 'hang', 'x', repeat('x', 200000))) FROM generate_series(1, 300)});
	publish_series($node, 'down', 5);
	wait_for_metric('in_flight{route="slow"} 32');
	my %published = map { $_ => [ publish_series($node, $_, 20) ] } @good;

	poll_sql($node, q{SELECT sum(backlog) FROM outbox.subscriptions WHERE name LIKE 'good%'}, '0');
	is_complete_and_ordered([ sent_to($_) ], $published{$_}, "$_ has its events") for @good[ 0, -1 ];
	cmp_ok(sql($node, q{SELECT count(*) FROM pg_stat_activity WHERE application_name = 'outbox-relay'}),
		'<=', 4, 'over four connections at most');

	wait_for_metric($_)
	  for 'events_total{route="good1",outcome="confirmed"} 20', 'lag_seconds_count{route="good1"} 20',
	  'send_seconds_bucket{route="good1",le="+Inf"} 20', 'sink_up{route="good1"} 1',
	  map { qq{sink_up{route="$_"} 0} } qw(down missing fatal);
	is(join(' ', map { get($_)->{status} } qw(healthz readyz other)), '200 200 404', 'the relay is healthy and ready');

	my @lines = map { JSON::PP->new->decode($_) } split /\n/, $relay->messages;
	is_deeply([ sort map { "$_->{route} $_->{level}" } @lines ], [ 'down warning', 'fatal error', 'missing error' ],
		'each fault is one line of JSON');
	ok((all { $_->{time} =~ /^\d{4}-.*Z$/ } @lines), 'with the time');

	sql($node, q{SELECT outbox.publish('good1', '{"answer": "422"}', id => '0190a000-0000-7000-8000-000000000001')});
	$relay->wait_for_log(qr/"route":"good1","event":"0190a000-0000-7000-8000-000000000001"/);
	wait_for_metric('events_total{route="good1",outcome="refused"} 1');

	$node->stop;
	poll_until('the relay to be unready', sub { get('readyz')->{status} == 503 });
	is(get('healthz')->{status}, 200, 'without its database it is healthy but not ready');
	$node->start;
	poll_until('the relay to be ready', sub { get('readyz')->{status} == 200 });
	$relay->signal('INT');
	is($relay->stop, 0, 'it stops cleanly');
};

subtest 'subscriptions that a transaction is changing delay no other' => sub {
	my @locked = map { "locked$_" } 1 .. 4;

	subscribe($node, $_, 'max_attempts => 1') for @locked;
	subscribe($node, "it''s\\free", '', topic => 'free');
	$hook->answer_with('hold');
	publish_series($node, $_, 1) for @locked;
	my $relay     = serve(join '', map { "[route $_]\nsink = $url?route\n" } @locked, "it's\\free");
	my $migration = session($node);

	poll_until('requests in flight', sub { $hook->requests == @locked });
	$migration->query(join ';', 'BEGIN', map { "SELECT outbox.alter_subscription('$_', lanes => 2)" } @locked);
	$hook->answer_with(200);
	poll_sql($node, q{SELECT count(*) > 0 FROM pg_stat_activity WHERE query ~ 'outbox.ack' AND wait_event_type = 'Lock'});
	publish_series($node, 'free', 3);
	wait_until_delivered($node, "it''s\\free");
	$relay->wait_for_log(qr/\[$_\] the subscription is locked/) for @locked;

	$migration->query('COMMIT');
	wait_until_delivered($node, $_) for @locked;
	is(scalar $hook->requests, @locked + 3, 'the others are acked after the commit, and nothing is repeated');
	is($relay->stop,           0,           'the relay stops cleanly');
	unlike($relay->messages, qr/database/, 'and has not blamed the database');
};

subtest 'SIGHUP' => sub {
	my %route = map { $_ => "[route $_]\nsink = $url?$_\nsecret_file = secret\ntopics = $_\n" } qw(kept added removed);
	my $is_signed_with = sub {
		my ($request, $key) = @_;
		my $signed = join '.', @{ $request->{headers} }{qw(webhook-id webhook-timestamp)}, $request->{body};

		return $request->{headers}{'webhook-signature'} eq 'v1,' . encode_base64(hmac_sha256($signed, $key), '');
	};

	write_file('secret', 'whsec_' . encode_base64('old'));
	$hook->answer_with('hold');
	my @kept    = publish_series($node, 'kept',    30, keys => 3);
	my @removed = publish_series($node, 'removed', 4,  keys => 2);
	my @added   = publish_series($node, 'added',   4);
	my $relay   = serve($route{kept} . $route{removed});

	poll_until('requests in flight', sub { $hook->requests == 5 });
	write_file('secret', 'whsec_' . encode_base64('new'));
	reload($relay, $route{kept} . $route{added});
	$hook->answer_with(200);
	wait_until_delivered($node, $_) for qw(kept added);
	poll_sql($node, q{SELECT backlog, retrying, outbox.open_leases(name) FROM outbox.subscriptions WHERE name = 'removed'}, '2|0|0');
	is(scalar sent_to('removed'), 2, 'a removed route finishes what is in flight, and hands back the rest');
	is_complete_and_ordered([ sent_to('added') ], \@added, 'an added route starts');
	is_complete_and_ordered([ sent_to('kept') ],  \@kept,  'a kept one goes on in order');
	is(scalar sent_to('kept'), 30, 'and repeats nothing');
	ok($is_signed_with->((sent_to('kept'))[0], 'old') && $is_signed_with->((sent_to('kept'))[-1], 'new'), 'with the new secret');
	wait_for_metric('events_total{route="kept",outcome="confirmed"} 30');
	poll_until('the removed route to leave the metrics', sub { get('metrics')->{content} !~ /removed/ });

	for my $case ([ "$route{kept}colour = red\n", 'relay.ini:8: unknown key' ],
		[ '', 'has no .route NAME.' ], [ "maintain = on\n$route{kept}", 'changing maintain takes a restart' ])
	{
		reload($relay, $case->[0]);
		like($relay->messages, qr/not reloaded.*$case->[1].*\n\z/, "a bad file is logged: $case->[1]");
	}
	push @added, publish_series($node, 'added', 4);
	wait_until_delivered($node, 'added');
	is_complete_and_ordered([ sent_to('added') ], \@added, 'and leaves the old routes running');

	$hook->forget_requests;
	@kept = ();
	for (1 .. 5)
	{
		push @kept, publish_series($node, 'kept', 100);
		reload($relay, $route{kept});
	}
	wait_until_delivered($node, 'kept');
	is_complete_and_ordered([ $hook->requests ], \@kept, 'reloads under load lose nothing');
	is(scalar $hook->requests, 500, 'and repeat nothing');
	is($relay->stop,           0,   'the relay stops cleanly');
};

subtest 'routes with databases of their own' => sub {
	sql($node, 'CREATE DATABASE other');
	sql($node, 'CREATE EXTENSION outbox', db => 'other');
	my @published = map { publish_series($node, 'shard', 10, db => $_) } qw(postgres other);
	my $routes = "subscription = shard\ntopics = shard\nsink = $url\n[route one]\n[route two]\ndatabase = " . $node->connstr('other');

	is(serve($routes, '--drain')->finish, 0, 'are drained by one relay');
	is_complete_and_ordered([ $hook->received ], \@published, 'with the events of both');
	is(serve("$routes\n[route three]\nsubscription = outbox.x", '--drain')->finish, 3, 'a drain has the code of a route that failed');
};

subtest 'rate' => sub {
	publish_series($node, 'paced', 21, keys => 21);
	is(serve("[route paced]\ntopics = paced\nsink = $url\nrate = 10\n", '--drain')->finish, 0, 'a paced route is drained');

	# A busy machine can only make the last one later, or the first: so measure from the publishing.
	my $published = sql($node, q{SELECT extract(epoch FROM max(published_at)) FROM outbox.events WHERE topic = 'paced'});
	cmp_ok(($hook->requests)[-1]{time} - $published, '>=', 2, 'no faster than its rate');
};

done_testing();
