# "make demo" tells its story with the right numbers.

use strict;
use warnings;

use IPC::Run;
use OutboxTest qw(:all);
use Test::More;

my $node = start_node();
local @ENV{qw(PGHOST PGPORT PGDATABASE)} = ($node->host, $node->port, 'postgres');

ok(IPC::Run::run(['examples/demo/run'], '>&', \my $story), 'the demo runs to its end');
is(join(' ', $story =~ /^ balance \n-+\n +(\d+)$/mg), '100 90 90 120', 'the balance at each point');
is(join(' ', $story =~ /\{"balance": (\d+)\}/g), '70 70 120 120', 'each repeat gets the first result');
like($story,   qr/ERROR:  OB001/,      'another amount is refused');
unlike($story, qr/^ order-2 +\|/m,     'the order that rolled back has no event');
like($story,   qr/^ count \n-+\n +1$/m, 'the second database has the order once');
like($story,   qr/^signature ok: 'order-1' \{"amount": 30\}$/m, 'the webhook gets it, signed');

done_testing();
