# Each recipe in examples/drivers tells the same story, directly and through PgBouncer, and its traps are real.

use strict;
use warnings;

use OutboxTest qw(:all);
use OutboxTest::Pooler;
use OutboxTest::Process;
use PostgreSQL::Test::Utils;
use Test::More;

my $story = <<'TEXT';
order 1 placed
order 1 rolled back
charge 'a' of 30: balance 70
charge 'b' of 5: balance 65
charge 'a' of 30: balance 70
charge 'a' of 31: HTTP 422
charge '' of 1: HTTP 400
shipping order 1: tea, cup
TEXT

# A trap is a piece of the recipe, the mistake to put in its place, and what the server then says.
my @recipes = (
	{
		file    => 'with_psycopg.py',
		command => ['/usr/bin/python3'],
		traps   => [ [ 'Jsonb(items)', 'psycopg.types.json.Json(items)', qr/outbox.publish\(unknown, json,.*does not exist/ ] ]
	},
	{
		file    => 'with_sqlalchemy.py',
		command => ['/usr/bin/python3'],
		traps   => [ [ 'CAST(:ids AS uuid[])', ':ids::uuid[]', qr/syntax error at or near ":"/ ] ]
	},
	{
		file    => 'with_node_postgres.js',
		command => ['node'],
		traps   => [ [ 'JSON.stringify(items)', 'items', qr/invalid input syntax for type json/ ] ]
	},
	{
		file    => 'WithJdbc.java',
		command => [qw(java --class-path /usr/share/java/postgresql.jar)],
		traps   => [
			[ '?::jsonb, key', '?, key', qr/outbox.publish\(unknown, character varying,.*does not exist/ ],
			[ '?::interval',   '?',      qr/outbox.lease\(.*character varying\) does not exist/ ],
			[ '?::uuid',       '?',      qr/outbox.ack\(character varying,.*does not exist/ ]
		]
	});

# JDBC cannot use a Unix socket.
my $node   = start_node('main', extension => 0, conf => q{listen_addresses = '127.0.0.1'});
my $pooler = OutboxTest::Pooler->start('*' => $node->connstr . ' user=shop');
my $runs   = 0;

# Runs a program to its end against a new database, and returns both.
sub run_recipe
{
	my ($recipe, $file, $port) = @_;
	my $db = 'shop' . ++$runs;

	sql($node, "CREATE DATABASE $db");
	sql($node, slurp_file('examples/drivers/schema.sql'), db => $db);

	my @url     = $file =~ /\.java$/ ? "jdbc:postgresql://127.0.0.1:$port/$db?user=shop&prepareThreshold=0" : ();
	my $program = OutboxTest::Process->start([ @{ $recipe->{command} }, $file, @url ],
		env => { PGHOST => '127.0.0.1', PGPORT => $port, PGUSER => 'shop', PGDATABASE => $db, NODE_PATH => 'examples/drivers/node_modules' });
	$program->finish;
	return ($program, $db);
}

for my $recipe (@recipes)
{
	my $file = "examples/drivers/$recipe->{file}";

	for my $way ([ directly => $node->port ], [ 'through PgBouncer' => $pooler->port ])
	{
		my ($program, $db) = run_recipe($recipe, $file, $way->[1]);

		is($program->finish . "\n" . $program->output, "0\n$story", "$recipe->{file} runs $way->[0]") or diag($program->messages);
		is( sql($node, 'SELECT balance, (SELECT count(*) FROM outbox.events), backlog FROM account, outbox.subscriptions', db => $db),
			'65|1|0',
			'each charge was made once, and the one event is acked');
	}
	for my $trap (@{ $recipe->{traps} })
	{
		my ($piece, $mistake, $error) = @$trap;
		my $copy = PostgreSQL::Test::Utils::tempdir() . "/$recipe->{file}";

		append_to_file($copy, slurp_file($file) =~ s/\Q$piece\E/$mistake/r);
		like((run_recipe($recipe, $copy, $node->port))[0]->messages, $error, "it needs $piece");
	}
}

command_ok(
	[ qw(javac -Xlint:all -Werror -d), PostgreSQL::Test::Utils::tempdir(), 'examples/drivers/WithJdbc.java' ],
	'the Java compiles without a warning');

done_testing();
