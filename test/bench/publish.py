"""Publishing: time in the server beside its peers, with many subscriptions, and one event a transaction."""
from functools import partial

from harness.queues import ORDER, Bare, Consume, HandWritten, PgQ


def in_the_server(bench):
    count = bench.scaled(10_000)
    queues = [kind(bench) for kind in (Consume, PgQ, HandWritten, Bare)]
    ours, pgq, by_hand, bare = bench.rounds(*(partial(queue.writes, count) for queue in queues), turns=8)
    bench.faster('publish', ours.time, PgQ.name, pgq.time, at_least=2.5, headline=True)
    bench.faster('publish', ours.time, HandWritten.name, by_hand.time, at_least=1.25, headline=True)
    bench.costs('publish', ours.time, Bare.name, bare.time, at_most=1.3)
    bench.costs('publish, WAL', ours.wal, HandWritten.name, by_hand.wal, unit='bytes')


def with_subscriptions(bench):
    count = bench.scaled(10_000)
    none, many = Consume(bench), Consume(bench)
    none.db.admin.run("SELECT outbox.unsubscribe('billing')")
    many.db.admin.run("SELECT outbox.subscribe('team-' || i, '{orders}') FROM generate_series(2, 100) i")
    alone, shared = bench.rounds(partial(none.writes, count), partial(many.writes, count), turns=8)
    bench.costs('publish, 100 subscriptions', shared.time, 'none', alone.time, at_most=1.1)
    bench.costs('publish, 100 subscriptions, WAL', shared.wal, 'none', alone.wal, unit='bytes', at_most=1.01)


def one_event_a_transaction(bench, fsync):
    db = bench.database(Bare.setup)
    db.cluster.set('fsync', fsync)
    scripts = f"SELECT outbox.publish('orders', '{ORDER}', 'order-1')", f"INSERT INTO bare VALUES ('{ORDER}')"
    for clients in (1, 4, 16):
        # About a second's worth on any disk, so that a new backend's first call counts for little.
        transactions = bench.scaled(1e6 / db.pgbench(scripts[1], clients, 500 * clients))
        ours, bare = bench.rounds(*(partial(db.pgbench, script, clients, transactions) for script in scripts))
        bench.rate(f'publish and commit, pgbench -c {clients}, fsync {fsync}', 1e6 / ours, Bare.name, 1e6 / bare,
                   at_least=0.9, headline=clients == 4 and fsync == 'on')


def run(bench):
    in_the_server(bench)
    with_subscriptions(bench)
    one_event_a_transaction(bench, 'off')
    one_event_a_transaction(bench, 'on')
