"""What a DBA does to the extension's tables while the load runs and the faults strike."""
import shutil
import subprocess
import time
from collections import Counter

from client import Interrupted
from workload import Actor

# The more a table is written, the more often it is chosen.
TABLES = """
    SELECT relid::regclass::text, 1 + ln(1 + n_tup_ins + n_tup_upd + n_tup_del) ^ 2
    FROM pg_stat_user_tables WHERE schemaname = 'outbox' ORDER BY 1
"""
INVALID_INDEXES = 'SELECT indexrelid::regclass::text FROM pg_index WHERE NOT indisvalid'
FIRST_KEY_COLUMN = """
    SELECT pg_get_indexdef(indexrelid, 1, true) FROM pg_index WHERE indrelid = %s::regclass AND indisprimary
"""


class Dba(Actor):
    def __init__(self, bank):
        super().__init__(bank, 'dba')
        self.log = bank.results / 'pg_repack.log'
        self.chores = [self.vacuum_full, self.reindex_concurrently, self.add_index, self.add_trigger,
                       self.add_publication]
        if shutil.which('pg_repack'):
            self.chores.append(self.repack)
        self.done = Counter({chore.__name__: 0 for chore in self.chores})

    def step(self):
        """A chore that is interrupted is tried again, maybe on another table."""
        chore = self.chores[self.count % len(self.chores)]
        client = self.dice.choice([self.home, self.home, self.partner])
        tables, weights = zip(*client.rows(TABLES))
        chore(client, self.dice.choices(tables, weights)[0])
        self.done[chore.__name__] += 1
        self.count += 1
        self.stopping.wait(0.2)
        return True

    def vacuum_full(self, client, table):
        client.rows(f'VACUUM FULL {table}')

    def reindex_concurrently(self, client, table):
        """One that was interrupted has left an invalid index in the workload's way until now."""
        for index, in client.rows(INVALID_INDEXES):
            client.rows(f'DROP INDEX {index}')
        client.rows(f'REINDEX TABLE CONCURRENTLY {table}')

    def add_index(self, client, table):
        client.rows('DROP INDEX IF EXISTS outbox.dba_index')
        column = client.value(FIRST_KEY_COLUMN, table)
        client.rows(f'CREATE INDEX CONCURRENTLY dba_index ON {table} (({column} IS NULL), {column})')

    def add_trigger(self, client, table):
        for other, in client.rows("SELECT tgrelid::regclass::text FROM pg_trigger WHERE tgname = 'dba_trigger'"):
            client.rows(f'DROP TRIGGER dba_trigger ON {other}')
        client.rows(f'CREATE TRIGGER dba_trigger AFTER INSERT OR UPDATE OR DELETE ON {table} '
                    'FOR EACH ROW EXECUTE FUNCTION watch()')

    def add_publication(self, client, table):
        client.rows('DROP PUBLICATION IF EXISTS everything')
        client.rows('CREATE PUBLICATION everything FOR ALL TABLES')

    def repack(self, client, table):
        """Creating its extension again removes what an interrupted run has left."""
        client.rows('DROP EXTENSION IF EXISTS pg_repack CASCADE')
        client.rows('CREATE EXTENSION pg_repack')
        file_node = 'SELECT pg_relation_filenode(%s::regclass)'
        before = client.value(file_node, table)
        command = ['pg_repack', '--no-order', '--no-kill-backend', '--wait-timeout=2', '--table', table,
                   f'--host={client.site.folder}', f'--port={client.site.primary.port}', '--username=postgres',
                   '--dbname=postgres']
        with open(self.log, 'a') as log, subprocess.Popen(command, stdout=log, stderr=log) as process:
            try:
                # When its server is gone, it tries to clean up for ever.  This connection then fails too.
                while process.poll() is None:
                    client.rows('SELECT 1')
                    time.sleep(0.02)
            finally:
                process.kill()
        if client.value(file_node, table) == before:
            raise Interrupted
