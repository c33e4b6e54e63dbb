# A short round of "make torture": each kind of fault once, and the checker's own check.

use strict;
use warnings;

exec 'test/torture/run', '--faults', 8, '--logs', $ENV{TESTLOGDIR} or die "cannot run test/torture/run: $!\n";
