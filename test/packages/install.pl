# Installed from each kind of package, away from the checkout, the extension and
# the relay run the README's example.  scripts/test-packages makes the packages.

use strict;
use warnings;

use File::Find         qw(find);
use JSON::PP           qw(decode_json);
use OutboxTest         qw(:all);
use OutboxTest::Manual qw(blocks_of blocks_run);
use PostgreSQL::Test::Utils;
use Test::More;

my $root      = $ENV{OUTBOX_ROOT};
my $work      = PostgreSQL::Test::Utils::tempdir();
my ($archive) = glob "$ENV{TMPDIR}/outbox-*.zip";
my ($deb)     = glob "$ENV{TMPDIR}/postgresql-*-outbox_*.deb";

sub installed_files
{
	my @files;

	find(sub { push @files, $File::Find::name unless -d }, $root);
	return [ sort @files ];
}

sub example_runs
{
	my ($name) = @_;
	my $node = start_node($name, extension => 0);

	blocks_run($node, blocks_of('README.md'));

	my $id = sql($node, q{SELECT outbox.publish('packages', '{"ok": true}')});
	command_like(
		[
			'outbox-relay', '--database', $node->connstr('postgres'),
			qw(--subscription packages --topics packages --sink stdout --drain)
		],
		qr/\Q$id\E/,
		"$name: the relay delivers");
	is(sql($node, q{LOAD 'outbox'; SELECT name FROM pg_settings WHERE name ~ '^outbox.test_'}),
		'', "$name: there are no injection points");
	$node->stop;
	return;
}

sub source_works
{
	my ($name, $source) = @_;
	my $before = installed_files();
	my @make   = ('make', '-C', $source, "-j$ENV{JOBS}", "DESTDIR=$root");

	command_ok([@make],               "$name: make");
	command_ok([ @make, 'install' ], "$name: make install");
	example_runs($name);

	my $node = start_node("${name}_check", extension => 0);
	local @ENV{qw(PGHOST PGPORT)} = ($node->host, $node->port);
	command_ok([ @make, 'installcheck', 'REGRESS=publish', 'ISOLATION=version' ], "$name: make installcheck");
	$node->stop;

	command_ok([ @make, 'uninstall' ], "$name: make uninstall");
	is_deeply(installed_files(), $before, "$name: nothing is left after it");
	return;
}

is(scalar(grep { m{/outbox[^/]*$} } @{ installed_files() }), 0, 'the server starts out without the extension');

system_or_bail('unzip', '-q', $archive, '-d', $work);
my ($unpacked) = glob "$work/outbox-*";
my $meta = decode_json(slurp_file("$unpacked/META.json"));

ok($meta->{$_}, "META.json has $_, as PGXN requires") for qw(abstract license maintainer meta-spec name provides version);
is($unpacked, "$work/$meta->{name}-$meta->{version}", 'the archive has one folder, named as META.json says');
ok(-f "$unpacked/$meta->{provides}{outbox}{$_}", "the $_ that META.json names is in the archive") for qw(file docfile);
source_works('archive', $unpacked);

system_or_bail('git', 'clone', '--quiet', "file://$ENV{TMPDIR}/outbox.git", "$work/clone");
source_works('git', "$work/clone");

command_like([ 'dpkg-deb', '--field', $deb, 'Depends' ], qr/^postgresql-\d+, .*libpq5/, 'deb: it names what it needs');
command_ok([ 'dpkg-deb', '--extract', $deb, $root ], 'deb: it unpacks');
example_runs('deb');

done_testing();
