"""Sagas: function steps against plain calls, many waiting sagas, and the shop example across three databases."""
import itertools
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from harness.server import Database
from relay import running, wait_until

SHOP = Path(__file__).parents[2] / 'examples' / 'shop'

SETUP = """
    CREATE TABLE ledger (id bigserial PRIMARY KEY, amount int);
    CREATE FUNCTION book(command jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$
    BEGIN
        INSERT INTO ledger (amount) VALUES ((command #> '{input,amount}')::int);
        RETURN '{"booked": true}';
    END $$;
    SELECT outbox.define_saga('three',
        jsonb_agg(jsonb_build_object('name', name, 'action', '{"function": "book"}'::jsonb)))
    FROM unnest('{a,b,c}'::text[]) name;
    SELECT outbox.define_saga('remote', '[{"name": "a", "action": {"topic": "remote"}, "timeout": "1 day"}]');
    SELECT outbox.define_saga('asleep', '[{"name": "a", "sleep": "1 day"}]');
    SELECT outbox.define_saga('awaiting', '[{"name": "a", "await": "approval", "timeout": "7 days"}]');
"""
START = """SELECT outbox.start_saga('three', gen_random_uuid()::text, '{"amount": 30}')"""
CALL = """SELECT book('{"input": {"amount": 30}}');\n"""

# The shop's order without its courier and its review: four hops between databases, and two functions.
SHORT_ORDER = """SELECT outbox.define_saga('short', '[
    {"name": "open", "action": {"function": "set_order_state"}, "compensation": {"function": "set_order_state"}},
    {"name": "reserve", "action": {"topic": "stock.reserve"}, "compensation": {"topic": "stock.release"}},
    {"name": "charge", "action": {"topic": "payments.charge"}, "pivot": true},
    {"name": "approve", "action": {"function": "set_order_state"}}]')"""
REQUEST = """'{"customer": "rich", "item": "lamp", "quantity": 1, "amount": 1}'"""
PLACE_ORDER = 'CALL place_order({id}, {request})'
PLACE_SHORT_ORDER = """INSERT INTO orders VALUES ({id}, {request});
    PERFORM outbox.start_saga('short', ({id})::text, {request})"""


def run_sagas(db, count):
    """Microseconds of maintenance for each."""
    def maintain():
        while db.admin.value("SELECT min(due_at) <= now() FROM outbox.saga_timer"):
            db.admin.run('CALL outbox.maintain()')

    booked = db.admin.value('SELECT count(*) FROM ledger')
    spent = db.admin.measure(count, maintain).time
    assert db.admin.value('SELECT count(*) FROM ledger') == booked + 3 * count
    db.admin.run('VACUUM outbox.saga_timer')
    return spent


def whole_saga(db, count):
    """Each is started in a transaction of its own."""
    return db.pgbench(START, 1, count) + run_sagas(db, count)


def function_steps(bench):
    db = bench.database(SETUP)
    for fsync, count in ('on', bench.scaled(500)), ('off', bench.scaled(5000)):
        db.cluster.set('fsync', fsync)
        ours, plain = bench.rounds(lambda: whole_saga(db, count), lambda: db.pgbench(CALL * 3, 1, count))
        bench.costs(f'saga of three functions, fsync {fsync}', ours, 'three transactions', plain, at_most=2)
        bench.figure(f'sagas of three functions, fsync {fsync}', 1e6 / ours, '/s')


def among_waiting(bench):
    count, waiting = bench.scaled(3000), bench.scaled(100_000)
    quiet, busy = bench.database(SETUP), bench.database(SETUP)
    busy.admin.loop(waiting, "PERFORM outbox.start_saga(('{asleep,awaiting}'::text[])[1 + i % 2], i::text, '{}')")
    alone, among = bench.rounds(lambda: whole_saga(quiet, count), lambda: whole_saga(busy, count))
    bench.costs(f'saga step, {waiting:,} sagas asleep or awaiting', among / 3, 'none', alone / 3, at_most=1.25)


def under_long_snapshot(bench):
    count, past = bench.scaled(3000), bench.scaled(50_000)
    quiet, held = bench.database(SETUP), bench.database(SETUP)
    held.connect().run('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1')
    whole_saga(held, past)
    alone, under = bench.rounds(lambda: whole_saga(quiet, count), lambda: whole_saga(held, count))
    bench.costs(f'saga step, {past:,} sagas after a snapshot', under / 3, 'no snapshot', alone / 3)


