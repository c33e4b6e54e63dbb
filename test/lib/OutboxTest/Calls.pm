# A call with valid arguments for each function and procedure in schema outbox.

package OutboxTest::Calls;

use strict;
use warnings;

use Exporter qw(import);

our @EXPORT_OK = qw(every_call);

# Arguments are checked before permissions, so each needs a valid value: by its name, or else by its type.
my $uuid     = '00000000-0000-7000-8000-000000000000';
my %value_of = (
	action     => 'retry',
	capability => 'monitor',
	command    => qq({"command_id": "c", "reply_to": "outbox.replies.r", "issued_at": "2020-01-01T00:00:00Z",
		"phase": "action", "saga_id": "$uuid", "step_id": "$uuid"}),
	grantee    => 'bystander',
	names      => '*',
	outcome    => 'abort',
	protocol   => '2pc',
	steps      => '[{"name": "s", "action": {"topic": "t"}}]',
	bigint     => '1',
	boolean    => 'true',
	bytea      => 'x',
	integer    => '1',
	interval   => '1s',
	jsonb      => '{}',
	name       => 'x',
	'name[]'   => '{x}',
	regclass   => 'shared',
	text       => 'x',
	'text[]'   => '{x}',
	uuid       => $uuid,
	'uuid[]'   => "{$uuid}",
	'outbox.message' => '(,t,k,,,,,1,,,)',
	'timestamp with time zone' => '2020-01-01');

sub call_of
{
	my ($name, $kind, $signature) = @_;
	my @arguments;

	for my $argument (grep { !/ DEFAULT |^OUT / } split /, /, $signature // '')
	{
		my ($label, $type) = $argument =~ /^(?:IN )?"?(\w+)"? (.+)$/;
		my $value = $value_of{ $label eq 'name' ? $type : $label } // $value_of{$type} // die "no value for $argument\n";

		push @arguments, "'$value'::$type";
	}
	return { name => $name, sql => ($kind eq 'p' ? 'CALL' : 'SELECT') . " outbox.$name(" . join(', ', @arguments) . ')' };
}

# The portable edition's internal functions are left to test/portable/portable_trust.pl.
# every_call(SESSION) returns a hash with "name" and "sql" for each.  The calls name a role bystander and a table shared.
sub every_call
{
	my ($client) = @_;

	return map { call_of(split /\|/) } split /\n/, $client->query(<<~'SQL');
		SELECT proname, prokind, pg_get_function_arguments(oid) FROM pg_proc
		WHERE pronamespace = 'outbox'::regnamespace AND prorettype::regtype::text !~ 'trigger|internal'
			AND (proname !~ '^_' OR to_regproc('outbox._portable_version') IS NULL)
		SQL
}

1;
