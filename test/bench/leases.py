"""Many workers on one subscription, and answering a lease in parts."""
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from harness.queues import BATCH, ORDER

EVEN_KEYS = 'floor(random() * 1000)'
ZIPF_KEYS = 'floor(power(1000, random()))'

WORKER = f"""
    SELECT count(*) AS n, coalesce(min(delivery_id::text), '') AS delivery FROM (
        SELECT delivery_id, payload::text FROM outbox.lease('s', {BATCH}) OFFSET 0) batch \\gset
    \\if :n
    SELECT outbox.ack(:delivery::uuid);
    \\endif
"""


def slow_jobs(bench):
    jobs, seconds = 50, 2 * min(1, bench.scale)
    db = bench.database(f"""
        SELECT outbox.subscribe('s', '{{t}}');
        SELECT outbox.publish('t', '1', n::text) FROM generate_series(1, {jobs}) n""")

    def work(connection):
        while not (delivery := connection.value("SELECT delivery_id FROM outbox.lease('s', 1)")):
            connection.run("SELECT outbox.wait('s')")
        time.sleep(seconds)
        connection.run('SELECT outbox.ack(%s)', delivery)
        connection.close()

    workers = [db.connect() for _ in range(jobs)]
    started = time.perf_counter()
    with ThreadPoolExecutor(jobs) as pool:
        list(pool.map(work, workers))
    bench.figure(f'{jobs} jobs of {seconds:g} s, {jobs} workers', time.perf_counter() - started, 's',
                 at_most=seconds + 1)


class Workers:
    def __init__(self, bench, lanes, keys, clients):
        self.db = bench.database(f"SELECT outbox.subscribe('s', '{{t}}', lanes => {lanes})")
        self.keys, self.clients = keys, clients

    def backlog(self):
        return self.db.admin.value('SELECT backlog FROM outbox.subscriptions')

    def rate(self, batches):
        """Events a second, from a backlog that does not run out."""
        wanted = batches * BATCH * 3 // 2
        self.db.admin.run(f"SELECT count(outbox.publish('t', '{ORDER}', {self.keys}::text))"
                          ' FROM generate_series(1, %s)', wanted - self.backlog())
        self.db.admin.run('VACUUM')
        each = self.db.pgbench(WORKER, self.clients, batches)
        return (wanted - self.backlog()) / (each * batches / 1e6)


def many_workers(bench, fsync):
    batches = 8 * bench.scaled(250 if fsync == 'off' else 50, least=4)
    setups = [Workers(bench, 1, EVEN_KEYS, 8), Workers(bench, 8, EVEN_KEYS, 8),
              Workers(bench, 1, ZIPF_KEYS, 8), Workers(bench, 1, ZIPF_KEYS, 1)]
    setups[0].db.cluster.set('fsync', fsync)
    one_lane, eight_lanes, zipf, zipf_alone = bench.rounds(*(partial(setup.rate, batches) for setup in setups))
    setups[0].db.cluster.set('fsync', 'off')
    bench.rate(f'8 workers on one lane, 1,000 keys, fsync {fsync}', one_lane, '8 lanes', eight_lanes, at_least=0.7)
    bench.rate(f'8 workers on one lane, Zipf keys, fsync {fsync}', zipf, 'one worker', zipf_alone, at_least=1)


def single_acks(bench):
    db = bench.database("SELECT outbox.subscribe('s', '{t}')")
    app = db.connect()

    def ack_each(count):
        app.run("SELECT count(outbox.publish('t', '1', n::text)) FROM generate_series(1, %s) n", count)
        batch = app.rows("SELECT delivery_id, id FROM outbox.lease('s', %s, '1 hour') ORDER BY random()", count)
        return app.measure(count, lambda: [app.run('SELECT outbox.ack(%s, ARRAY[%s]::uuid[])', *row) for row in batch])

    few = bench.scaled(500)
    small, large = bench.rounds(partial(ack_each, few), partial(ack_each, 10 * few))
    bench.costs(f'one ack of a batch of {10 * few:,}', large.time, f'of {few:,}', small.time, at_most=1.5)
    bench.figure(f'one ack of a batch of {10 * few:,}, WAL', large.wal, 'bytes', at_most=1000)


def hot_key(bench, batches):
    """Microseconds for each batch."""
    db = bench.database("SELECT outbox.subscribe('s', '{t}')")
    app, holder = db.connect(), db.connect()
    holder.run('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1')
    app.run("SELECT count(outbox.publish('t', '1', 'hot')) FROM generate_series(0, %s)", (batches + 1) * BATCH // 2)

    # A second worker finds the key busy, and so moves all of its events to the key's queue.
    first = app.value("SELECT delivery_id FROM outbox.lease('s', 1)")
    while app.value("SELECT outbox.wait('s', '0')"):
        app.run("SELECT FROM outbox.lease('s')")
    app.run('SELECT outbox.release(%s)', first)
    cost = app.loop(batches, f"""
        SELECT min(delivery_id::text), array_agg(id) INTO delivery, ids FROM outbox.lease('s', {BATCH}); COMMIT;
        PERFORM outbox.ack(delivery, ids[1:{BATCH // 2}]), outbox.release(delivery); COMMIT""",
                    declare='delivery uuid; ids uuid[];')
    holder.close()
    return cost.time


def run(bench):
    slow_jobs(bench)
    many_workers(bench, 'off')
    many_workers(bench, 'on')
    single_acks(bench)
    few = bench.scaled(500)
    bench.costs(f'a hot key under an old snapshot, half acked and half released, each of {10 * few:,} batches',
                hot_key(bench, 10 * few), f'of {few:,}', hot_key(bench, few), at_most=1.5)
