"""The whole system: two sites, the relays between them, a webhook, and the applications."""
import json
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from client import Journal
from servers import Site, wait_until
from workload import ACCOUNTS, Consumer, LaneChanger, Leaser, Payer, SagaStarter, TryConfirmCancel, TwoPhase

OPENING_BALANCE = 1000


def saga_step(name, action, compensation=None):
    return {'name': name, 'action': action, 'compensation': compensation, 'timeout': '2s', 'attempts': 100}


SAGA = [
    saga_step('withdraw', {'function': 'public.withdraw'}, {'function': 'public.refund'}),
    {'parallel': [
        saga_step('deposit', {'topic': 'command.partner'}, {'topic': 'command.partner'}),
        saga_step('notify', {'topic': 'command.home'}, {'topic': 'command.home'}),
        saga_step('record', {'function': 'public.record'}, {'function': 'public.record'}),
        {'name': 'pause', 'sleep': '10ms'},
        {'name': 'review', 'await': 'review', 'timeout': '2s'}]},
    saga_step('approve', {'function': 'public.approve'}),
]

# name: topics, lanes
SUBSCRIPTIONS = {
    'home': {
        'audit': ('{ledger.home}', 2),
        'statements': ('{ledger.home}', 3),
        'webhook': ('{ledger.home}', 4),
        'to_partner': ('{ledger.home,command.partner}', 2),
        'commands': ('{command.home}', 1),
    },
    'partner': {
        'credits': ('{ledger.home}', 2),
        'webhook': ('{ledger.partner}', 1),
        'to_home': ('{outbox.replies.*}', 1),
        'commands': ('{command.partner}', 2),
    },
}

UNFINISHED = """
    SELECT 'subscription ' || name FROM outbox.subscriptions WHERE backlog + retrying + outbox.open_leases(name) > 0
    UNION ALL SELECT 'saga ' || key FROM outbox.sagas WHERE state IN ('running', 'compensating')
    UNION ALL SELECT protocol || ' ' || id FROM outbox.global_transactions WHERE state IN ('open', 'finishing')
    UNION ALL SELECT 'prepared ' || gid FROM pg_prepared_xacts
    UNION ALL SELECT 'reservation ' || branch_id FROM outbox.reservations
"""


class Webhook(ThreadingHTTPServer):
    """Refuses a flaky event the first time."""
    request_queue_size = 64

    class Handler(BaseHTTPRequestHandler):
        protocol_version = 'HTTP/1.1'

        def do_POST(self):
            order = json.loads(self.rfile.read(int(self.headers['Content-Length'])))
            self.send_response_only(self.server.take(self.headers['ce-id'], order))
            self.send_header('Content-Length', '0')
            self.end_headers()

        def log_message(self, *arguments):
            pass

    def __init__(self, journal):
        super().__init__(('127.0.0.1', 0), self.Handler)
        self.journal = journal
        self.refused = set()
        self.url = f'http://127.0.0.1:{self.server_port}/'
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def take(self, event_id, order):
        if order['flaky'] and event_id not in self.refused:
            self.refused.add(event_id)
            return 422
        self.journal.arrivals['webhook'].append(event_id)
        self.journal.progress['webhook'] += 1
        return 204

    def handle_error(self, request, client_address):
        """A killed relay leaves half a request."""


class Relay:
    def __init__(self, name, site, subscription, sink, *flags):
        self.name = name
        self.log = site.results / f'relay-{name}.log'
        self.command = ['outbox-relay', '--database', site.conninfo, '--subscription', subscription, '--sink', sink,
                        '--lease=1s', '--batch-size=50', '--concurrency=8', *flags]
        self.process = None

    def start(self):
        with open(self.log, 'a') as log:
            self.process = subprocess.Popen(self.command, stdout=log, stderr=log)

    def kill(self):
        if self.process is not None:
            self.process.kill()
            self.process.wait()


