# The reference's test vectors hold in every kind of database encoding.

use strict;
use warnings;

use Digest::SHA qw(sha256_hex);
use OutboxTest  qw(:all);
use PostgreSQL::Test::Utils;
use Test::More;

my @vectors = map { [/^\| `(.+)` \| `([0-9a-f ]+)` \| `([0-9a-f]{64})` \|$/] } grep { /`[0-9a-f]{64}`/ }
  split /\n/, slurp_file('docs/reference/idempotency.md');
my @digests = map { $_->[2] } @vectors;

cmp_ok(scalar @vectors, '>', 10, 'the reference has vectors');
is_deeply([ map { sha256_hex(pack 'H*', $_->[1] =~ tr/ //dr) } @vectors ], \@digests, 'each digest is that of its bytes');

my $node    = start_node('main', extension => 0);
my $queries = join '', map { "SELECT encode(outbox.digest('$_->[0]'), 'hex');" } @vectors;
for my $encoding (qw(UTF8 LATIN1 EUC_JP SQL_ASCII))
{
	sql($node, qq{CREATE DATABASE "$encoding" ENCODING '$encoding' LOCALE 'C' TEMPLATE template0});
	is_deeply([ split /\n/, sql($node, "\\encoding UTF8\nCREATE EXTENSION outbox; $queries", db => $encoding) ],
		\@digests, "outbox.digest agrees in $encoding");
}

done_testing();
