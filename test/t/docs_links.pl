# The manual's links lead somewhere, and the tests that it names exist.

use strict;
use warnings;

use File::Basename qw(dirname);
use File::Find     qw(find);
use PostgreSQL::Test::Utils;
use Test::More;

sub prose { my ($page) = @_; return slurp_file($page) =~ s/^```.*?^```//msgr }

sub leads_somewhere
{
	my ($page, $link)   = @_;
	my ($file, $anchor) = split /#/, $link;
	my $target = $file eq '' ? $page : dirname($page) . "/$file";

	return -e $target if !defined $anchor || !-f $target;
	return grep { lc(s/[^\w -]//gr) =~ tr/ /-/r eq $anchor } prose($target) =~ /^#+ (.*)$/mg;
}

my @pages = glob '*.md';
find(sub { push @pages, $File::Find::name if /\.md$/ }, 'docs', 'examples');

for my $page (sort @pages)
{
	my @links = grep { !m{^https?://} } prose($page) =~ /\]\(([^)]+)\)/g or next;

	is(join(' ', grep { !leads_somewhere($page, $_) } @links), '', "the links of $page");
}

my %exists = map { m{([^/]+)\.\w+$} => 1 } glob 'sql/*.sql test/specs/*.spec test/t/*.pl test/model/*.pml';
my @named  = map { /`(\w+)`/g } slurp_file('docs/guarantees.md') =~ /^\|.*\|(.*)\|$/mg;
cmp_ok(scalar @named, '>', 0, 'the guarantees name tests');
is(join(' ', grep { !$exists{$_} } @named), '', 'which exist');

done_testing();
