"""How soon wait() wakes a consumer, and what an idle one costs."""
import math
import random
import time
from concurrent.futures import ThreadPoolExecutor

from harness.queues import Consume


def publish_after(connection, pauses):
    """Each payload is the time at which its statement was sent, so a delay includes the publish and its commit."""
    due = time.monotonic()
    for pause in pauses:
        due += pause
        time.sleep(max(0, due - time.monotonic()))
        connection.run("SELECT outbox.publish('orders', %s)", str(time.monotonic()))


def delays(queue, pauses):
    """Milliseconds until wait() returned, in order, for each event that was sent before it did."""
    found, left = [], len(pauses)
    with ThreadPoolExecutor() as pool:
        publishing = pool.submit(publish_after, queue.db.connect(), pauses)
        while left > 0 and queue.app.value("SELECT outbox.wait('billing')"):
            woken = time.monotonic()
            rows = queue.app.rows("BEGIN; SELECT payload FROM outbox.consume('billing')")
            sent = [float(payload) for payload, in rows]
            queue.app.run('COMMIT')
            found += [(woken - at) * 1000 for at in sent if at < woken]
            left -= len(sent)
        publishing.result()
    assert left == 0, f'wait() timed out with {left} events to come'
    return sorted(found)


def report(bench, work, ordered, at_most):
    bench.figure(f'wake-up {work}, median', ordered[len(ordered) // 2], 'ms')
    bench.figure(f'wake-up {work}, p99', ordered[math.ceil(0.99 * len(ordered)) - 1], 'ms', at_most=at_most)


def many_idle_waiters(bench):
    """Each transaction that ends makes every waiter look again."""
    seconds = bench.scaled(10, least=2)
    db = bench.database("SELECT outbox.subscribe('idle', '{nothing}', lanes => 256)")
    waiters = [db.connect() for _ in range(80)]

    def wait_out(waiter):
        before = waiter.cpu_seconds()
        for _ in range(2):
            assert not waiter.value("SELECT outbox.wait('idle', make_interval(secs => %s))", seconds / 2)
        return waiter.cpu_seconds() - before

    with ThreadPoolExecutor(len(waiters) + 1) as pool:
        publishing = pool.submit(publish_after, db.connect(), [0.01] * (100 * seconds))
        used = sum(pool.map(wait_out, waiters))
        publishing.result()
    bench.figure('80 idle waiters on 256 lanes, beside 100 unrelated commits a second', 100 * used / seconds,
                 '% of a core', at_most=25)


def run(bench):
    queue = Consume(bench)
    report(bench, 'at 1,000 events a second', delays(queue, [0.001] * bench.scaled(5000)), at_most=10)

    # Uneven pauses meet the poll at every point of its cycle.
    chance = random.Random(1)
    pauses = [chance.uniform(0.3, 0.4) for _ in range(bench.scaled(100))]
    report(bench, 'after idleness', delays(queue, pauses), at_most=5)

    seconds, before = bench.scaled(5), queue.app.cpu_seconds()
    assert not queue.app.value("SELECT outbox.wait('billing', make_interval(secs => %s))", seconds)
    bench.figure('an idle wait', 100 * (queue.app.cpu_seconds() - before) / seconds, '% of a core', at_most=1)
    many_idle_waiters(bench)
