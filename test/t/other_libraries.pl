# The server loads every library into one namespace, so ours must not share the names of its own functions.

use strict;
use warnings;

use OutboxTest qw(:all);
use Test::More;

# This one brings libuuid, which also has a uuid_generate().
my $node = start_node('main', conf => q{session_preload_libraries = '"uuid-ossp"'});

is(sql($node, "SELECT substr(outbox.publish('t', '1')::text, 15, 1)"), 7, "an event's id is a UUIDv7 beside uuid-ossp");

done_testing();
