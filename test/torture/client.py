"""A connection as a careful application uses it, and the journal of what the applications saw."""
import socket
import threading
from collections import Counter, defaultdict
from contextlib import contextmanager
from dataclasses import dataclass
from uuid import UUID

import psycopg
from psycopg.types.json import Jsonb

# Lost connections, read-only servers, conflicts, lock timeouts, cancels and shutdowns.
CAUSED_BY_FAULTS = ('08', '25006', '40', '55P03', '57')


class Interrupted(Exception):
    """The outcome is unknown."""


@dataclass
class Hold:
    """A time during which a key was surely in a live lease."""
    key: str
    delivery_id: UUID
    start: float
    end: float


class Journal:
    """Kept outside the databases, where no fault reaches it."""

    def __init__(self):
        self.answers = defaultdict(list)    # operation: each result or decision that a client was given
        self.rolled_back = set()            # event ids
        self.arrivals = defaultdict(list)   # channel: event ids
        self.holds = []
        self.leases = Counter({'open beside another': 0, 'left to expire': 0})
        self.surprises = []                 # errors that no fault explains
        self.progress = Counter()           # part of the workload: how often it has succeeded
        self.drops_ordered = threading.Semaphore(0)
        self.drops = []


class Client:
    def __init__(self, site, name, journal):
        self.site = site
        self.name = name
        self.journal = journal
        self.connection = None
        self.is_unreplicated = False

    def close(self):
        if self.connection is not None:
            self.connection.close()
        self.connection = None

    def on_notice(self, notice):
        if notice.source_function == 'SyncRepWaitForLSN':
            self.is_unreplicated = True

    def rows(self, sql, *arguments, allow=()):
        """`allow` has the SQLSTATEs that are no surprise here.  A dict is passed as jsonb."""
        try:
            if self.connection is None:
                self.connection = psycopg.connect(self.site.conninfo, autocommit=True, application_name=self.name,
                                                  options='-c lock_timeout=1s', prepare_threshold=None)
                self.connection.add_notice_handler(self.on_notice)
            cursor = self.connection.execute(sql, [Jsonb(a) if isinstance(a, dict) else a for a in arguments] or None)
            return cursor.fetchall() if cursor.description else None
        except psycopg.Error as error:
            is_lost = error.sqlstate is None and isinstance(error, psycopg.OperationalError)
            if not is_lost and not (error.sqlstate or '').startswith(CAUSED_BY_FAULTS + allow):
                self.journal.surprises.append(f'{self.name} at {self.site.name}: {error.sqlstate} {error} in {sql}')
            if self.connection is not None and self.connection.closed:
                self.close()
            raise Interrupted from error

    def value(self, sql, *arguments, allow=()):
        return self.rows(sql, *arguments, allow=allow)[0][0]

    def roll_back(self):
        """The connection is kept if it can be, so that what an error leaves in a backend gets used."""
        try:
            if self.connection is not None:
                self.connection.rollback()
        except psycopg.Error:
            self.close()

    def drop_after_sending(self, sql):
        try:
            self.connection.pgconn.send_query(sql.encode())
            with socket.fromfd(self.connection.fileno(), socket.AF_UNIX, socket.SOCK_STREAM) as line:
                line.shutdown(socket.SHUT_RDWR)
        except (psycopg.Error, OSError):
            pass
        self.close()
        self.journal.drops.append(self.name)
        raise Interrupted

    @contextmanager
    def transaction(self, isolation='READ COMMITTED', end='COMMIT'):
        """Ends without Interrupted only if the standby has the outcome, and all that the transaction read."""
        try:
            self.rows(f'BEGIN ISOLATION LEVEL {isolation}')
            yield self
            # A transaction that wrote nothing, such as a replay, would not wait for the standby.
            self.rows("SELECT pg_logical_emit_message(true, 'torture', '')")
            if end != 'ROLLBACK' and self.journal.drops_ordered.acquire(blocking=False):
                self.drop_after_sending(end)
            self.is_unreplicated = False
            self.rows(end)
        except Interrupted:
            self.roll_back()
            raise
        if self.is_unreplicated:
            raise Interrupted

    def commit(self, sql, *arguments, allow=()):
        """One statement's value, once it is safe to act on."""
        with self.transaction():
            return self.value(sql, *arguments, allow=allow)
