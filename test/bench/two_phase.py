"""Two-phase commit against the bare statements, resolving orphans, and idle maintenance."""
import time

ACCOUNT = 'CREATE TABLE account (id int PRIMARY KEY, balance bigint); INSERT INTO account VALUES (1, 0)'
SERVERS = ('east', 'west')

BEGIN = """SELECT id, outbox.enlist(id, 'debit', 'east'), outbox.enlist(id, 'credit', 'west')
           FROM outbox.begin_global('2pc', '1h') id"""


class Bank:
    """A coordinator, and two participants on servers of their own."""

    def __init__(self, bench, most_prepared):
        self.clusters = [bench.cluster(max_prepared_transactions=most_prepared, log_connections='on') for _ in range(3)]
        self.coordinator = self.clusters[0].database('CREATE EXTENSION postgres_fdw')
        self.participants = [cluster.database(ACCOUNT) for cluster in self.clusters[1:]]
        for name, participant in zip(SERVERS, self.participants):
            self.coordinator.admin.run(f"""
                CREATE SERVER {name} FOREIGN DATA WRAPPER postgres_fdw
                    OPTIONS (host %s, port %s, dbname %s);
                CREATE USER MAPPING FOR app SERVER {name} OPTIONS (user 'app', password_required 'false');
                GRANT USAGE ON FOREIGN SERVER {name} TO app
            """, participant.cluster.host, str(participant.cluster.port), participant.name)
        self.app = self.coordinator.connect()
        self.branches = [participant.connect() for participant in self.participants]

    def prepare(self, gids):
        for branch, gid, change in zip(self.branches, gids, (-1, 1)):
            branch.run('BEGIN')
            branch.run('UPDATE account SET balance = balance + %s WHERE id = 1', change)
            branch.run('PREPARE TRANSACTION %s', gid)

    def bare_transfer(self):
        self.prepare(SERVERS)
        for branch, gid in zip(self.branches, SERVERS):
            branch.run('COMMIT PREPARED %s', gid)

    def transfer(self):
        global_id, *gids = self.app.rows(BEGIN)[0]
        self.prepare(gids)
        assert self.app.value("SELECT outbox.decide(%s, 'commit')", global_id) == 'commit'
        assert self.app.value('CALL outbox.resolve(%s)', global_id)

    def resolve_orphans(self, count):
        """Milliseconds for a new backend to time out and roll back that many transactions."""
        for _ in range(count):
            for branch, gid in zip(self.branches, self.app.rows(BEGIN)[0][1:]):
                branch.run('BEGIN; PREPARE TRANSACTION %s', gid)
        self.coordinator.admin.run('UPDATE outbox.global_transaction SET deadline = now() WHERE decided_at IS NULL')
        resolver = self.coordinator.connect()
        started = time.perf_counter()
        assert resolver.value('CALL outbox.resolve()')
        elapsed = time.perf_counter() - started
        resolver.close()
        assert not any(branch.run('SELECT FROM pg_prepared_xacts') for branch in self.branches)
        return elapsed * 1000

    def connections_logged(self):
        return [cluster.log.read_text().count('application_name=outbox') for cluster in self.clusters[1:]]


def each(connection, count, work):
    return connection.measure(count, lambda: [work() for _ in range(count)]).time


def transfers(bench, bank):
    count = bench.scaled(300)
    for fsync, target in (('on', 2), ('off', None)):
        for cluster in bank.clusters:
            cluster.set('fsync', fsync)
        ours, bare = bench.rounds(lambda: each(bank.app, count, bank.transfer),
                                  lambda: each(bank.app, count, bank.bare_transfer))
        bench.costs(f'transfer across two servers, fsync {fsync}', ours, 'PREPARE and COMMIT PREPARED', bare,
                    at_most=target)


def orphans(bench, bank, few):
    small, large = bench.rounds(lambda: bank.resolve_orphans(few), lambda: bank.resolve_orphans(10 * few))
    bench.costs(f'resolve {10 * few:,} orphans', large, f'{few:,} orphans', small, unit='ms', at_most=12)

    before = bank.connections_logged()
    bank.resolve_orphans(10 * few)
    opened = max(after - earlier for earlier, after in zip(before, bank.connections_logged()))
    bench.figure(f'resolve {10 * few:,} orphans, to each participant', opened, 'connections', at_most=1)


def idle_maintenance(bench):
    """After the vacuum that autovacuum, which is off here, would have made."""
    finished, calls = bench.scaled(50_000), bench.scaled(200)

    def with_finished(count):
        db = bench.database()
        db.admin.loop(count, """
            id := outbox.begin_global('2pc', '1h');
            PERFORM outbox.enlist(id, 'branch'), outbox.decide(id, 'abort')""", declare='id uuid;')
        assert db.admin.value('CALL outbox.resolve()')
        db.admin.run('VACUUM')
        return lambda: each(db.admin, calls, lambda: db.admin.run('CALL outbox.maintain()'))

    many, one = bench.rounds(with_finished(finished), with_finished(1))
    bench.costs(f'idle maintain, {finished:,} finished transactions', many, 'one finished', one, at_most=1.25)


def run(bench):
    few = bench.scaled(100)
    bank = Bank(bench, most_prepared=10 * few)
    transfers(bench, bank)
    orphans(bench, bank, few)
    idle_maintenance(bench)
