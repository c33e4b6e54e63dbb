"""Each fault takes the bank, the site to hit and a source of chance, and returns when the servers are back."""
import signal
import time

from servers import wait_until

# The applications, the relays, the DBA, the coordinator's connections to the partner, and maintenance.
VICTIMS = """
    SELECT pid FROM pg_stat_activity
    WHERE application_name <> 'referee' AND (backend_type = 'client backend' OR backend_type LIKE 'outbox%')
"""
MAINTENANCE_WORKER = VICTIMS + " AND backend_type LIKE 'outbox%' AND datname = 'postgres'"


def signal_backends(site, function, condition):
    return len(site.query(f'SELECT {function}(pid) FROM ({VICTIMS} AND {condition}) victim'))


def kill_one_of(site, dice, query):
    """The server then ends all its other processes, and recovers."""
    with site.primary.connect() as witness:
        wait_until('a process to kill', lambda: (pids := site.query(query))
                   and site.primary.signal_child(dice.choice(pids)[0], signal.SIGKILL))
        witness_pid = witness.info.backend_pid
        wait_until('the server to notice', lambda: witness_pid not in site.primary.children())
    site.wait_until_whole()


def kill_backend(bank, site, dice):
    kill_one_of(site, dice, VICTIMS + " AND backend_type = 'client backend' AND state <> 'idle'")


def kill_maintenance_worker(bank, site, dice):
    kill_one_of(bank.home, dice, MAINTENANCE_WORKER)


def kill_server(bank, site, dice):
    site.primary.kill()
    site.primary.start()
    site.wait_until_whole()


def kill_relay(bank, site, dice):
    for relay in dice.sample(bank.relays, 2):
        relay.kill()
        relay.start()


def cancel(bank, site, dice):
    hits = []

    def strike():
        hits.append(signal_backends(site, 'pg_cancel_backend', "state = 'active'"))
        return len(hits) >= 10 and sum(hits) >= 20

    wait_until('statements to cancel', strike)


def time_out_statements(bank, site, dice):
    def timeouts():
        return site.primary.log.read_bytes().count(b'due to statement timeout')

    goal = timeouts() + 20
    site.set('statement_timeout', dice.randint(1, 3))
    wait_until('statements to time out', lambda: timeouts() >= goal)
    site.set('statement_timeout', 0)


def strand_commits(site, function):
    """Without the standby, commits wait.  Ending that wait shows everyone what only the primary has."""
    site.standby.kill()
    for _ in range(4):
        wait_until('a commit that waits for the standby',
                   lambda: signal_backends(site, function, "wait_event = 'SyncRep'"))
        time.sleep(0.05)


def drop_connections_at_commit(bank, site, dice):
    """First the clients hang up after sending COMMIT, and then the server does before answering it."""
    goal = len(bank.journal.drops) + 20
    bank.journal.drops_ordered.release(20)
    wait_until('connections to drop', lambda: len(bank.journal.drops) >= goal)
    strand_commits(site, 'pg_terminate_backend')
    site.standby.start()
    site.wait_until_whole()


def promote_standby(bank, site, dice):
    """The standby lacks the primary's last commits, which nobody may have acted on."""
    strand_commits(site, dice.choice(['pg_cancel_backend', 'pg_cancel_backend', 'pg_terminate_backend']))
    site.primary.kill()
    site.standby.start()
    site.promote()
    site.build_standby()


FAULTS = [kill_backend, kill_server, kill_relay, kill_maintenance_worker, cancel, time_out_statements,
          drop_connections_at_commit, promote_standby]
