"""Measurements that the purging of keys and of events share."""
import time
from functools import partial

WINDOWS = 10
WINDOW_SECONDS = 2
TICKS_PER_WINDOW = 10


def maintain(db):
    db.admin.run('CALL outbox.maintain()')


def idle_cost(bench, full, retained):
    """A round of maintenance with nothing due in the database `full`, beside an empty one."""
    def fifty_rounds(db):
        return db.admin.measure(50, lambda: [maintain(db) for _ in range(50)]).time

    little, much = bench.rounds(partial(fifty_rounds, bench.database()), partial(fifty_rounds, full))
    bench.costs(f'idle maintain, {retained}', much, 'an empty database', little, at_most=2)


def fast_vacuumed_cluster(bench):
    """Autovacuum is sped up along with the retention."""
    return bench.cluster(autovacuum='on', autovacuum_naptime='1s')


def steady_load(bench, db, what, per_tick, write):
    """Calls write(tick) through ten windows, and compares the peak size of all the extension's tables."""
    started, sizes = time.monotonic(), []
    for tick in range(WINDOWS * TICKS_PER_WINDOW):
        time.sleep(max(0, started + tick * WINDOW_SECONDS / TICKS_PER_WINDOW - time.monotonic()))
        write(tick)
        maintain(db)
        sizes.append(db.admin.value("SELECT sum(pg_total_relation_size(oid))::float8 / 2^20 FROM pg_class"
                                    " WHERE relnamespace = 'outbox'::regnamespace AND relkind = 'r'"))
    half = len(sizes) // 2
    bench.costs(f'size with {per_tick * TICKS_PER_WINDOW:,} {what} a window, in windows 6 to 10', max(sizes[half:]),
                'windows 1 to 5', max(sizes[:half]), unit='MiB', at_most=1.25)
