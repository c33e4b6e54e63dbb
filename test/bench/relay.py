"""The relay's own sinks against a bare lease and ack loop and against wrk; its latency and its memory."""
import os
import re
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

CONNECTIONS = 32
PAYLOAD = '{"order": 1, "amount": 30}'

# What the relay sends with it.
EVENT_ID = '0190a6f2-5c1e-7b3a-8f40-2d9e6c1b7a55'
HEADERS = {'User-Agent': 'wrk', 'Accept': '*/*', 'Content-Type': 'application/json', 'Idempotency-Key': EVENT_ID,
           'ce-specversion': '1.0', 'ce-id': EVENT_ID, 'ce-source': '/outbox/orders', 'ce-type': 'orders',
           'ce-time': '2026-03-01T09:30:00.123456Z', 'ce-partitionkey': 'key-100'}

NGINX = """
    daemon off; pid nginx.pid; worker_processes 1; worker_rlimit_nofile 16384;
    events { worker_connections 8192; }
    http {
        client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp; uwsgi_temp_path tmp; scgi_temp_path tmp;
        log_format arrival '$msec $http_ce_time';
        access_log off;
        keepalive_requests 100000000;
        server {
            listen 127.0.0.1:%d;
            %s
        }
    }
"""
WEBHOOK = 'location / { return 204; } location /timed { access_log arrivals.log arrival; return 204; }'


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(condition)
        time.sleep(0.01)


def free_port():
    with socket.create_server(('127.0.0.1', 0)) as probe:
        return probe.getsockname()[1]


def environment():
    """Debian's servers are in /usr/sbin.  The user's proxy, secrets and sinks' settings do not apply."""
    return {'PATH': os.environ['PATH'] + ':/usr/sbin', 'AWS_ACCESS_KEY_ID': 'bench', 'AWS_SECRET_ACCESS_KEY': 'bench'}


@contextmanager
def running(command, **options):
    with subprocess.Popen(command, env=environment(), **options) as process:
        try:
            yield process
        finally:
            process.terminate()


@contextmanager
def nginx(folder, locations):
    port = free_port()
    (folder / 'nginx.conf').write_text(NGINX % (port, locations))
    with running(['nginx', '-p', folder, '-c', 'nginx.conf', '-e', 'stderr']):
        wait_until((folder / 'nginx.pid').exists)
        yield port


def peak_resident_mib(process):
    return int(Path(f'/proc/{process.pid}/status').read_text().split('VmHWM:')[1].split()[0]) / 1024


class Backlog:
    """A log of small events, which each contender reads from the start through a new subscription."""

    def __init__(self, bench, count, keys=1000):
        self.count = count
        self.program = 'outbox-relay'
        self.db = bench.database()
        self.app = self.db.connect()
        self.app.run("SELECT count(outbox.publish('orders', %s, 'key-' || i %% %s)) FROM generate_series(1, %s) i",
                     PAYLOAD, keys, count)
        self.db.admin.run('VACUUM ANALYZE')

    def rewind(self, lanes=1):
        self.db.admin.run("SELECT outbox.unsubscribe('bench')")
        self.db.admin.run("SELECT outbox.subscribe('bench', '{orders}', 'earliest', lanes => %s)", lanes)

    def is_delivered(self):
        return self.app.value("SELECT outbox.open_leases('bench') = 0 AND NOT outbox.wait('bench', '0')")

    def command(self, sink, *flags):
        return [self.program, '--database', self.db.conninfo(), '--subscription', 'bench', '--sink', sink, *flags]

    def bare_rate(self):
        self.rewind()
        started = time.perf_counter()
        while self.app.run("SELECT * FROM outbox.lease('bench', 1000)"):
            self.app.run('SELECT outbox.ack(%s::uuid)', self.app.cursor.fetchone()[-1])
        return self.count / (time.perf_counter() - started)

    def relay_rate(self, sink, *flags, output=subprocess.DEVNULL):
        self.rewind()
        started = time.perf_counter()
        subprocess.run(self.command(sink, '--drain', *flags), env=environment(), stdout=output, check=True)
        return self.count / (time.perf_counter() - started)


def to_file(backlog):
    with tempfile.TemporaryFile() as output:
        rate = backlog.relay_rate('stdout', output=output)
        output.seek(0)
        assert sum(1 for _ in output) == backlog.count
    return rate