def pause(i):
    """Spreads the samples over the periods at which relays and maintenance look for work."""
    time.sleep(0.03 + i * 0.0037 % 0.025)


def reply_latency(bench, db, maintainer):
    app = db.connect()
    delays = []
    for i in range(bench.scaled(50, least=3)):
        saga = app.value("SELECT outbox.start_saga('remote', %s, '{}')", str(i))
        command = db.admin.value('SELECT payload FROM outbox.events ORDER BY position DESC LIMIT 1')
        pause(i)
        replied_at = app.value('SELECT clock_timestamp() FROM outbox.reply(%s)', command)
        finished_at = 'SELECT finished_at FROM outbox.sagas WHERE id = %s'
        wait_until(lambda: app.value(finished_at, saga))
        delays.append((app.value(finished_at, saga) - replied_at).total_seconds() * 1000)
    bench.figure(f'median reply applied, by {maintainer}', statistics.median(delays), 'ms', at_most=50)


def shop(bench):
    cluster = bench.cluster(fsync='on', **{'outbox.maintenance_worker': 'on'})
    server = f'?host={cluster.host}&port={cluster.port}&user=postgres'

    def url(service):
        return f'postgresql:///shop_{service}{server}'

    subprocess.run(['psql', '-Xq', '-v', 'ON_ERROR_STOP=1', '-f', SHOP / 'orchestrated.sql', f'postgresql:///{server}'],
                   stdout=subprocess.DEVNULL, check=True)
    orders, stock, payments = (Database(cluster, f'shop_{name}').admin for name in ('orders', 'stock', 'payments'))
    stock.run('UPDATE stock SET available = 1e9')
    payments.run('UPDATE account SET balance = 1e9')
    batches = itertools.count()

    orders.run(SHORT_ORDER)

    def place(count, statements=PLACE_ORDER):
        orders.loop(count, statements.format(id=f'{next(batches) * 100_000} + i', request=REQUEST))
        wait_until(lambda: not orders.value('SELECT EXISTS (SELECT FROM outbox.saga_timer)'))

    def median_ms(saga, statements):
        for i in range(bench.scaled(40, least=3)):
            place(1, statements)
            pause(i)
        return orders.value("""
            SELECT percentile_cont(0.5) WITHIN GROUP (ORDER BY extract(epoch FROM finished_at - started_at)) * 1000
            FROM outbox.sagas WHERE name = %s""", saga)

    programs = []
    for service in 'stock', 'payments':
        programs.append([sys.executable, str(SHOP / 'worker.py'), url(service)])
        for source, sink in ('orders', service), (service, 'orders'):
            programs.append(['outbox-relay', '-d', url(source), '-s', f'to_{sink}', '--sink', url(sink)])
    with ExitStack() as stack:
        bookings = Path(stack.enter_context(tempfile.TemporaryDirectory())) / 'courier.db'
        courier = stack.enter_context(subprocess.Popen([sys.executable, SHOP / 'courier.py', bookings, '0'],
                                                       stdout=subprocess.PIPE, text=True))
        stack.callback(courier.terminate)
        programs.append(['outbox-relay', '-d', url('orders'), '-s', 'courier', '--reply',
                         '--sink', courier.stdout.readline().strip()])
        for program in programs:
            stack.enter_context(running(program))
        bench.figure('median saga across three databases, start to end', median_ms('short', PLACE_SHORT_ORDER), 'ms',
                     at_most=40)
        bench.figure('median saga across three databases and HTTP, start to end', median_ms('order', PLACE_ORDER), 'ms')
        count = bench.scaled(3000)
        bench.figure('sagas across three databases and HTTP',
                     1e6 / orders.measure(count, lambda: place(count)).time, '/s')
    assert orders.value("SELECT bool_and(state = 'completed') FROM outbox.sagas")


def run(bench):
    function_steps(bench)
    among_waiting(bench)
    under_long_snapshot(bench)
    db = bench.database(SETUP)
    with running(['outbox-relay', '-d', db.conninfo('postgres'), '--maintain']):
        reply_latency(bench, db, 'the relay')
    shop(bench)
