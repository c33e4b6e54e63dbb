# Installing a release that is stored in test/upgrade/VERSION, under today's library.

package OutboxTest::Release;

use strict;
use warnings;

use Carp;
use Exporter   qw(import);
use File::Copy qw(move);
use PostgreSQL::Test::Utils;

our @EXPORT_OK = qw(offer_release);

# offer_release(NODE, VERSION) returns the version to give CREATE EXTENSION.  That is a name of its own, as the
# release may be the very version that is installed.  An empty update script leads from it to the real one.
sub offer_release
{
	my ($node, $version) = @_;
	my $script = $node->config_data('--sharedir') . "/extension/outbox--stored-$version";

	# Tests that run side by side share the folder.
	append_to_file("$script.$$", slurp_file("test/upgrade/$version/install.sql"));
	move("$script.$$", "$script.sql") or croak "cannot install release $version: $!";
	append_to_file("$script--$version.sql", '');
	return "stored-$version";
}

1;
