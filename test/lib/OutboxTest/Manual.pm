# Runs the fenced sql blocks of a page of the manual, in order, in one connection.
# A block marked "sql no-run" is left out.  One marked "sql fails" must end in an error.

package OutboxTest::Manual;

use strict;
use warnings;

use Exporter   qw(import);
use OutboxTest qw(session sql);
use PostgreSQL::Test::Utils;
use Test::More;

our @EXPORT_OK = qw(blocks_of blocks_run);

sub blocks_of
{
	my ($page) = @_;
	my $text = slurp_file($page);
	my @blocks;

	while ($text =~ /^([ \t]*)```sql\b[ ]*([^\n]*)\n(.*?)^\1```/msg)
	{
		my ($mark, $sql, $start) = ($2, $3, $-[0]);
		my $line = 1 + substr($text, 0, $start) =~ tr/\n//;

		push @blocks, { sql => $sql, fails => $mark eq 'fails', place => "$page:$line" } if $mark ne 'no-run';
	}
	return @blocks;
}

# One test a block, up to the first that fails.  Creates the extension unless a block does.
sub blocks_run
{
	my ($node, @blocks) = @_;

	sql($node, 'CREATE EXTENSION outbox') unless grep { $_->{sql} =~ /^\s*CREATE EXTENSION outbox\b/mi } @blocks;

	my $reader = session($node);
	for my $block (@blocks)
	{
		my $failed = $reader->sqlstate($block->{sql}) ne '00000';

		next if ok($failed == $block->{fails}, "$block->{place} " . ($block->{fails} ? 'fails' : 'runs'));
		diag($reader->messages);
		last;
	}
	$reader->quit;
	return;
}

1;
