"""The whole pipeline with fsync on: 8 publishers of one event a transaction, workers, and purging.

Each queue runs flat out for two minutes, and then for 20 seconds at half of the rate that it reached.  Each waits
for work and removes old events in its own way, at its default pace.  Events are kept for 10 seconds.
"""
import statistics
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from harness.peers import Pgmq, PgQue, available_peers
from harness.queues import ORDER, Lease
from harness.retention import fast_vacuumed_cluster

SLOW = True

PUBLISHERS = 8
MOST_AT_ONCE = 1000


class Outbox(Lease):
    """`publish` is a pgbench script.  take() does one round of a worker, and returns each event's delay."""

    name = 'outbox'
    setup = Lease.setup + "; SELECT outbox.set_event_retention('10s')"
    publish = f"\\set key random(1, 1000)\nSELECT outbox.publish('orders', '{ORDER}', 'order-' || :key::int)"
    workers = 2

    def __init__(self, bench, db):
        db.admin.run(self.setup)
        super().__init__(bench, db)

    @staticmethod
    def take(worker):
        rows = worker.rows("SELECT date_part('epoch', published_at), delivery_id, payload"
                           f" FROM outbox.lease('billing', {MOST_AT_ONCE})")
        received = time.time()
        if rows:
            worker.run('SELECT outbox.ack(%s)', rows[0][1])
        if len(rows) < MOST_AT_ONCE:
            worker.run("SELECT outbox.wait('billing', '0.2s')")
        return [received - row[0] for row in rows]

    def chores(self):
        self.db.admin.run("CALL outbox.maintain('1s')")


class PgmqPipeline(Pgmq):
    publish = f"SELECT pgmq.send('orders', '{ORDER}'::jsonb)"
    workers = 2

    @staticmethod
    def take(worker):
        rows = worker.rows("SELECT date_part('epoch', enqueued_at), msg_id, message"
                           f" FROM pgmq.read_with_poll('orders', 30, {MOST_AT_ONCE}, 1)")
        received = time.time()
        if rows:
            worker.run("SELECT pgmq.delete('orders', %s::bigint[])", [row[1] for row in rows])
        return [received - row[0] for row in rows]

    def chores(self):
        """Autovacuum does them all."""
        time.sleep(0.1)


class PgQuePipeline(PgQue):
    """A consumer has one batch at a time, so a second worker would have nothing to do."""

    after_install = PgQue.after_install + "SELECT pgque.set_queue_config('orders', 'rotation_period', '10s')"
    publish = f"SELECT pgque.send('orders', '{ORDER}'::text)"
    workers = 1

    @staticmethod
    def take(worker):
        rows = worker.rows("SELECT date_part('epoch', created_at), batch_id, payload"
                           " FROM pgque.receive('orders', 'billing', 1000000)")
        received = time.time()
        if rows:
            worker.run('SELECT pgque.ack(%s)', rows[0][1])
        else:
            time.sleep(0.005)
        return [received - row[0] for row in rows]

    def chores(self):
        for _ in range(10):
            self.db.admin.run('SELECT pgque.ticker()')
            time.sleep(0.1)
        self.db.admin.run('SELECT pgque.maint()')
        self.db.admin.run('SELECT pgque.maint_rotate_tables_step2()')


class Outcome(NamedTuple):
    rate: float     # events that reached a worker, a second
    wal: float      # bytes for each of them
    p99: float      # milliseconds from the call that published an event until a worker had it


def run_for(queue, seconds, rate=None):
    stop = threading.Event()
    delays: list[float] = []

    def work(worker):
        while not stop.is_set():
            delays.extend(queue.take(worker))

    def do_chores():
        while not stop.is_set():
            queue.chores()

    def publish():
        subprocess.run(['pgbench', '--no-vacuum', '--protocol=prepared', '--file=-', f'--client={PUBLISHERS}',
                        f'--time={seconds}', *([f'--rate={rate}'] if rate else []), queue.db.conninfo()],
                       input=queue.publish, text=True, stdout=subprocess.DEVNULL, check=True)

    with ThreadPoolExecutor(queue.workers + 1) as pool:
        running = [pool.submit(do_chores), *(pool.submit(work, queue.db.connect()) for _ in range(queue.workers))]
        try:
            whole = queue.app.measure(1, publish)
            measured = list(delays)

            # What is left over would delay the next run.
            count = -1
            while count < len(delays):
                count = len(delays)
                time.sleep(0.5)
        finally:
            stop.set()
        for task in running:
            task.result()
    return Outcome(len(measured) * 1e6 / whole.time, whole.wal / len(measured),
                   statistics.quantiles(measured, n=100)[98] * 1000)


def measure(bench, kind):
    cluster = fast_vacuumed_cluster(bench)
    cluster.set('fsync', 'on')
    queue = kind(bench, cluster.database())
    full = run_for(queue, bench.scaled(120, least=2))
    half = run_for(queue, bench.scaled(20, least=2), rate=full.rate / 2)
    bench.clusters.pop().stop()
    return full._replace(p99=half.p99)


def run(bench):
    peers = available_peers(bench, 'the whole pipeline', (PgmqPipeline, PgQuePipeline))
    ours = measure(bench, Outbox)
    bench.figure('the whole pipeline', ours.rate, '/s')
    for kind in peers:
        theirs = measure(bench, kind)
        bench.rate('the whole pipeline', ours.rate, kind.name, theirs.rate, at_least=1.5, headline=True)
        bench.costs('the whole pipeline, WAL for each event', ours.wal, kind.name, theirs.wal, unit='bytes')
        bench.faster('p99 from publishing to a worker, at half load', ours.p99, kind.name, theirs.p99,
                     unit='ms', at_least=1)
