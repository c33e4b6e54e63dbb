"""The background worker, with no preloading: how soon it acts on a commit, and what it costs when idle."""
import statistics
import time

from relay import wait_until

WORKER_ON = {'outbox.maintenance_worker': 'on'}
SETUP = """
    CREATE FUNCTION quick(jsonb) RETURNS jsonb LANGUAGE sql AS 'SELECT $1 -> ''input''';
    SELECT outbox.define_saga('local', '[{"name": "a", "action": {"function": "quick"}}]');
    SELECT outbox.define_saga('remote', '[{"name": "a", "action": {"topic": "remote"}, "timeout": "1 day"}]');
    SELECT outbox.start_saga('remote', 'waits', '{}');
"""
FINISHED_AT = 'SELECT finished_at FROM outbox.sagas WHERE id = %s'


def milliseconds_until_finished(app, saga, since):
    # Polling at once would take a core from the worker.
    time.sleep(0.02)
    wait_until(lambda: app.value(FINISHED_AT, saga))
    return (app.value(FINISHED_AT, saga) - since).total_seconds() * 1000


def reply_latency(bench, db):
    app = db.connect()
    delays = []
    for i in range(bench.scaled(200, least=9)):
        saga = app.value("SELECT outbox.start_saga('remote', %s, '{}')", str(i))
        command = db.admin.value('SELECT payload FROM outbox.events ORDER BY position DESC LIMIT 1')
        time.sleep(0.01 + i * 0.0037 % 0.05)
        replied_at = app.value('SELECT clock_timestamp() FROM outbox.reply(%s)', command)
        delays.append(milliseconds_until_finished(app, saga, replied_at))
    bench.figure('median reply applied, by the worker', statistics.median(delays), 'ms', at_most=3)


def function_latency(bench, db):
    app = db.connect()
    delays = []
    for i in range(bench.scaled(100, least=9)):
        saga = app.value("SELECT outbox.start_saga('local', %s, '{}')", str(i))
        started_at = app.value('SELECT started_at FROM outbox.sagas WHERE id = %s', saga)
        delays.append(milliseconds_until_finished(app, saga, started_at))
    bench.figure('first function step, which starts the step worker', delays[0], 'ms')
    bench.figure('median function step, from the start of its saga', statistics.median(delays), 'ms')


def timeout_when_saturated(bench, db):
    """The function steps alone would take 20 seconds."""
    db.admin.run("""
        CREATE FUNCTION slow(jsonb) RETURNS jsonb LANGUAGE sql AS 'SELECT $1 FROM pg_sleep(0.2)';
        SELECT outbox.define_saga('slow', '[{"name": "a", "action": {"function": "slow"}, "timeout": "1h"}]');
        SELECT outbox.define_saga('brief', '[{"name": "a", "action": {"topic": "t"}, "timeout": "1s", "attempts": 1}]');
        SELECT outbox.start_saga('slow', n::text, '{}') FROM generate_series(1, 100) n;
        SELECT outbox.start_saga('remote', n::text, '{}') FROM generate_series(1, 500) n""")
    commands = db.admin.rows("SELECT payload::text FROM outbox.events WHERE topic = 'remote'")
    saga = db.admin.value("SELECT outbox.start_saga('brief', 'k', '{}')")
    started = time.monotonic()
    for (command,) in commands:
        db.admin.run('SELECT outbox.reply(%s::jsonb)', command)
        time.sleep(0.018)
        if db.admin.value("SELECT state <> 'running' FROM outbox.sagas WHERE id = %s", saga):
            break
    bench.figure('a 1 s timeout, beside 200 ms function steps and 50 replies a second', time.monotonic() - started, 's',
                 at_most=1.5)


def idle_rates(bench):
    """Both databases have a saga that waits, so neither maintainer leaves.  A call's first round is not counted."""
    seconds = bench.scaled(40, least=20)
    served, called = bench.cluster(**WORKER_ON).database(SETUP), bench.database(SETUP)

    def transactions(db):
        return db.cluster.admin.value(
            'SELECT xact_commit + xact_rollback FROM pg_stat_database WHERE datname = %s', db.name)

    def transactions_of_call(duration):
        before = transactions(called)
        caller = called.connect('postgres')
        caller.run(f"CALL outbox.maintain('{duration}s')")
        caller.close()
        time.sleep(0.2)
        return transactions(called) - before

    # A connection reports its transactions when it ends, at the latest.
    for db in served, called:
        db.admin.close()
    time.sleep(2)
    first_round = transactions_of_call(0)
    before = transactions(served)
    by_call = transactions_of_call(seconds) - first_round
    for count, maintainer in (transactions(served) - before, 'the worker'), (by_call, 'maintain(duration)'):
        bench.figure(f'transactions when idle, under {maintainer}', count / seconds, '/s', at_most=2)


def run(bench):
    db = bench.cluster(**WORKER_ON).database(SETUP)
    reply_latency(bench, db)
    function_latency(bench, db)
    idle_rates(bench)
    timeout_when_saturated(bench, db.cluster.database(SETUP))
