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
    queue.app.run("DO $$ BEGIN LOOP PERFORM outbox.consume('billing', 10000); EXIT WHEN NOT FOUND; COMMIT; END LOOP; END $$")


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
    idle_cost(bench)
    steady_load(bench)
