# Installing, repeating, updating and removing the portable edition, and its interface beside the extension's.

use strict;
use warnings;

use OutboxTest qw(:all);
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node('main', extension => 0);
my $file = slurp_file('build/outbox-portable.sql');
my ($version) = $file =~ /^-- The portable edition of outbox ([\d.]+):/;
my @as_owner = (db => 'managed', user => 'owner');

# The quotes keep sql() from installing the portable edition in its place.
my $create_extension = 'CREATE EXTENSION "outbox"';

sql($node, 'CREATE ROLE owner LOGIN; CREATE ROLE other LOGIN; CREATE DATABASE managed OWNER owner');
sql($node, $create_extension);
command_ok([ qw(psql -X -1 -v ON_ERROR_STOP=1 -f build/outbox-portable.sql), $node->connstr('managed') . ' user=owner' ],
	'the owner of a database installs it with psql');
is(sql($node, 'SELECT outbox._portable_version()', @as_owner), $version, 'it records its version');

my $catalog = <<'SQL';
SELECT oid, xmin FROM pg_proc WHERE pronamespace = 'outbox'::regnamespace
UNION ALL SELECT oid, xmin FROM pg_class WHERE relnamespace = 'outbox'::regnamespace ORDER BY 1
SQL
sql($node, q{SELECT outbox.subscribe('s', '{t}'), outbox.publish('t', '1'), outbox.grant_access('other', 'admin')}, @as_owner);
my $before = sql($node, $catalog, @as_owner);
is(sql($node, "SET search_path = mine; BEGIN; $file; SHOW search_path", @as_owner), 'mine', 'the file leaves search_path alone');
sql($node, $file, @as_owner);
is(sql($node, $catalog, @as_owner), $before, 'and changes nothing when it is run again');
fails_with($node, $file, '42501', 'another role cannot run it', db => 'managed', user => 'other');

sql($node, $file =~ s/\Q$version\E/99.0.0/gr, @as_owner);
is(sql($node, q{SELECT outbox._portable_version(), payload FROM outbox.lease('s')}, db => 'managed', user => 'other'),
	'99.0.0|1', 'a later file updates it, and keeps the events and grants');
fails_with($node, $file, '55000', 'an older one is refused', @as_owner);

fails_with($node, $create_extension, '42710', 'the extension is refused over it', db => 'managed');
fails_with($node, $file,             '42710', 'and it is refused over the extension');

my %interface = (
	function => <<~'SQL',
		SELECT format('%s(%s) %s: %s', proname, pg_get_function_arguments(oid), pg_get_function_result(oid), obj_description(oid))
		FROM pg_proc WHERE pronamespace = 'outbox'::regnamespace AND proname !~ '^_'
		SQL
	'view and type' => <<~'SQL');
		SELECT format('%s: %s', relname, string_agg(attname || ' ' || atttypid::regtype, ', ' ORDER BY attnum))
		FROM pg_class c JOIN pg_attribute ON attrelid = c.oid
		WHERE relnamespace = 'outbox'::regnamespace AND relname !~ '^_' AND (relkind = 'c' OR reloptions && '{security_barrier=true}')
		GROUP BY relname
		SQL
my $manual = slurp_file('docs/portable.md');
for my $kind (sort keys %interface)
{
	my %of_extension = map { $_ => 1 } split /\n/, sql($node, $interface{$kind});

	is(join("\n", grep { !delete $of_extension{$_} } split /\n/, sql($node, $interface{$kind}, @as_owner)),
		'', "each $kind is the same as the extension's");

	my @lacking = grep { !/saga|tcc|global|reply|coordinat|resolve|enlist|vote|decide|prepared|branch|reservation/ }
	  map { /^(\w+)/ } sort keys %of_extension;
	is(join(' ', grep { $manual !~ /`$_`/ } @lacking), '', 'and the manual names those that it lacks');
}

sql($node, 'CREATE TABLE t (id int); SELECT outbox.capture($$t$$); SET client_min_messages = warning; DROP SCHEMA outbox CASCADE', @as_owner);
is(sql($node, q{INSERT INTO t VALUES (1); DROP TABLE t; SELECT count(*) FROM pg_depend WHERE objid >= 16384}, @as_owner),
	0, 'dropping the schema removes all of it');
sql($node, 'CREATE SCHEMA outbox CREATE TABLE mine ()', @as_owner);
fails_with($node, $file, '42P06', "it does not move into somebody's schema", @as_owner);

done_testing();
