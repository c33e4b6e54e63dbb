"""Purging events: its rate, the tables' size under a steady load, and its cost when nothing is due."""
from functools import partial
from typing import NamedTuple

from harness import retention
from harness.queues import BATCH, Consume
from key_purge import receive, stored_keys


class Rates(NamedTuple):
    purged: float
    written: float


def stored_events(db):
    return db.admin.value('SELECT count(*) FROM outbox.event')


def consume_all(queue):
    queue.app.run("DO $$ BEGIN LOOP PERFORM outbox.consume('billing', 10000);"
                  " EXIT WHEN NOT FOUND; COMMIT; END LOOP; END $$")


def purge_rate(bench):
    count = bench.scaled(50_000)

    def write_and_purge():
        queue = Consume(bench)
        queue.db.admin.run("SELECT outbox.set_event_retention('1 microsecond')")
        written = queue.writes(count)
        consume_all(queue)
        purged = queue.db.admin.measure(count, partial(retention.maintain, queue.db))
        assert stored_events(queue.db) == 0
        return Rates(1e6 / purged.time, 1e6 / written.time)

    rates, = bench.rounds(write_and_purge)
    bench.rate('purging events', rates.purged, 'publishing them', rates.written, at_least=1)


def purge_cost(bench, subscriptions):
    """Microseconds for each event, when each tenant has a subscription and ten events that it need not read."""
    db = bench.database()
    count = 10 * subscriptions
    db.admin.run("SELECT count(outbox.publish('tenant.' || n %% %s || '.orders', '1')) FROM generate_series(1, %s) n",
                 subscriptions, count)
    for first in range(0, subscriptions, 500):
        db.admin.run("SELECT count(outbox.subscribe('tenant ' || n, ARRAY['tenant.' || n || '.*'], 'now'))"
                     ' FROM generate_series(%s, %s) n', first, min(first + 500, subscriptions) - 1)
    db.admin.run("SELECT outbox.set_event_retention('1 microsecond')")
    assert stored_events(db) == count
    cost = db.admin.measure(count, partial(retention.maintain, db))
    assert stored_events(db) == 0
    return cost.time


def many_subscriptions(bench):
    few = bench.scaled(1000)
    bench.costs(f'purging an event, with {10 * few:,} subscriptions', purge_cost(bench, 10 * few),
                f'with {few:,}', purge_cost(bench, few), at_most=1.5)


def behind_a_paused_subscription(bench):
    count = bench.scaled(50_000)
    queue = Consume(bench)
    queue.db.admin.run("SELECT outbox.set_event_retention('1 microsecond'), outbox.subscribe('paused', '{other}'),"
                       " outbox.alter_subscription('paused', paused => true)")
    queue.db.admin.run("SELECT count(outbox.publish('other', '1')) FROM generate_series(1, %s)", count)
    written = queue.writes(count)
    consume_all(queue)
    purged = queue.db.admin.measure(count, partial(retention.maintain, queue.db))
    assert stored_events(queue.db) == count
    bench.rate('purging events behind as many that a paused subscription is owed', 1e6 / purged.time,
               'publishing them', 1e6 / written.time, at_least=1)


def idle_cost(bench):
    count = bench.scaled(1_000_000)
    queue = Consume(bench)
    queue.writes(count)
    consume_all(queue)
    receive(queue.app, 'payments', 0, count)
    retention.idle_cost(bench, queue.db, f'{count:,} events and as many keys')
    assert stored_events(queue.db) == stored_keys(queue.db) == count


def steady_load(bench):
    queue = Consume(bench, retention.fast_vacuumed_cluster(bench).database(Consume.setup))
    queue.db.admin.run('SELECT outbox.set_event_retention(make_interval(secs => %s))', retention.WINDOW_SECONDS)
    batches = bench.scaled(10)
    retention.steady_load(bench, queue.db, 'events', batches * BATCH, lambda _: queue.reads(batches))


def run(bench):
    purge_rate(bench)
    many_subscriptions(bench)
    behind_a_paused_subscription(bench)
    idle_cost(bench)
    steady_load(bench)
