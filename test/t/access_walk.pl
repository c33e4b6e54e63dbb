# Every object in the schema, tried by a role with no grant and by a role with each capability.
# The objects come from the catalog, and a function that is not listed here must need admin.

use strict;
use warnings;

use List::Util qw(any);
use OutboxTest qw(:all);
use OutboxTest::Calls qw(every_call);
use Test::More;

my @capabilities = qw(publish consume claim saga coordinate monitor);
my %may_call     = (
	publish => [qw(publish publish_bytes cancel_delayed import_event next_version)],
	consume => [qw(consume process lease ack nack release extend wait wait_any peek reply),
		qw(open_leases rewinds topics failed_events lease_errors)],
	claim   => [
		qw(claim complete extend_claim abandon once lookup receive receive_version reset_stream),
		qw(tcc_try tcc_reject tcc_confirm tcc_cancel saga_enter saga_leave reply)
	],
	saga       => [qw(start_saga signal_saga saga_reply cancel_saga saga_status)],
	coordinate => [qw(begin_global enlist vote decide resolve)],
	monitor    => [qw(trace)]);
push @{ $may_call{$_} }, qw(digest await_durable why_unreadable) for @capabilities;
push @{ $may_call{$_} }, qw(reset run_sagas assert_finished) for grep { $_ ne 'monitor' } @capabilities;

my $node = start_node('main', extension => 0);

# Default privileges, generous or stingy, must make no difference.
sql($node, <<'SQL');
CREATE ROLE no_grant;
CREATE ROLE bystander;
CREATE ROLE has_admin;
ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO no_grant, PUBLIC;
ALTER DEFAULT PRIVILEGES GRANT ALL ON SEQUENCES TO no_grant, PUBLIC;
ALTER DEFAULT PRIVILEGES GRANT ALL ON SCHEMAS TO no_grant, PUBLIC;
ALTER DEFAULT PRIVILEGES GRANT ALL ON FUNCTIONS TO no_grant;
ALTER DEFAULT PRIVILEGES REVOKE ALL ON FUNCTIONS FROM PUBLIC;
CREATE EXTENSION outbox;
SELECT outbox.grant_access('has_admin', 'admin');

-- Every role owns this table, so that only the capability is in question.
CREATE ROLE table_owner ROLE no_grant, has_admin;
CREATE TABLE shared (x int PRIMARY KEY);
ALTER TABLE shared OWNER TO table_owner;
SQL
sql($node, join '', map { "CREATE ROLE has_$_ IN ROLE table_owner; SELECT outbox.grant_access('has_$_', '$_');" } @capabilities);

my $client    = session($node);
my $functions = q{pg_proc p WHERE pronamespace = 'outbox'::regnamespace};
my $relations = q{pg_class WHERE relnamespace = 'outbox'::regnamespace};

sub rows
{
	my ($sql) = @_;

	return map { [ split /\|/ ] } split /\n/, $client->query($sql);
}

sub is_refused
{
	my ($role, $sql) = @_;
	my $refused = $client->sqlstate("SET ROLE $role; " . ($sql =~ /^CALL/ ? $sql : "BEGIN; $sql; ROLLBACK")) eq '42501';

	$client->query('RESET ROLE');
	return $refused;
}

# Those of the calls that the role is wrongly allowed, or wrongly refused.
sub wrong_answers
{
	my ($role, $allowed, @calls) = @_;

	return join "\n", map { "$_->{sql}: " . ($allowed->($_) ? 'refused' : 'not refused') }
	  grep { !is_refused($role, $_->{sql}) == !$allowed->($_) } @calls;
}

# Whoever may update a deduplicated table calls _row_arrived, which tells nothing and changes no data.
my @calls = grep { $_->{name} ne '_row_arrived' } every_call($client);
my @public_calls = grep { $_->{name} !~ /^_/ } @calls;
my @reads        = map { ({ sql => "SELECT * FROM outbox.$_->[0]" }, { sql => "SELECT count(*) FROM outbox.$_->[0]" }) }
  rows("SELECT relname FROM $relations AND relkind = 'v' AND relname !~ '^_'");

