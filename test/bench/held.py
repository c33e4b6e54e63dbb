"""What it costs to get past events that cannot be delivered: held, delayed, or failing."""
from harness.queues import BATCH, ORDER


def first_read_behind(bench, what, arguments):
    count = bench.scaled(1_000_000)
    app = bench.database("SELECT outbox.subscribe('s', '{t}', max_attempts => 1)").connect()
    app.run("SELECT outbox.publish('t', '1', 'stuck')")
    assert app.run("SELECT outbox.nack(delivery_id, ARRAY[id]) FROM outbox.lease('s')") == 1
    publishing = app.loop(count, f"PERFORM outbox.publish('t', '{ORDER}', {arguments})")
    app.run("SELECT outbox.publish('t', '2', 'healthy')")

    def read():
        while not app.run("SELECT FROM outbox.lease('s')"):
            assert app.value("SELECT outbox.wait('s', '0')")

    app.run("SET statement_timeout = '1s'")
    reading = app.measure(count, read)
    app.run('RESET statement_timeout')
    assert app.value('SELECT held + delayed FROM outbox.subscriptions') == count
    work = f'the first read behind {count:,} {what} events, for each'
    bench.costs(work, reading.time, 'publishing it', publishing.time, at_most=0.25)
    bench.figure(f'{work}, WAL', reading.wal, 'bytes', at_most=20)


def behind_failing_keys(bench):
    count = bench.scaled(10_000)
    app = bench.database(f"""
        SELECT outbox.subscribe('s', '{{t}}', backoff => '0');
        SELECT outbox.publish('t', '1', n::text) FROM generate_series(1, {count}) n;
        SELECT outbox.publish('t', '2', 'healthy')""").connect()
    tries = 0
    while True:
        batch = app.rows(f"SELECT delivery_id, id, key FROM outbox.lease('s', {BATCH})")
        if any(key == 'healthy' for _, _, key in batch):
            break
        tries += len(batch)
        app.run('SELECT outbox.nack(%s, %s::uuid[])', batch[0][0], [event for _, event, _ in batch])
    bench.figure(f'one healthy event behind {count:,} failing keys comes after', tries / count, 'tries of each',
                 at_most=1.5)


def run(bench):
    first_read_behind(bench, 'held', "'stuck'")
    first_read_behind(bench, 'delayed', "i::text, deliver_at => now() + interval '1 day' * (1 + random())")
    behind_failing_keys(bench)
