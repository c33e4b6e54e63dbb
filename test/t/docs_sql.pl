# The SQL of every page of the manual runs.

use strict;
use warnings;

use File::Find         qw(find);
use OutboxTest         qw(:all);
use OutboxTest::Manual qw(blocks_of blocks_run);
use PostgreSQL::Test::Cluster;
use Test::More;

my @pages = grep { -f } 'README.md';
find(sub { push @pages, $File::Find::name if /\.md$/ }, grep { -d } 'docs', 'examples');

# A cluster for each page: they create roles and prepare transactions, which a database would not keep apart.
my $template = start_node('template', extension => 0);
$template->stop;
$template->backup_fs_cold('empty');

for my $page (sort @pages)
{
	my @blocks = blocks_of($page) or next;
	my $node   = PostgreSQL::Test::Cluster->new($page =~ s/\W/_/gr);

	$node->init_from_backup($template, 'empty');
	$node->start;
	blocks_run($node, @blocks);
	$node->stop('immediate');
	$node->clean_node;
}

done_testing();
