"""Each broker's sink against the slower of a bare lease and ack loop and its library alone (senders/).

Kafka is librdkafka's mock cluster, and SQS is an nginx that says yes: moto would be all that was measured.
"""
import json
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from typing import Callable, NamedTuple

import pika

from relay import Backlog, environment, free_port, nginx, peak_resident_mib, running, wait_until

SENDERS = Path(__file__).parent / 'senders'
SERVERS = Path(__file__).parent.parent / 'sinks' / 'servers'
QUIET = {'stdout': subprocess.DEVNULL, 'stderr': subprocess.DEVNULL}
OUTAGE_SECONDS = 2


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(('127.0.0.1', port)) == 0


@contextmanager
def serving(command, port):
    with running(command, **QUIET):
        wait_until(lambda: is_listening(port))
        yield


# Each of these yields a port, and a function that empties the broker and says how many messages it held.

@contextmanager
def kafka(_folder):
    with running([sys.executable, '-B', SERVERS / 'kafka_mock.py', '1'],
                 stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as cluster:
        def call(*request):
            print(json.dumps(request), file=cluster.stdin, flush=True)
            return json.loads(cluster.stdout.readline())[0]

        call('create_topic', 'orders', 4)
        yield int(call('addresses').split(':')[1]), None


@contextmanager
def rabbitmq(folder):
    port, epmd, distribution = free_port(), free_port(), free_port()
    (folder / 'rabbitmq.conf').write_text(f'listeners.tcp.1 = 127.0.0.1:{port}\n')

    def empty():
        with pika.BlockingConnection(pika.ConnectionParameters('127.0.0.1', port)) as connection:
            channel = connection.channel()
            held = channel.queue_delete('orders').method.message_count
            channel.queue_declare('orders', durable=True)
            return held

    with serving(['epmd', '-address', '127.0.0.1', '-port', str(epmd)], epmd), \
            serving([SERVERS / 'rabbitmq', folder, str(epmd), str(distribution)], port):
        yield port, empty


@contextmanager
def nats(folder):
    port = free_port()

    def request(subject, body=''):
        with socket.create_connection(('127.0.0.1', port)) as server, server.makefile('rb') as lines:
            server.sendall(f'CONNECT {{}}\r\nSUB answer 1\r\n'
                           f'PUB $JS.API.STREAM.{subject}.orders answer {len(body)}\r\n{body}\r\n'.encode())
            return next(json.loads(line) for line in lines if line.startswith(b'{'))

    # A purged stream would still know the ids.
    def empty():
        held = request('INFO').get('state', {}).get('messages')
        request('DELETE')
        request('CREATE', '{"name": "orders"}')
        return held

    with serving(['nats-server', '-a', '127.0.0.1', '-p', str(port), '-js', '-sd', folder], port):
        yield port, empty


@contextmanager
def redis(folder):
    port = free_port()

    def empty():
        return int(subprocess.check_output(['redis-cli', '-h', '127.0.0.1', '-p', str(port)],
                                           input=b'XLEN orders\nDEL orders\n').split()[0])

    with serving(['redis-server', '--bind', '127.0.0.1', '--port', str(port), '--dir', folder, '--save', '',
                  '--appendonly', 'yes', '--appendfsync', 'always'], port):
        yield port, empty


@contextmanager
def sqs(folder):
    answer = json.dumps({'Successful': [{'Id': str(entry), 'MessageId': '0' * 36} for entry in range(10)]})
    with nginx(folder, f"location / {{ return 200 '{answer}'; }}") as port:
        yield port, None


class Broker(NamedTuple):
    scheme: str
    server: Callable
    library: str
    modules: str
    events: int
    path: str = ''

    def url(self, port):
        return f'{self.scheme}://127.0.0.1:{port}{self.path}'


BROKERS = [
    Broker('kafka', kafka, 'librdkafka', 'rdkafka', 150_000),
    Broker('amqp', rabbitmq, 'rabbitmq-c', 'librabbitmq', 20_000),
    Broker('nats', nats, 'nats.c', 'libnats', 50_000),
    Broker('redis', redis, 'hiredis', 'hiredis', 150_000),
    Broker('sqs', sqs, 'libcurl', 'libcurl jansson', 50_000, '/1/orders?tls=false&region=eu-west-1'),
]

# Events a second: ten times what release 0.1.0 did on the machine of docs/performance.md.
ONE_KEY_TARGETS = {'redis': 27_000, 'kafka': 7_820}


def build_sender(broker, folder):
    flags = subprocess.check_output(['pkg-config', '--cflags', '--libs', *broker.modules.split()], text=True).split()
    sources = [SENDERS / 'sender.c', SENDERS / f'{broker.scheme}.c']
    subprocess.run(['cc', '-O2', '-o', folder / 'sender', *sources, *flags], check=True)
    return folder / 'sender'


def sender_rate(sender, port, count):
    started = time.perf_counter()
    subprocess.run([sender, str(port), str(count)], env=environment(), check=True)
    return count / (time.perf_counter() - started)


def measure_rates(bench, broker, backlog, hot):
    with tempfile.TemporaryDirectory() as name, broker.server(Path(name)) as (port, empty):
        sender = build_sender(broker, Path(name))

        def stored(count, rate):
            assert empty is None or empty() == count
            return rate

        if empty:
            empty()
        ours, library, bare = bench.rounds(
            lambda: stored(backlog.count, backlog.relay_rate(broker.url(port))),
            lambda: stored(backlog.count, sender_rate(sender, port, backlog.count)),
            backlog.bare_rate)
        slower, peer = min((library, f'{broker.library} alone'), (bare, 'lease + ack'))
        bench.rate(f'relay to {broker.scheme}://, 1,000 keys', ours, peer, slower,
                   at_least=0.55 if broker.scheme == 'kafka' else 0.5)
        bench.figure(f'relay to {broker.scheme}://, one key', stored(hot.count, hot.relay_rate(broker.url(port))), '/s',
                     at_least=ONE_KEY_TARGETS.get(broker.scheme))


def memory_in_outage(broker, backlog):
    """In MiB: the more of a relay whose broker refuses connections, and one whose broker never answers."""
    peaks = []
    with socket.create_server(('127.0.0.1', 0)) as silent:
        for port in (free_port(), silent.getsockname()[1]):
            backlog.rewind(lanes=64)
            with running(backlog.command(broker.url(port)), **QUIET) as relay:
                time.sleep(OUTAGE_SECONDS)
                peaks.append(peak_resident_mib(relay))
                relay.kill()
    return max(peaks)


def run(bench):
    backlogs = {events: Backlog(bench, bench.scaled(events, least=1000))
                for events in {broker.events for broker in BROKERS}}
    hot = Backlog(bench, bench.scaled(5000, least=10), keys=1)
    for broker in BROKERS:
        measure_rates(bench, broker, backlogs[broker.events], hot)
        bench.figure(f'relay memory, {broker.scheme}:// down', memory_in_outage(broker, backlogs[max(backlogs)]),
                     'MiB', at_most=64)
