# The reference names everything that a user can call, read, set or be told, and \df+ and \dv+ have something to show.

use strict;
use warnings;

use JSON::PP   qw(decode_json);
use OutboxTest qw(:all);
use PostgreSQL::Test::Utils;
use Test::More;

my $node      = start_node();
my $reference = join "\n", map { slurp_file($_) } glob 'docs/reference/*.md';

# Each name must stand as code or in a heading: "release" or "events" in a sentence documents nothing.
my $code = join "\n", $reference =~ /(^```.*?^```|^#+ [^\n]*|`[^`]+`)/msg;

sub all_documented
{
	my ($what, @names) = @_;

	ok(@names > 0, "there are $what");
	is(join(' ', grep { $code !~ /(?<![\w-])\Q$_\E(?![\w-])/ } @names), '', "no $what are missing from docs/reference");
	return;
}

sub column
{
	my ($sql) = @_;

	return split /\n/, sql($node, $sql);
}

my $functions = q{pg_proc WHERE pronamespace = 'outbox'::regnamespace};
my $views     = q{pg_class WHERE relnamespace = 'outbox'::regnamespace AND relkind = 'v'};

all_documented('functions', column("SELECT DISTINCT proname FROM $functions AND proname !~ '^_'"));
all_documented('views',     column("SELECT relname FROM $views AND relname !~ '^_'"));
all_documented('SQLSTATEs',
	map { tr/', //dr } slurp_file('src/core/errors.h') =~ /MAKE_SQLSTATE\(([^)]+)\)/g);

# The settings that drive injection points exist in test builds only.
all_documented('settings', column(q{LOAD 'outbox'; SELECT name FROM pg_settings WHERE name ~ '^outbox\.(?!test_)'}));

my ($help) = run_command([ 'outbox-relay', '--help' ]);
all_documented('relay flags',     $help =~ /(--[a-z][a-z-]+)/g);
all_documented('relay variables', $help =~ /\b(OUTBOX_[A-Z_]+)/g);

is(sql($node, "SELECT oid::regprocedure FROM $functions AND obj_description(oid, 'pg_proc') IS NULL"),
	'', 'every function has a comment');
is(sql($node, "SELECT relname FROM $views AND obj_description(oid, 'pg_class') IS NULL"),
	'', 'every view has a comment');

my $meta    = decode_json(slurp_file('META.json'));
my $version = sql($node, q{SELECT extversion FROM pg_extension WHERE extname = 'outbox'});
is($meta->{version},                   $version, 'META.json has the version of the control file');
is($meta->{provides}{outbox}{version}, $version, 'and provides that version');

done_testing();
