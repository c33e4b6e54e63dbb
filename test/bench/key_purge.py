"""Purging idempotency keys: its rate, the tables' size under a steady load, and its cost when nothing is due."""
import statistics
import time

from claim import key_for

WINDOWS = 10
TICKS_PER_WINDOW = 10


def receive(app, scope, first, count):
    return app.loop(count, f"PERFORM outbox.receive('{scope}', {key_for(f'{first} + i')}, '{{}}')")


def stored_keys(db):
    return db.admin.value('SELECT count(*) FROM outbox.idempotency_key')


def purge_rate(bench, work, retention):
    """Keys are written under `retention`, which decides whether the purge index or the sweep finds them."""
    count = bench.scaled(50_000)

    def write_and_purge():
        db = bench.database()
        db.admin.run("SELECT outbox.set_retention('payments', %s)", retention)
        written = receive(db.connect(), 'payments', 0, count)
        db.admin.run("SELECT outbox.set_retention('payments', '1 microsecond')")
        purged = db.admin.measure(count, lambda: db.admin.run('CALL outbox.maintain()'))
        assert stored_keys(db) == 0
        return 1e6 / purged.time, 1e6 / written.time

    purged, written = map(statistics.median, zip(*(write_and_purge() for _ in range(bench.round_count))))
    bench.rate(work, purged, 'writing them', written, at_least=1)


def idle_cost(bench):
    count = bench.scaled(1_000_000)
    empty, full = bench.database(), bench.database()
    receive(full.connect(), 'payments', 0, count)

    def rounds_of_maintenance(db):
        return db.admin.measure(50, lambda: [db.admin.run('CALL outbox.maintain()') for _ in range(50)])

    little, much = bench.rounds(lambda: rounds_of_maintenance(empty), lambda: rounds_of_maintenance(full))
    assert stored_keys(full) == count
    bench.costs(f'idle maintain, {count:,} keys', much.time, 'no keys', little.time, at_most=2)


def steady_load(bench):
    """Autovacuum is sped up along with the retention."""
    window, count = 2.0, bench.scaled(1000)
    db = bench.cluster(autovacuum='on', autovacuum_naptime='1s').database()
    app = db.connect()
    db.admin.run("SELECT outbox.set_retention('payments', make_interval(secs => %s))", window)
    started, sizes = time.monotonic(), []
    for tick in range(WINDOWS * TICKS_PER_WINDOW):
        time.sleep(max(0, started + tick * window / TICKS_PER_WINDOW - time.monotonic()))
        receive(app, 'payments', tick * count, count)
        db.admin.run('CALL outbox.maintain()')
        sizes.append(db.admin.value("SELECT pg_total_relation_size('outbox.idempotency_key')") / 2**20)
    half = len(sizes) // 2
    bench.costs(f'size of keys, {count * TICKS_PER_WINDOW:,} a window, in windows 6 to 10', max(sizes[half:]),
                'windows 1 to 5', max(sizes[:half]), unit='MiB', at_most=1.25)


def run(bench):
    purge_rate(bench, 'purging keys of a brief retention', '1 microsecond')
    purge_rate(bench, 'purging keys of a long retention', '7 days')
    idle_cost(bench)
    steady_load(bench)
