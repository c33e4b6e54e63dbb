# The Django project in examples/django: its tests, its migrations and its worker, all as an ordinary role.

use strict;
use warnings;

use IPC::Run;
use OutboxTest qw(:all);
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node('main', extension => 0, conf => 'outbox.maintenance_worker = on');
sql($node, slurp_file('examples/django/setup.sql'));

# Returns whether the command worked, and what it printed.
sub manage
{
	my (@arguments) = @_;
	local @ENV{qw(PGHOST PGPORT PGUSER PYTHONDONTWRITEBYTECODE)} = ($node->host, $node->port, 'shop', 1);
	my $worked = IPC::Run::run([ '/usr/bin/python3', 'examples/django/manage.py', @arguments ], '>&', \my $output);

	return ($worked, $output);
}

sub works
{
	my ($name, @arguments) = @_;
	my ($worked, $output) = manage(@arguments);

	ok($worked, $name) or diag($output);
	return $output;
}

like(works('its tests pass', qw(test shop --noinput)), qr/^Ran 20 tests/m, 'under both kinds of test case');
works('its migrations match its models', qw(makemigrations --check --dry-run));
works('they run', 'migrate');
works('an order is placed, and repeated', qw(shell -c), <<'PYTHON');
from django.test import Client
for _ in range(2):
    Client().post("/orders", {"item": "tea"}, "application/json", HTTP_HOST="localhost", HTTP_IDEMPOTENCY_KEY="k")
PYTHON
works('the worker runs', qw(send_receipts --drain));
is(sql($node, 'SELECT text FROM shop_receipt', db => 'shop'), 'Thank you for ordering tea.', 'and sends one receipt');

sql($node, 'CREATE OR REPLACE FUNCTION outbox.reset() RETURNS void LANGUAGE sql AS $$ $$', db => 'shop_template');
like((manage(qw(test shop --noinput)))[1], qr/^FAILED/m, 'without reset, the keys of one test break the next');

done_testing();
