# The extension stops nobody from dumping the schema, and an admin can dump the data.

use strict;
use warnings;

use OutboxTest qw(:all);
use OutboxTest::Release qw(offer_release);
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node('main', extension => 0);
sql($node, 'CREATE ROLE owner LOGIN; CREATE ROLE keeper LOGIN; CREATE ROLE backup');

# The dump, or nothing if pg_dump fails.
sub dump_as
{
	my ($role, $db, @options) = @_;
	my ($dump) = run_command([ 'pg_dump', '-U', $role, @options, $node->connstr($db) ]);

	return $dump =~ /database dump complete/ ? $dump : '';
}

my $release = offer_release($node, '0.1.0');
my $set_up  = q{SELECT outbox.grant_access('keeper', 'admin'), outbox.publish('t', '"the payload"'); GRANT SELECT ON outbox.event TO backup;};
my %make    = (
	fresh   => "CREATE EXTENSION outbox; $set_up",
	updated => "CREATE EXTENSION outbox VERSION '$release'; SELECT outbox.publish('t', '\"the payload\"');"
	  . q{INSERT INTO outbox.access_grant VALUES ('keeper', 'admin', '*'); GRANT SELECT ON outbox.event TO backup;}
	  . 'ALTER EXTENSION outbox UPDATE');

for my $db (sort keys %make)
{
	sql($node, "CREATE DATABASE $db OWNER owner");
	sql($node, $make{$db}, db => $db);
	like(dump_as('owner', $db, '--schema-only'), qr/CREATE EXTENSION/, "$db: the owner can dump the schema");
	is(dump_as('owner', $db), '', "$db: but not the events");

	my $dump = dump_as('keeper', $db);
	like($dump, qr/the payload/,                                     "$db: an admin can");
	like($dump, qr/GRANT SELECT ON TABLE outbox.event TO keeper/, "$db: and can again after a restore");
	like($dump, qr/GRANT SELECT ON TABLE outbox.event TO backup/, "$db: what the DBA granted is kept");

	sql($node, q{SELECT outbox.revoke_access('keeper', 'admin')}, db => $db);
	fails_with($node, 'TABLE outbox.event', '42501', "$db: the privilege goes with the capability", db => $db, user => 'keeper');
}

is(sqlstate($node, q{SELECT outbox.grant_access('keeper', 'admin'); DROP ROLE keeper}, db => 'fresh'),
	'00000', 'an admin can be dropped');

done_testing();
