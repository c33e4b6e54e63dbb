# consume() under autocommit is refused in each of the protocols that drivers use.

use strict;
use warnings;

use OutboxTest qw(:all);
use PostgreSQL::Test::Utils;
use Test::More;

my $node   = start_node();
my $script = PostgreSQL::Test::Utils::tempdir() . '/script';
sql($node, q{SELECT outbox.subscribe('s', '{s}'); SELECT outbox.publish('s', to_jsonb(n)) FROM generate_series(1, 5) n});

# Returns what the client wrote to standard error.
sub run_script
{
	my ($protocol, $sql) = @_;

	unlink $script;
	append_to_file($script, "\\set n 1\n$sql\n");
	return (run_command([ 'pgbench', '-n', '-t1', "-M$protocol", "-f$script", $node->connstr('postgres') ]))[1];
}

for my $protocol (qw(simple extended prepared))
{
	like(run_script($protocol, q{SELECT * FROM outbox.consume('s', :n);}), qr/needs a transaction block/, "$protocol: alone");
	is(run_script($protocol, qq{BEGIN;\nSELECT * FROM outbox.consume('s', :n);\nCOMMIT;}), '', "$protocol: in a block");
}
is(sql($node, 'SELECT backlog FROM outbox.subscriptions'), 2, 'only the blocks took events');

like(sql($node, q{EXPLAIN (VERBOSE) WITH batch AS MATERIALIZED (SELECT * FROM outbox.consume('s')) TABLE batch}),
	qr/Function Call: outbox\.consume\('s'::text, 100\)/, 'a call that takes them all is printed as any other');

SKIP:
{
	skip 'MERGE came with PostgreSQL 15', 2 if sql($node, 'SHOW server_version_num') < 150_000;

	my $merge = q{MERGE INTO total USING (VALUES ('a')) new (name) ON total.name = new.name};
	my $insert = q{WHEN NOT MATCHED THEN INSERT VALUES (new.name, 'request', 5)};

	sql($node, q{CREATE TABLE total (name text, request text, v int); SELECT outbox.deduplicate('total', 'request', '{v}')});
	is(sqlstate($node, "$merge $insert"), '00000', 'a MERGE may insert into a deduplicated table');
	fails_with($node, "$merge WHEN MATCHED THEN UPDATE SET v = v + 5 $insert", '0A000', 'but its repeat must not become an update');
}

done_testing();