class Bank:
    """Home is the coordinator and has the background worker.  A relay maintains the partner."""

    def __init__(self, seed, folder, results):
        self.seed = seed
        self.results = results
        self.journal = Journal()
        self.home = Site('home', folder, results, preload='outbox')
        self.partner = Site('partner', folder, results, preload='')
        self.sites = (self.home, self.partner)
        webhook = Webhook(self.journal).url
        self.relays = [
            Relay('to-partner-1', self.home, 'to_partner', self.partner.url),
            Relay('to-partner-2', self.home, 'to_partner', self.partner.url),
            Relay('to-home', self.partner, 'to_home', self.home.url, '--maintain'),
            Relay('home-webhook', self.home, 'webhook', webhook),
            Relay('partner-webhook', self.partner, 'webhook', webhook),
        ]
        self.producers = [Payer(self, 'payer-1'), Payer(self, 'payer-2'), Payer(self, 'payer-3'),
                          TwoPhase(self, '2pc'), TryConfirmCancel(self, 'tcc'), SagaStarter(self, 'saga'),
                          LaneChanger(self, 'lanes')]
        self.consumers = [
            Consumer(self, 'audit', 'from', "SELECT outbox.process('audit', 'audit')"),
            Consumer(self, 'credits', 'to', 'SELECT credit_payments()'),
            Consumer(self, 'home-commands', 'from', 'SELECT obey_commands()'),
            Consumer(self, 'partner-commands', 'to', 'SELECT obey_commands()'),
            Leaser(self, 'statements-1'),
            Leaser(self, 'statements-2'),
        ]

    def create_site(self, site):
        first = self.sites.index(site) * ACCOUNTS
        site.create()
        site.query(Path(__file__).with_name('bank.sql').read_text())
        site.query('INSERT INTO account SELECT generate_series(%s::int, %s::int), %s',
                   first, first + ACCOUNTS - 1, OPENING_BALANCE)
        site.query("SELECT outbox.set_event_retention('1s')")
        for name, (topics, lanes) in SUBSCRIPTIONS[site.name].items():
            site.query("SELECT outbox.subscribe(%s, %s::text[], lanes => %s::int, backoff => '10ms', "
                       "max_backoff => '100ms')", name, topics, lanes)

    def open(self):
        with ThreadPoolExecutor() as pool:
            list(pool.map(self.create_site, self.sites))
        options = ', '.join(f"{name} '{value}'" for name, value in self.partner.address.items())
        self.home.query(f'CREATE SERVER partner FOREIGN DATA WRAPPER postgres_fdw OPTIONS ({options});'
                        "CREATE USER MAPPING FOR postgres SERVER partner OPTIONS (user 'postgres')")
        self.home.query("SELECT outbox.define_saga('transfer', %s::jsonb)", json.dumps(SAGA))
        for relay in self.relays:
            relay.start()
        for actor in self.producers + self.consumers:
            actor.thread.start()

    def wait_for_progress(self):
        """Every part of the workload must succeed again."""
        progress = self.journal.progress
        before = {name: progress[name] for name in ['webhook', *(a.name for a in self.producers + self.consumers)]}

        def idle():
            self.require_relays()
            return [name for name, count in before.items() if progress[name] == count]

        wait_until(lambda: f'progress of {idle()}', lambda: not idle())

    def require_relays(self):
        for relay in self.relays:
            if relay.process.poll() is not None:
                raise RuntimeError(f'relay {relay.name} ended with {relay.process.returncode}: '
                                   + relay.log.read_text()[-500:])

    def stop(self, actors):
        for actor in actors:
            actor.stopping.set()
        wait_until('the applications to stop', lambda: not any(actor.thread.is_alive() for actor in actors))

    def unfinished(self):
        return [f'{what} at {site.name}' for site in self.sites for what, in site.query(UNFINISHED)]

    def settle(self):
        """Works off the backlog.  One site can feed the other between two looks, hence the count of ledger rows."""
        def ledger_rows():
            return [site.value('SELECT count(*) FROM ledger') for site in self.sites]

        def is_at_rest():
            self.require_relays()
            before = ledger_rows()
            for consumer in self.consumers:
                while consumer.try_step():
                    pass
            return not self.unfinished() and not self.unfinished() and ledger_rows() == before

        self.stop(self.producers + self.consumers)
        wait_until(lambda: f'the end of {self.unfinished()[:10]}', is_at_rest)

    def close(self):
        for actor in self.producers + self.consumers:
            actor.stopping.set()
        for relay in self.relays:
            relay.kill()
        for site in self.sites:
            site.destroy()
