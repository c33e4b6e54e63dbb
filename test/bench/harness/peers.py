"""pgmq and PgQue, which no distribution packages.  A variable names the path of each one's install script."""
import os
from pathlib import Path

from harness.queues import BATCH, Queue


class ScriptedPeer(Queue):
    """A subclass gives `variable`, and `after_install` for what follows the script."""

    variable = ''
    after_install = ''

    @classmethod
    def is_available(cls):
        return bool(os.environ.get(cls.variable))

    def __init__(self, bench, db=None):
        db = db or bench.database()
        db.admin.run(Path(os.environ[self.variable]).read_text())
        db.admin.run(self.after_install)
        super().__init__(bench, db)


class Pgmq(ScriptedPeer):
    """Read with a visibility timeout and then deleted, which serves one subscriber and keeps no order."""

    name = 'pgmq'
    variable = 'PGMQ_SQL'
    after_install = "GRANT USAGE ON SCHEMA pgmq TO app; SELECT pgmq.create('orders')"
    write = "PERFORM pgmq.send('orders', {payload}::jsonb)"

    def fill(self, batches):
        super().fill(batches)
        self.db.admin.run('VACUUM ANALYZE pgmq.q_orders')

    def read(self):
        ids = [row[0] for row in self.app.rows(f"SELECT msg_id, message FROM pgmq.read('orders', 30, {BATCH})")]
        return self.app.run("SELECT pgmq.delete('orders', %s::bigint[])", ids)


class PgQue(ScriptedPeer):
    """Its ticker runs while the queue is filled, and is not timed."""

    name = 'PgQue'
    variable = 'PGQUE_SQL'
    after_install = """
        GRANT pgque_admin TO app;
        SELECT pgque.create_queue('orders');
        SELECT pgque.set_queue_config('orders', 'ticker_max_count', '1');
        SELECT pgque.subscribe('orders', 'billing');
    """
    write = "PERFORM pgque.send('orders', {payload}::text)"
    end_batch = "COMMIT; PERFORM pgque.ticker('orders'); COMMIT"

    def fill(self, batches):
        super().fill(batches)
        self.db.admin.run('ANALYZE pgque.tick, pgque.subscription')

    def read(self):
        batch = self.app.value(f"SELECT batch_id, payload FROM pgque.receive('orders', 'billing', {BATCH})")
        count = self.app.cursor.rowcount
        if batch:
            self.app.run('SELECT pgque.ack(%s)', batch)
        return count


def available_peers(bench, work, kinds=(Pgmq, PgQue)):
    """Those of the peers whose scripts are at hand.  Each of the others gets a row that says so."""
    for kind in kinds:
        if not kind.is_available():
            bench.not_measured(work, f'{kind.name}, without {kind.variable}')
    return [kind for kind in kinds if kind.is_available()]
