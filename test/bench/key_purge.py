"""Purging idempotency keys: its rate, and the tables' size under a steady load."""
import statistics

from claim import key_for
from harness import retention


def receive(app, scope, first, count):
    return app.loop(count, f"PERFORM outbox.receive('{scope}', {key_for(f'{first} + i')}, '{{}}')")


def stored_keys(db):
    return db.admin.value('SELECT count(*) FROM outbox.idempotency_key')


def purge_rate(bench, work, keep):
    """Keys are written under the retention `keep`, which decides whether the purge index or the sweep finds them."""
    count = bench.scaled(50_000)

    def write_and_purge():
        db = bench.database()
        db.admin.run("SELECT outbox.set_retention('payments', %s)", keep)
        written = receive(db.connect(), 'payments', 0, count)
        db.admin.run("SELECT outbox.set_retention('payments', '1 microsecond')")
        purged = db.admin.measure(count, lambda: db.admin.run('CALL outbox.maintain()'))
        assert stored_keys(db) == 0
        return 1e6 / purged.time, 1e6 / written.time

    purged, written = map(statistics.median, zip(*(write_and_purge() for _ in range(bench.round_count))))
    bench.rate(work, purged, 'writing them', written, at_least=1)


def steady_load(bench):
    count = bench.scaled(1000)
    db = retention.fast_vacuumed_cluster(bench).database()
    app = db.connect()
    db.admin.run("SELECT outbox.set_retention('payments', make_interval(secs => %s))", retention.WINDOW_SECONDS)
    retention.steady_load(bench, db, 'keys', count, lambda tick: receive(app, 'payments', tick * count, count))


def run(bench):
    purge_rate(bench, 'purging keys of a brief retention', '1 microsecond')
    purge_rate(bench, 'purging keys of a long retention', '7 days')
    steady_load(bench)
