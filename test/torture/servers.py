"""A site is a primary and its synchronous standby.  They listen on private sockets only."""
import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import psycopg

PATIENCE = int(os.environ.get('PG_TEST_TIMEOUT_DEFAULT', 120))
PORTS = (5432, 5433)

SETTINGS = """
    unix_socket_directories = '{folder}'
    shared_preload_libraries = '{preload}'
    outbox.maintenance_worker = {worker}
    synchronous_standby_names = '*'
    wal_level = logical
    wal_keep_size = 256MB
    wal_retrieve_retry_interval = 50ms
    max_wal_size = 16MB
    min_wal_size = 2MB
    autovacuum_naptime = 2s
    deadlock_timeout = 200ms
    jit = off
    log_line_prefix = '%m [%p] %e %a '
    outbox.test_stall = '{stalls}'
"""

# Injection points at which a test build now and then pauses, to widen the races there.
STALLS = 'publish_in_gate'


def wait_until(what, condition):
    """Returns the condition's first true result.  A server that is away counts as false."""
    deadline = time.monotonic() + PATIENCE
    while time.monotonic() < deadline:
        try:
            if result := condition():
                return result
        except psycopg.OperationalError:
            pass
        time.sleep(0.02)
    raise RuntimeError(f'timed out waiting for {what() if callable(what) else what}')


def has_exited(pid):
    try:
        return Path(f'/proc/{pid}/stat').read_text().rpartition(')')[2].split()[0] == 'Z'
    except OSError:
        return True


class Server:
    def __init__(self, site, port):
        self.port = port
        self.data = site.folder / str(port)
        self.log = site.results / f'{site.name}-{port}.log'
        self.conninfo = f'host={site.folder} port={port} dbname=postgres user=postgres'
        self.process = None

    def connect(self):
        """Cancels and timeouts leave this connection alone."""
        return psycopg.connect(self.conninfo, autocommit=True, application_name='referee',
                               options='-c statement_timeout=0')

    def query(self, sql, *arguments):
        with self.connect() as connection:
            cursor = connection.execute(sql, arguments or None)
            return cursor.fetchall() if cursor.description else None

    def start(self):
        with open(self.log, 'a') as log:
            self.process = subprocess.Popen(['postgres', '-D', self.data, '-p', str(self.port)], stdout=log, stderr=log)
        wait_until(f'{self.log.stem} to start', lambda: self.query('SELECT 1'))

    def children(self):
        found = subprocess.run(['pgrep', '-P', str(self.process.pid)], stdout=subprocess.PIPE, check=False)
        return [int(pid) for pid in found.stdout.split()]

    def signal_child(self, pid, number):
        """Returns false if that process of this server has ended meanwhile."""
        try:
            if pid in self.children():
                os.kill(pid, number)
                return True
        except ProcessLookupError:
            pass
        return False

    def kill(self):
        """All processes are frozen first, so that none reacts to the death of another."""
        if self.process is None or self.process.poll() is not None:
            return
        self.process.send_signal(signal.SIGSTOP)
        os.waitpid(self.process.pid, os.WUNTRACED)
        children = self.children()
        for number in signal.SIGSTOP, signal.SIGKILL:
            for pid in children:
                os.kill(pid, number)
        self.process.kill()
        self.process.wait()
        wait_until('the killed server to be gone', lambda: all(map(has_exited, children)))


class Site:
    def __init__(self, name, folder, results, preload):
        self.name = name
        self.folder = folder / name
        self.results = results
        self.preload = preload
        self.primary, self.standby = (Server(self, port) for port in PORTS)
        self.address = {'host': f'{self.folder},{self.folder}', 'port': ','.join(map(str, PORTS)),
                        'dbname': 'postgres', 'target_session_attrs': 'read-write'}
        self.conninfo = ' '.join(f'{name}={value}' for name, value in self.address.items()) + ' user=postgres'
        self.url = 'postgresql:///?' + self.conninfo.replace(' ', '&')

    def create(self):
        self.folder.mkdir()
        subprocess.run(['initdb', '--no-sync', '--auth=trust', '--encoding=UTF8', '--no-locale', '--wal-segsize=1',
                        '--username=postgres', self.primary.data], stdout=subprocess.DEVNULL, check=True)
        with open(self.primary.data / 'postgresql.conf', 'a') as conf:
            conf.write((Path(__file__).parents[1] / 'postgresql.conf').read_text())
            conf.write(SETTINGS.format(folder=self.folder, preload=self.preload, stalls=STALLS,
                                       worker='on' if self.preload else 'off'))
        self.primary.start()
        self.build_standby()

    def query(self, sql, *arguments):
        return self.primary.query(sql, *arguments)

    def value(self, sql, *arguments):
        return self.query(sql, *arguments)[0][0]

    def set(self, name, value):
        self.query(f'ALTER SYSTEM SET {name} = {value}')
        self.query('SELECT pg_reload_conf()')

    def build_standby(self):
        """Commits wait until it is there."""
        shutil.rmtree(self.standby.data, ignore_errors=True)
        subprocess.run(['pg_basebackup', '--no-sync', '--no-manifest', '--checkpoint=fast', '--write-recovery-conf',
                        '--dbname', self.primary.conninfo, '--pgdata', self.standby.data], check=True)
        self.standby.start()
        self.wait_until_whole()

    def wait_until_whole(self):
        wait_until(f'the standby of {self.name}',
                   lambda: self.query("SELECT pid FROM pg_stat_replication WHERE sync_state = 'sync'"))

    def promote(self):
        self.primary, self.standby = self.standby, self.primary
        self.query('SELECT pg_promote(wait => true, wait_seconds => %s::int)', PATIENCE)

    def destroy(self):
        self.primary.kill()
        self.standby.kill()
