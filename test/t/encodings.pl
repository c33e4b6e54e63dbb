# Every part works in databases that are not UTF8 or that collate by ICU, and
# their work carries on in a UTF8 database restored from their dump.

use strict;
use warnings;

use OutboxTest           qw(:all);
use OutboxTest::Scenario qw(create_roles leave_work_unfinished work_carries_on);
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node('main', extension => 0, extra => [qw(--encoding=UTF8 --no-locale)]);
create_roles($node);
local $ENV{PGCLIENTENCODING} = 'UTF8';

# name, options of CREATE DATABASE, a word that it can hold
my @databases = (
	[ latin1    => q{ENCODING 'LATIN1'},    'café' ],
	[ win1251   => q{ENCODING 'WIN1251'},   'заказ' ],
	[ euc_jp    => q{ENCODING 'EUC_JP'},    '注文' ],
	[ sql_ascii => q{ENCODING 'SQL_ASCII'}, 'café' ]);

# This order ignores case, accents and punctuation, and reads digits as numbers.
push @databases, [ icu => q{LOCALE_PROVIDER icu ICU_LOCALE 'de-u-ks-level1-ka-shifted-kn'}, 'Straße' ]
  if $node->pg_version >= 15 && sql($node, q{SELECT count(*) FROM pg_collation WHERE collprovider = 'i'});

sub keys_are_compared_by_byte
{
	my ($db, $word) = @_;
	my $keys = "unnest('{a1,A1,a01,a-1,$word,$word.}'::text[]) AS key";

	is( sql($node, "SELECT bool_and(outbox.receive('twins', key, '1')), max(outbox.next_version('twins', key)) FROM $keys",
			db => $db),
		't|1', "$db: keys that only sort alike stay apart");
	return;
}

sub relay_sends_utf8
{
	my ($db, $word) = @_;

	sql($node, qq{SELECT outbox.publish('relayed', '"$word"', '$word', '$word')}, db => $db);
	delete local $ENV{PGCLIENTENCODING};
	my ($line) = run_command(
		[ 'outbox-relay', '--database', $node->connstr($db), qw(--subscription relay --topics relayed --sink stdout --drain) ]);
	like($line, qr/"type":"$word".*"partitionkey":"$word".*"data":"$word"/, "$db: the relay sends UTF-8");
	return;
}

for my $database (@databases)
{
	my ($db, $options, $word) = @$database;

	sql($node, "CREATE DATABASE $db TEMPLATE template0 $options; CREATE DATABASE ${db}_as_utf8");
	sql($node, 'CREATE EXTENSION outbox', db => $db);
	leave_work_unfinished($node, db => $db, word => $word);

	my ($dump) = run_command([ 'pg_dump', '--encoding=UTF8', $node->connstr($db) ]);
	sql($node, $dump, db => "${db}_as_utf8");

	work_carries_on($node, $_, db => $_, word => $word) for $db, "${db}_as_utf8";
	keys_are_compared_by_byte($db, $word);
	relay_sends_utf8($db, $word);
}

# No relay could read these, so they are not stored.
sql($node, q{CREATE DATABASE win1252 TEMPLATE template0 ENCODING 'WIN1252'});
sql($node, 'CREATE EXTENSION outbox', db => 'win1252');
for my $db (qw(win1252 sql_ascii))
{
	for my $arguments (
		q{bad, '1'}, q{'t', to_jsonb(bad)}, q{'t', jsonb_build_object(bad, 1)},
		q{'t', '1', key => bad}, q{'t', '1', type => bad}, q{'t', '1', headers => jsonb_build_object('h', bad)})
	{
		fails_with($node, "SELECT outbox.publish($arguments) FROM chr(157) bad",
			'22P05', "$db: no UTF-8 form in publish($arguments)", db => $db);
	}
}

done_testing();
