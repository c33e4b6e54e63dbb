"""One relay with 200 routes; events that always fail, a receiver that sometimes does, and payloads that print large."""
import os
import subprocess
import tempfile
import time
from pathlib import Path

from relay import PAYLOAD, Backlog, free_port, nginx, peak_resident_mib, running, wait_until

ROUTES = 200

# An event's type asks for its answer.  nginx's 444 closes the connection.
RECEIVER = """
    location / { return 204; }
    location /typed {
        if ($http_ce_type = 500) { return 500; }
        if ($http_ce_type = 502) { return 502; }
        if ($http_ce_type = 404) { return 404; }
        if ($http_ce_type = reset) { return 444; }
        access_log good.log arrival;
        return 204;
    }
    location /flaky { if ($request_id ~ "^0[0-c]") { return 503; } return 204; }
"""


def cpu_seconds(pid):
    fields = Path(f'/proc/{pid}/stat').read_text().rpartition(')')[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf('SC_CLK_TCK')


def many_routes(bench, folder, url):
    each = bench.scaled(300, least=10)
    db = bench.database()
    names = [f'r{number}' for number in range(ROUTES)]
    down = f'http://127.0.0.1:{free_port()}'
    for name in names:
        db.admin.run("SELECT outbox.subscribe(%s, ARRAY[%s])", name, name)
    db.admin.run("SELECT outbox.subscribe('all', '{r*}')")
    db.admin.run("SELECT count(outbox.publish('r' || i %% %s, %s, 'key-' || i / %s)) FROM generate_series(1, %s) i",
                 ROUTES, PAYLOAD, ROUTES // 4, ROUTES * each)
    db.admin.run('VACUUM ANALYZE')
    (folder / 'many.ini').write_text(
        ''.join(f'[route {name}]\nsink = {down if name == "r0" else url}\n' for name in names))
    (folder / 'one.ini').write_text(f'[route all]\nsink = {url}\n')

    def is_delivered(served):
        return db.admin.value("SELECT outbox.wait_any(%s, '0') = '{}'", served) and \
            db.admin.value('SELECT sum(outbox.open_leases(name)) = 0 FROM unnest(%s::text[]) name', served)

    def serve(file, served):
        db.admin.run("SELECT outbox.seek(name, '-infinity') FROM unnest(%s::text[]) name", served)
        return running(['outbox-relay', '-d', db.conninfo(), '--config', folder / file], stderr=subprocess.DEVNULL)

    def rate(file, served, count):
        with serve(file, served):
            started = time.perf_counter()
            while not is_delivered(served):
                time.sleep(0.05)
            return count / (time.perf_counter() - started)

    many, one = bench.rounds(lambda: rate('many.ini', names[1:], (ROUTES - 1) * each),
                             lambda: rate('one.ini', ['all'], ROUTES * each))
    bench.rate('200 routes, one of them down', many, 'one route', one, at_least=0.8)

    with serve('many.ini', names[1:]) as relay:
        wait_until(lambda: is_delivered(names[1:]))
        backends = db.admin.rows("SELECT pid FROM pg_stat_activity WHERE application_name = 'outbox-relay'")
        pids = [relay.pid] + [pid for pid, in backends]
        time.sleep(1)
        before = sum(map(cpu_seconds, pids))
        time.sleep(3)
        bench.figure('200 routes, idle, with their backends', (sum(map(cpu_seconds, pids)) - before) / 3 * 100,
                     '% of a core', at_most=5)
        bench.figure('200 routes, connections', len(backends), 'connections', at_most=4)
        bench.figure('200 routes, memory', peak_resident_mib(relay), 'MiB', at_most=100)


def bad_events_first(bench, folder, url):
    bad, good = bench.scaled(10_000, least=100), bench.scaled(2000, least=20)
    log = folder / 'good.log'

    def backlog_after(answer):
        backlog = Backlog(bench, 0)
        backlog.app.run("SELECT count(outbox.publish('orders', %s, 'key-' || i,"
                        " CASE WHEN i <= %s THEN %s ELSE 'good' END))"
                        ' FROM generate_series(1, %s) i', PAYLOAD, bad, answer, bad + good)
        backlog.db.admin.run('VACUUM ANALYZE')
        return backlog

    def milliseconds_until(count, backlog):
        backlog.rewind()
        os.truncate(log, 0)
        started = time.perf_counter()
        with running(backlog.command(f'{url}/typed'), stderr=subprocess.DEVNULL):
            wait_until(lambda: log.read_bytes().count(b'\n') >= count)
            return (time.perf_counter() - started) * 1000

    answers = ['500', '502', '404', 'reset']
    clean, *spoiled = map(backlog_after, ['good'] + answers)
    baseline, *times = bench.rounds(lambda: milliseconds_until(bad + good, clean),
                                    *(lambda backlog=backlog: milliseconds_until(good, backlog) for backlog in spoiled))
    for answer, taken in zip(answers, times):
        bench.costs(f'2,000 good events behind 10,000 that get {answer}', taken, '12,000 good ones', baseline,
                    unit='ms', at_most=3)


def control_characters(bench):
    """Each payload is stored as 100 kB, and prints as 600 kB."""
    backlog = Backlog(bench, 0)
    backlog.app.run("SELECT count(outbox.publish('orders', to_jsonb(repeat(chr(1), 100000)), 'key-' || i))"
                    ' FROM generate_series(1, %s) i', bench.scaled(1000, least=100))
    backlog.rewind()
    with running(backlog.command('stdout'), stdout=subprocess.DEVNULL) as relay:
        wait_until(backlog.is_delivered)
        bench.figure('relay memory, payloads of control characters', peak_resident_mib(relay), 'MiB', at_most=64)


def run(bench):
    with tempfile.TemporaryDirectory() as name, nginx(Path(name), RECEIVER) as port:
        url = f'http://127.0.0.1:{port}'
        many_routes(bench, Path(name), url)
        bad_events_first(bench, Path(name), url)
        backlog = Backlog(bench, bench.scaled(30_000, least=1000))
        flaky, clean = bench.rounds(lambda: backlog.relay_rate(f'{url}/flaky'), lambda: backlog.relay_rate(url))
        bench.rate('503 to one request in twenty', flaky, 'no failures', clean, at_least=0.7)
    control_characters(bench)
