# What the TAP tests share, on top of PostgreSQL::Test::Cluster.  Every
# function works in the database "postgres" unless it is given another.

package OutboxTest;

use strict;
use warnings;

use Carp;
use Exporter qw(import);
use File::Basename qw(dirname);
use OutboxTest::Session;
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;
use Time::HiRes qw(sleep time);

our @EXPORT_OK = qw(start_node start_standby sql sqlstate fails_with session
  is_portable rewrite_function poll_until poll_sql free_port crash crash_and_restart freeze_wal_writer);
our %EXPORT_TAGS = (all => \@EXPORT_OK);

my $settings = slurp_file(dirname(__FILE__) . '/../postgresql.conf');

# Whether this run tests the portable edition.  sql() then installs that for each CREATE EXTENSION outbox.
sub is_portable
{
	return !!$ENV{OUTBOX_PORTABLE};
}

# rewrite_function(NODE, NAME, OLD, NEW) takes a protection out of the portable edition, which has no injection points.
sub rewrite_function
{
	my ($node, $name, $old, $new) = @_;
	my $source = sql($node, "SELECT pg_get_functiondef('outbox.$name'::regproc)");

	$source =~ s/\Q$old\E/$new/ or croak "outbox.$name does not say \"$old\"";
	sql($node, $source);
	return;
}

# start_node(NAME, conf => TEXT, extension => 0, ...) starts a cluster with the
# extension created.  Other options, such as allows_streaming or extra, go to init.
sub start_node
{
	my ($name, %options) = @_;
	my $conf      = delete $options{conf}      // '';
	my $extension = delete $options{extension} // 1;
	my $node      = PostgreSQL::Test::Cluster->new($name // 'main');

	$node->init(%options);
	$node->append_conf('postgresql.conf', "$settings\n$conf");
	$node->start;
	sql($node, 'CREATE EXTENSION outbox') if $extension;
	return $node;
}

# start_standby(PRIMARY, NAME, conf => TEXT): PRIMARY needs allows_streaming => 1.
sub start_standby
{
	my ($primary, $name, %options) = @_;
	my $standby = PostgreSQL::Test::Cluster->new($name //= 'standby');

	$primary->backup($name);
	$standby->init_from_backup($primary, $name, has_streaming => 1);
	$standby->append_conf('postgresql.conf', $options{conf} // '');
	$standby->start;
	return $standby;
}

# sql(NODE, SQL, db => NAME, user => ROLE) returns what psql -At prints, and dies on an error.
sub sql
{
	my ($node, $sql, %options) = @_;
	my ($output, $errors) = _psql($node, $sql, %options);

	croak "$errors\nwhile running: $sql" if defined $errors;
	return $output;
}

# sqlstate(NODE, SQL, ...) returns the SQLSTATE of the first error, or 00000.
sub sqlstate
{
	my ($node, $sql, %options) = @_;
	my (undef, $errors) = _psql($node, $sql, %options);

	return OutboxTest::Session::sqlstate_in($errors // '');
}

# fails_with(NODE, SQL, SQLSTATE, TEST-NAME, ...) is one test.
sub fails_with
{
	my ($node, $sql, $expected, $name, %options) = @_;

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return is(sqlstate($node, $sql, %options), $expected, $name);
}

# session(NODE, db => NAME, user => ROLE) opens an OutboxTest::Session.
sub session
{
	my ($node, %options) = @_;

	return OutboxTest::Session->new($node->installed_command('psql'), _connstr($node, %options));
}

# poll_until(WHAT, CODE) returns CODE's first true result, and dies if none comes.
sub poll_until
{
	my ($what, $condition) = @_;
	my $deadline = time + $PostgreSQL::Test::Utils::timeout_default;
	my $pause    = 0.005;

	while (time < $deadline)
	{
		my $result = $condition->();

		return $result if $result;
		sleep $pause;
		$pause *= 2 if $pause < 0.1;
	}
	croak "timed out waiting for $what";
}

# poll_sql(NODE, SQL, EXPECTED = 't', ...) waits until SQL gives EXPECTED, through errors too.
sub poll_sql
{
	my ($node, $sql, $expected, %options) = @_;
	my ($output, $errors);

	$expected //= 't';
	my $matches = sub {
		($output, $errors) = _psql($node, $sql, %options);
		return !defined $errors && $output eq $expected;
	};
	return 1 if eval { poll_until('a result', $matches) };
	croak "timed out waiting for \"$expected\" from: $sql\nlast result: " . ($errors // $output);
}

# A loopback port that nothing listens on and no other test of this run holds.
sub free_port
{
	return PostgreSQL::Test::Cluster::get_free_port();
}

# crash(NODE) sends SIGKILL to the server and all its processes, so that none writes anything more.
sub crash
{
	my ($node) = @_;
	my ($postmaster) = slurp_file($node->data_dir . '/postmaster.pid') =~ /^(\d+)/;

	kill STOP => $postmaster;
	my @children = split ' ', (run_command([ 'pgrep', '-P', $postmaster ]))[0];
	kill STOP => @children;
	kill KILL => @children;
	$node->kill9;
	poll_until('the killed server to be gone', sub { !kill 0, $postmaster, @children });
	return;
}

# freeze_wal_writer(NODE) keeps later asynchronous commits in memory, for a crash to take back.
sub freeze_wal_writer
{
	my ($node) = @_;

	kill STOP => sql($node, q{SELECT pid FROM pg_stat_activity WHERE backend_type = 'walwriter'});
	return;
}

sub crash_and_restart
{
	my ($node) = @_;

	crash($node);
	$node->start;
	return;
}

sub _connstr
{
	my ($node, %options) = @_;

	return $node->connstr($options{db} // 'postgres') . ($options{user} ? " user='$options{user}'" : '');
}

# Returns the output, and the error text if psql failed.
sub _psql
{
	my ($node, $sql, %options) = @_;

	$sql =~ s{\bCREATE EXTENSION (?:IF NOT EXISTS )?outbox\b;?}{\n\\i test/portable/install.psql\n}g if is_portable();
	my ($status, $output, $errors) = $node->psql(
		$options{db} // 'postgres', $sql,
		connstr      => _connstr($node, %options),
		extra_params => [ '-v', 'VERBOSITY=verbose' ]);

	return ($output, $status ? $errors : undef);
}

1;