def to_pipe(backlog):
    with subprocess.Popen(['wc', '-l'], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as reader:
        rate = backlog.relay_rate('stdout', output=reader.stdin)
        assert int(reader.communicate()[0]) == backlog.count
    return rate


def to_database(bench, backlog):
    target = bench.database()
    if backlog.program == os.environ.get('OLD_RELAY'):
        target.admin.run("CREATE FUNCTION outbox._await_durable() RETURNS void LANGUAGE sql"
                         " AS 'SELECT outbox.await_durable()'")
    rate = backlog.relay_rate(f'postgresql://app@/{target.name}?host={target.cluster.host}&port={target.cluster.port}')
    assert target.admin.value('SELECT count(*) FROM outbox.events') == backlog.count
    return rate


def wrk_rate(folder, url, seconds):
    headers = ''.join(f"wrk.headers['{name}'] = '{value}'\n" for name, value in HEADERS.items())
    (folder / 'post.lua').write_text(f"wrk.method = 'POST'\nwrk.body = '{PAYLOAD}'\n{headers}")
    output = subprocess.run(['wrk', '-t1', f'-c{CONNECTIONS}', f'-d{seconds}s', '-s', folder / 'post.lua', url],
                            text=True, stdout=subprocess.PIPE, check=True).stdout
    return float(re.findall(r'Requests/sec:\s*([\d.]+)', output)[0])


def latency_p99(bench, folder, url):
    """From publish(), which is just before the commit, to nginx's log line, in milliseconds."""
    backlog = Backlog(bench, 0)
    backlog.rewind()
    script = f"\\set key random(1, 1000)\nSELECT outbox.publish('orders', '{PAYLOAD}', :key::text)"
    with running(backlog.command(f'{url}/timed')):
        subprocess.run(['pgbench', '--no-vacuum', '--file=-', '--client=4', '--rate=1000',
                        f'--time={bench.scaled(10)}', backlog.db.conninfo()],
                       input=script, text=True, stdout=subprocess.DEVNULL, check=True)
        wait_until(backlog.is_delivered)
    arrivals = (line.split() for line in (folder / 'arrivals.log').read_text().splitlines())
    delays = sorted(float(arrived) - datetime.strptime(published, '%Y-%m-%dT%H:%M:%S.%f%z').timestamp()
                    for arrived, published in arrivals)
    return delays[len(delays) * 99 // 100] * 1000


def peak_memory(backlog, url):
    """In MiB, with many lanes and a sink that is slower than the database."""
    backlog.rewind(lanes=64)
    with running(backlog.command(url)) as relay:
        wait_until(backlog.is_delivered)
        return peak_resident_mib(relay)


def against_old_relay(bench, work, backlog, measure):
    """OLD_RELAY names the program of release 0.1.0, which then reads from this version's extension."""
    def with_program(program):
        backlog.program = program
        rate = measure()
        backlog.program = 'outbox-relay'
        return rate

    if not os.environ.get('OLD_RELAY'):
        bench.not_measured(work, 'relay 0.1.0')
        return
    ours, old = bench.rounds(measure, lambda: with_program(os.environ['OLD_RELAY']))
    bench.rate(work, ours, 'relay 0.1.0', old, at_least=0.9)


def run(bench):
    backlog = Backlog(bench, bench.scaled(300_000, least=1000))
    bare, filed, piped = bench.rounds(backlog.bare_rate, lambda: to_file(backlog), lambda: to_pipe(backlog))
    bench.rate('relay to stdout, a file', filed, 'lease + ack', bare, at_least=0.7)
    bench.rate('relay to stdout, a pipe to wc', piped, 'lease + ack', bare, at_least=0.7)
    against_old_relay(bench, 'one route to stdout', backlog, lambda: to_file(backlog))

    short = Backlog(bench, bench.scaled(60_000, least=1000))
    bare, imported = bench.rounds(short.bare_rate, lambda: to_database(bench, short))
    bench.rate('relay to postgresql://', imported, 'lease + ack', bare, at_least=0.25)
    against_old_relay(bench, 'one route to postgresql://', short, lambda: to_database(bench, short))

    with tempfile.TemporaryDirectory() as name, nginx(Path(name), WEBHOOK) as port:
        url = f'http://127.0.0.1:{port}'
        posted, wrk = bench.rounds(lambda: short.relay_rate(url, f'--concurrency={CONNECTIONS}'),
                                   lambda: wrk_rate(Path(name), url, bench.scaled(2)))
        bench.rate(f'relay to nginx, {CONNECTIONS} connections', posted, 'wrk', wrk, at_least=0.5)
        against_old_relay(bench, 'one route to nginx', short, lambda: short.relay_rate(url))
        bench.figure('commit to webhook at 1,000/s, p99', latency_p99(bench, Path(name), url), 'ms', at_most=20)
        bench.figure('relay memory, 64 lanes', peak_memory(backlog, url), 'MiB', at_most=64)