# In the portable edition anybody may attach a trigger function; test/portable/portable_trust.pl shows that it gains nothing.
my @triggers = is_portable() ? () : map { +{ sql => "CREATE TRIGGER t BEFORE INSERT ON shared FOR EACH ROW EXECUTE FUNCTION outbox.$_->[0]()" } }
  rows("SELECT proname FROM $functions AND prorettype = 'trigger'::regtype");

cmp_ok(scalar @calls, '>', 15, 'the walk finds the functions');
cmp_ok(scalar @reads, '>', 8,  'and the views');
is(wrong_answers('no_grant',  sub { 0 }, @calls, @reads, @triggers), '', 'a role with no grant can use none of them');
is(wrong_answers('has_admin', sub { 1 }, @calls, @reads), '', 'an admin can use them all');
for my $capability (@capabilities)
{
	my $listed = sub {
		my ($call) = @_;
		return any { $_ eq $call->{name} } @{ $may_call{$capability} };
	};

	is(wrong_answers("has_$capability", $listed, @public_calls), '', "$capability opens its own functions and no others");
	is(wrong_answers("has_$capability", sub { $capability eq 'monitor' }, @reads),
		'', "$capability opens " . ($capability eq 'monitor' ? 'every' : 'no') . ' view');
}

my %must_be_empty = (
	'no table or internal view can be read' => <<~"SQL",
		SELECT relname FROM $relations AND relkind NOT IN ('c', 'S') AND (relkind <> 'v' OR relname ~ '^_')
			AND has_any_column_privilege('no_grant', oid, 'SELECT')
		SQL
	'nothing can be written' => <<~"SQL",
		SELECT relname FROM $relations AND (has_any_column_privilege('no_grant', oid, 'INSERT, UPDATE, REFERENCES')
			OR has_table_privilege('no_grant', oid, 'DELETE, TRUNCATE, TRIGGER'))
		SQL
	'no sequence can be used' => <<~"SQL",
		SELECT relname FROM $relations
			AND CASE WHEN relkind = 'S' THEN has_sequence_privilege('no_grant', oid, 'USAGE, UPDATE') END
		SQL
	'nothing can be created in the schema' => q{SELECT 1 WHERE has_schema_privilege('no_grant', 'outbox', 'CREATE')},
	'only the portable edition has SECURITY DEFINER functions, and they pin search_path' => <<~"SQL",
		SELECT proname FROM $functions AND prosecdef
			AND NOT (prolang = (SELECT oid FROM pg_language WHERE lanname = 'plpgsql')
				AND coalesce(proconfig, '{}') && '{"search_path=pg_catalog, pg_temp"}')
		SQL
	'every public view is a security barrier' => <<~"SQL",
		SELECT relname FROM $relations AND relkind = 'v' AND relname !~ '^_'
			AND NOT coalesce(reloptions, '{}') && '{security_barrier=true}'
		SQL
	'the extension has nothing outside its schema' => <<~'SQL');
		SELECT o.identity FROM pg_depend, pg_identify_object(classid, objid, objsubid) o
		WHERE deptype = 'e' AND refobjid = (SELECT oid FROM pg_extension WHERE extname = 'outbox')
			AND o.type <> 'event trigger' AND o.schema IS DISTINCT FROM 'outbox'
		SQL
is($client->query($must_be_empty{$_}), '', $_) for sort keys %must_be_empty;

# Each backend remembers its role's grants.
my $lookup = q{SELECT outbox.lookup('x', 'x')};
$client->query('SET ROLE bystander');
is($client->sqlstate($lookup), '42501', 'a connection is refused');
sql($node, q{SELECT outbox.grant_access('bystander', 'claim')});
is($client->sqlstate($lookup), '00000', 'gains a grant that another gives');
sql($node, q{SELECT outbox.revoke_access('bystander', 'claim')});
is($client->sqlstate($lookup), '42501', 'and loses it again');

done_testing();
