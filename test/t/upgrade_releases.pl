# Every release stored in test/upgrade/VERSION can be brought to this version:
# by ALTER EXTENSION UPDATE, and by restoring its dump.  See CONTRIBUTING.md.

use strict;
use warnings;

use File::Basename       qw(basename dirname);
use OutboxTest           qw(:all);
use OutboxTest::Release  qw(offer_release);
use OutboxTest::Scenario qw(create_roles work_carries_on);
use PostgreSQL::Test::Utils;
use Test::More;

my $node      = start_node('main', extension => 0);
my $work      = PostgreSQL::Test::Utils::tempdir();
my $databases = 0;

sub new_database
{
	my ($sql) = @_;
	my $db = 'db' . ++$databases;

	sql($node, "CREATE DATABASE $db");
	sql($node, $sql, db => $db, user => 'shop');
	return $db;
}

# Only for pg_upgrade does pg_dump spell out an extension's members.  What it adds holds OIDs.
sub definition
{
	my ($db) = @_;
	my ($dump, $errors) = run_command([ qw(pg_dump --schema-only --binary-upgrade), $node->connstr($db) ]);

	BAIL_OUT($errors) if $errors;
	$dump =~ s/^(?:\\(?:un)?restrict |SELECT pg_catalog\.binary_upgrade_|SET relfrozenxid |WHERE oid = '\d+').*\n//mg;
	return $dump . sql(
		$node, q{
		SELECT dumped::regclass::text, condition
		FROM pg_extension, unnest(extconfig, extcondition) AS config (dumped, condition) ORDER BY 1},
		db => $db);
}

sub differences
{
	my @dbs = @_;

	append_to_file("$work/$_", definition($_)) for grep { !-e "$work/$_" } @dbs;
	return (run_command([ 'diff', '-U1', map { "$work/$_" } @dbs ]))[0];
}

create_roles($node);
my $fresh    = new_database('CREATE EXTENSION outbox');
my @releases = map { basename(dirname($_)) } glob 'test/upgrade/*/data.sql';
ok(@releases > 0, 'a release is stored');

for my $version (@releases)
{
	my $stored = offer_release($node, $version);
	my $update = 'ALTER EXTENSION outbox UPDATE';
	my $dump   = slurp_file("test/upgrade/$version/data.sql");

	is(differences(new_database("CREATE EXTENSION outbox VERSION '$stored'; $update"), $fresh),
		'', "$version, updated, equals a fresh installation")
	  or diag "Put the change in src/upgrade/$version too.";

	my $updated = new_database(($dump =~ s/^(CREATE EXTENSION .* outbox);$/$1 VERSION '$stored';/mr) . $update);
	work_carries_on($node, "the data of $version, updated", db => $updated);
	work_carries_on($node, "the dump of $version, restored", db => new_database($dump));
}

# What an update script could get wrong.
for my $mistake (
	'ALTER TABLE outbox.intervention ALTER reason SET NOT NULL',
	'ALTER TABLE outbox.intervention ADD gone int; ALTER TABLE outbox.intervention DROP gone',
	'CREATE INDEX ON outbox.intervention (role)',
	'ALTER FUNCTION outbox.digest VOLATILE',
	'ALTER VIEW outbox.events RESET (security_barrier)',
	'GRANT SELECT ON outbox.intervention TO PUBLIC',
	'COMMENT ON FUNCTION outbox.digest IS NULL',
	'ALTER EXTENSION outbox DROP FUNCTION outbox.digest',
	q{UPDATE pg_extension SET extcondition[1] = 'WHERE false' WHERE extname = 'outbox'})
{
	isnt(differences(new_database("CREATE EXTENSION outbox; $mistake"), $fresh), '', "the comparison notices: $mistake");
}

done_testing();
