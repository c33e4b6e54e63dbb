"""Throwaway clusters, their databases, and timed connections."""
import os
import re
import shutil
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from typing import NamedTuple

import psycopg2
import psycopg2.extensions

# No checkpoint or autovacuum lands in one contender's round; a topic that wants them says so.
SETTINGS = {
    'listen_addresses': '',
    'shared_buffers': '1GB',
    'max_wal_size': '8GB',
    'checkpoint_timeout': '1h',
    'max_prepared_transactions': 50,
    'autovacuum': 'off',
    'fsync': 'off',
    'jit': 'off',
    'outbox.maintenance_worker': 'off',
}

# The role "app" may use whatever a topic's set-up creates, and has every capability but admin.
GRANTS = """
    CREATE EXTENSION outbox;
    ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO app;
    ALTER DEFAULT PRIVILEGES GRANT ALL ON SEQUENCES TO app;
    SELECT outbox.grant_access('app', capability)
    FROM unnest('{publish,consume,claim,saga,coordinate,monitor}'::text[]) capability;
"""

# The client does not parse the JSON that it is sent: that would be timing Python.
psycopg2.extensions.register_type(psycopg2.extensions.new_type((114, 3802), 'JSON_TEXT', lambda text, _: text))


class Cost(NamedTuple):
    """Of one operation: microseconds, and bytes of WAL."""
    time: float
    wal: float


class Connection:
    """In autocommit mode.  Queries take %s arguments."""

    def __init__(self, conninfo):
        self.raw = psycopg2.connect(conninfo)
        self.raw.autocommit = True
        self.cursor = self.raw.cursor()
        self.pid = self.raw.get_backend_pid()

    def run(self, query, *arguments):
        """Receives the whole result, converts none of it, and returns the number of rows."""
        self.cursor.execute(query, arguments or None)
        return self.cursor.rowcount

    def rows(self, query, *arguments):
        self.run(query, *arguments)
        return self.cursor.fetchall()

    def value(self, query, *arguments):
        """The first column of the first row, or None."""
        return self.cursor.fetchone()[0] if self.run(query, *arguments) else None

    def measure(self, count, work):
        """The Cost of one of the `count` operations that work() does."""
        lsn = self.value('SELECT pg_current_wal_insert_lsn()')
        started = time.perf_counter()
        work()
        elapsed = time.perf_counter() - started
        wal = self.value('SELECT pg_current_wal_insert_lsn() - %s::pg_lsn', lsn)
        return Cost(elapsed * 1e6 / count, float(wal) / count)

    def loop(self, count, body, declare=''):
        """Time in the server: the Cost of PL/pgSQL statements run for i = 1 to count in one transaction."""
        block = f'DO $loop$ DECLARE {declare} BEGIN FOR i IN 1..{count} LOOP {body}; END LOOP; END $loop$'
        return self.measure(count, lambda: self.run(block))

    def memory(self):
        """The backend's resident private memory, in MiB."""
        status = Path(f'/proc/{self.pid}/status').read_text()
        return int(status.split('RssAnon:')[1].split()[0]) / 1024

    def memory_growth(self, work):
        """The most that it grew by during work()."""
        before = peak = self.memory()
        with ThreadPoolExecutor() as pool:
            running = pool.submit(work)
            while not wait([running], timeout=0.02).done:
                peak = max(peak, self.memory())
            running.result()
        return peak - before

    def cpu_seconds(self):
        """What the backend has used so far."""
        return int(Path(f'/proc/{self.pid}/schedstat').read_text().split()[0]) / 1e9

    def close(self):
        self.raw.close()


class Database:
    """`admin` is a superuser's connection."""

    def __init__(self, cluster, name):
        self.cluster = cluster
        self.name = name
        self.admin = self.connect('postgres')

    def conninfo(self, user='app'):
        return f'host={self.cluster.host} port={self.cluster.port} dbname={self.name} user={user}'

    def connect(self, user='app'):
        connection = Connection(self.conninfo(user))
        self.cluster.connections.append(connection)
        return connection

    def pgbench(self, script, clients, transactions, user='app'):
        """Microseconds for each transaction (1e6 / tps), with `transactions` shared among the clients."""
        output = subprocess.run(
            ['pgbench', '--no-vacuum', '--protocol=prepared', '--file=-', f'--client={clients}',
             f'--jobs={min(clients, os.cpu_count())}', f'--transactions={max(1, transactions // clients)}',
             self.conninfo(user)],
            input=script, text=True, stdout=subprocess.PIPE, check=True).stdout
        return 1e6 / float(re.findall(r'^tps = ([\d.]+)', output, re.MULTILINE)[-1])


class Cluster:
    """Listens only on a socket in the folder `host`."""

    port = 5432

    def __init__(self, log, settings):
        self.log = log
        self.host = tempfile.mkdtemp()
        self.data = Path(self.host, 'data')
        self.connections = []
        self.databases = 0
        subprocess.run(['initdb', '--no-sync', '--auth=trust', '--encoding=UTF8', '--no-locale',
                        '--username=postgres', self.data], stdout=subprocess.DEVNULL, check=True)
        with open(self.data / 'postgresql.conf', 'a') as conf:
            for name, value in {**SETTINGS, 'unix_socket_directories': self.host, **settings}.items():
                print(f"{name} = '{value}'", file=conf)
        subprocess.run(['pg_ctl', '--silent', '--pgdata', self.data, '--log', log, 'start'], check=True)
        self.admin = Database(self, 'postgres').admin
        self.admin.run('CREATE ROLE app LOGIN')

    def database(self, setup=None):
        """A new database with the extension, in which a superuser has run `setup`."""
        self.databases += 1
        name = f'bench{self.databases}'
        self.admin.run(f'CREATE DATABASE {name}')
        database = Database(self, name)
        database.admin.run(GRANTS)
        if setup:
            database.admin.run(setup)
        return database

    def set(self, name, value):
        """Changes a setting that needs no restart, such as fsync.  Give the value as SHOW would."""
        self.admin.run(f'ALTER SYSTEM SET {name} = %s', value)
        self.admin.run('SELECT pg_reload_conf()')
        deadline = time.monotonic() + 30
        while self.admin.value(f'SHOW {name}') != value:
            if time.monotonic() > deadline:
                raise TimeoutError(f'{name} did not become {value}')
            time.sleep(0.01)

    def stop(self):
        subprocess.run(['pg_ctl', '--silent', '--pgdata', self.data, '--mode=immediate', 'stop'], check=False)
        for connection in self.connections:
            connection.close()
        shutil.rmtree(self.host)
