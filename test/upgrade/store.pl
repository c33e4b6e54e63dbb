# Writes this version's install script and a dump of the scenario to the results, for "make upgrade-data".

use strict;
use warnings;

use File::Copy           qw(copy);
use File::Path           qw(make_path);
use OutboxTest           qw(:all);
use OutboxTest::Scenario qw(create_roles leave_work_unfinished);
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node('main', extension => 0);
create_roles($node);
sql($node, 'CREATE EXTENSION outbox', user => 'shop');
leave_work_unfinished($node);

my $version = sql($node, q{SELECT extversion FROM pg_extension WHERE extname = 'outbox'});
my $folder  = "$ENV{OUTBOX_RESULTS}/release";
make_path($folder);

# Comments name the server's version, and older releases of psql do not know \restrict.
my ($dump) = run_command([ 'pg_dump', $node->connstr('postgres') ]);
ok($dump =~ /database dump complete/, 'the data is dumped');
append_to_file("$folder/data.sql", $dump =~ s/^(?:--.*|\\(?:un)?restrict .*)?(?:\n|\z)//mgr);
ok(copy($node->config_data('--sharedir') . "/extension/outbox--$version.sql", "$folder/install.sql"),
	'the install script is copied');

done_testing();
