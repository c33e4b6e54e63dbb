# Runs the fenced sql blocks of each page of the manual, in order, on a cluster of the page's own.
# A block marked "sql no-run" is left out.  One marked "sql fails" must end in an error.

use strict;
use warnings;

use File::Find qw(find);
use OutboxTest qw(:all);
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

sub blocks_of
{
	my ($page) = @_;
	my $text = slurp_file($page);
	my @blocks;

	while ($text =~ /^([ \t]*)```sql\b[ ]*([^\n]*)\n(.*?)^\1```/msg)
	{
		my ($mark, $sql, $start) = ($2, $3, $-[0]);

		next if $mark eq 'no-run';
		push @blocks, { sql => $sql, fails => $mark eq 'fails', line => 1 + substr($text, 0, $start) =~ tr/\n// };
	}
	return @blocks;
}

my @pages = grep { -f } 'README.md';
find(sub { push @pages, $File::Find::name if /\.md$/ }, grep { -d } 'docs', 'examples');

# Pages create roles and prepare transactions, which a fresh database would not keep apart.
my $template = start_node('template', extension => 0);
$template->stop;
$template->backup_fs_cold('empty');

for my $page (sort @pages)
{
	my @blocks = blocks_of($page) or next;
	my $node   = PostgreSQL::Test::Cluster->new($page =~ s/\W/_/gr);

	$node->init_from_backup($template, 'empty');
	$node->start;
	sql($node, 'CREATE EXTENSION outbox') unless grep { $_->{sql} =~ /^\s*CREATE EXTENSION outbox\b/mi } @blocks;

	my $reader = session($node);
	for my $block (@blocks)
	{
		my $failed = $reader->sqlstate($block->{sql}) ne '00000';

		next if ok($failed == $block->{fails}, "$page:$block->{line} " . ($block->{fails} ? 'fails' : 'runs'));
		diag($reader->messages);
		last;
	}
	$reader->quit;
	$node->stop('immediate');
	$node->clean_node;
}

done_testing();
