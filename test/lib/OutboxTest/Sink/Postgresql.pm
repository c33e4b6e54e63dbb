# The postgresql sink's adapter for OutboxTest::SinkSuite: a second server.

package OutboxTest::Sink::Postgresql;

use strict;
use warnings;

use OutboxTest qw(start_node sql);
use OutboxTest::Relay qw(postgresql_url);

sub new
{
	my ($class) = @_;

	return bless { node => start_node('target', conf => q{outbox.max_payload = '1MB'}) }, $class;
}

sub node
{
	my ($self) = @_;

	return $self->{node};
}

sub url
{
	my ($self) = @_;

	return postgresql_url($self->{node});
}

sub refused_event { return (payload => q{to_jsonb(repeat('x', 2000000))}) }

sub stop
{
	my ($self) = @_;

	return $self->{node}->stop('immediate');
}

sub start
{
	my ($self) = @_;

	return $self->{node}->start;
}

# A new subscription gives the log in its order.
sub received
{
	my ($self) = @_;
	my $rows = sql(
		$self->{node}, q{
		BEGIN;
		SELECT FROM outbox.subscribe('reader', '{*}');
		SELECT id, encode(convert_to(key, 'UTF8'), 'hex'),
		       encode(coalesce(payload_bytes, convert_to(payload::text, 'UTF8')), 'hex')
		FROM outbox.consume('reader', 10000);
		ROLLBACK});

	return map { /^(.+)\|(.*)\|(.*)$/ ? { id => $1, key => $2 eq '' ? undef : pack('H*', $2), body => pack('H*', $3) } : () }
	  split /\n/, $rows;
}

1;
