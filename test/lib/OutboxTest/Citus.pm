# A Citus cluster of a coordinator and workers, each on a private socket.

package OutboxTest::Citus;

use strict;
use warnings;

use Exporter qw(import);
use OutboxTest qw(:all);
use Test::More;

our @EXPORT_OK = qw(start_cluster start_citus_node add_worker on_each worker_of move_shard);

sub start_citus_node
{
	my ($name, %options) = @_;
	my $node = start_node($name, extension => 0, conf => <<~'CONF' . ($options{conf} // ''));
		shared_preload_libraries = citus
		outbox.maintenance_worker = on
		wal_level = logical
		max_wal_senders = 10
		citus.shard_count = 4
		citus.node_conninfo = ''
		citus.recover_2pc_interval = 200ms
		CONF

	# A shard move has the node connect to itself.
	$node->append_conf('postgresql.conf', sprintf q{citus.local_hostname = '%s'}, $node->host);
	$node->reload;
	return $node;
}

sub add_worker
{
	my ($coordinator, $worker) = @_;

	sql($worker,      'CREATE EXTENSION citus');
	sql($coordinator, sprintf q{SELECT citus_add_node('%s', %d)}, $worker->host, $worker->port);
	return $worker;
}

# start_cluster(before => SQL, conf => TEXT) returns the coordinator and two workers, which all have the extension.
# "before" runs on the coordinator while it has outbox and not yet Citus.
sub start_cluster
{
	my (%options) = @_;
	my ($coordinator, @workers) = map { start_citus_node($_, %options) } qw(coordinator worker1 worker2);

	sql($coordinator, "CREATE EXTENSION outbox; $options{before}") if $options{before};
	sql($coordinator, sprintf q{CREATE EXTENSION citus; SELECT citus_set_coordinator_host('%s', %d)},
		$coordinator->host, $coordinator->port);
	add_worker($coordinator, $_) for @workers;
	sql($coordinator, 'CREATE EXTENSION IF NOT EXISTS outbox');
	note 'Citus ', sql($coordinator, q{SHOW citus.version});
	return ($coordinator, @workers);
}

# on_each(SQL, NODE...) joins the nodes' answers with " / ".
sub on_each
{
	my ($sql, @nodes) = @_;

	return join ' / ', map { sql($_, $sql) =~ tr/\n/ /r } @nodes;
}

# worker_of(COORDINATOR, TABLE, TENANT, WORKER...) is the one of the workers that has the tenant's shard.
sub worker_of
{
	my ($coordinator, $table, $tenant, @workers) = @_;
	my $port = sql($coordinator,
		"SELECT nodeport FROM citus_shards WHERE shardid = get_shard_id_for_distribution_column('$table', $tenant)");

	return (grep { $_->port == $port } @workers)[0];
}

# move_shard(COORDINATOR, TABLE, TENANT, FROM, TO) moves the tenant's shard while writes go on.
sub move_shard
{
	my ($coordinator, $table, $tenant, @ends) = @_;

	sql($coordinator, sprintf q{SELECT citus_move_shard_placement(get_shard_id_for_distribution_column('%s', %d),
		'%s', %d, '%s', %d, 'force_logical')}, $table, $tenant, map { ($_->host, $_->port) } @ends);
	return;
}

1;
