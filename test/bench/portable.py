"""The portable edition beside its peers and the extension; with a long log; and under an old snapshot."""
import subprocess
from functools import partial
from pathlib import Path

from claim import Keys
from harness.peers import Pgmq, available_peers
from harness.queues import BATCH, Lease


def install(db, setup):
    """Puts the portable edition in the extension's place."""
    subprocess.run(['make', '-s', 'portable'], check=True)
    db.admin.run('DROP EXTENSION outbox; DROP SCHEMA outbox')
    db.admin.run(Path('build/outbox-portable.sql').read_text())
    db.admin.run("SELECT outbox.grant_access('app', unnest('{publish,consume,claim}'::text[])); " + setup)
    return db


class Portable(Lease):
    def __init__(self, bench):
        super().__init__(bench, install(bench.database(), self.setup))


def compare_queues(bench):
    kinds = [Portable, Lease, *available_peers(bench, 'portable publish, lease + ack')]
    writes = bench.rounds(*(partial(kind(bench).writes, bench.scaled(3000)) for kind in kinds), turns=3)
    reads = bench.rounds(*(partial(kind(bench).reads, bench.scaled(30)) for kind in kinds), turns=3)
    read = f'portable lease + ack, a batch of {BATCH}'
    for peer, kind in enumerate(kinds[2:], start=2):
        bench.faster('portable publish', writes[0].time, kind.name, writes[peer].time, at_least=1)
        bench.faster(read, reads[0], kind.name, reads[peer], at_least=1 if kind is Pgmq else None)
    bench.costs('portable publish', writes[0].time, 'the extension', writes[1].time)
    bench.costs(read, reads[0], 'the extension', reads[1])


def compare_keys(bench):
    ours, extension, peer = (Keys(bench, schema, bench.scaled(5000)) for schema in ('outbox', 'outbox', 'public'))
    install(ours.db, '')
    costs = bench.rounds(ours.first_requests, extension.first_requests, peer.first_requests)
    bench.costs('portable claim + complete', costs[0].time, 'PL/pgSQL', costs[2].time, at_most=3)
    bench.costs('portable claim + complete', costs[0].time, 'the extension', costs[1].time)


def compare_histories(bench):
    stored = bench.scaled(3000, least=10)
    short, long, pinned = Portable(bench), Portable(bench), Portable(bench)
    for queue, batches in (short, stored // 10), (long, stored):
        queue.fill(batches)
        queue.db.admin.run("SELECT outbox.seek('billing', 'infinity'); ANALYZE")

    # A snapshot keeps as many row versions after a batch of one event as after a full one.
    batches = bench.scaled(10_000)
    holder = pinned.db.connect()
    holder.run('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1')
    write = pinned.write.format(key='i::text', payload="'1'")
    pinned.app.loop(batches, f'{write}; COMMIT; {pinned.read_in_server}; COMMIT', declare='delivery uuid;')

    times = bench.rounds(*(partial(queue.reads, bench.scaled(30)) for queue in (short, long, pinned)), turns=3)
    holder.run('COMMIT')
    bench.costs(f'portable batch, {stored * BATCH:,} events stored', times[1],
                f'{stored // 10 * BATCH:,} stored', times[0], at_most=1.25)
    bench.costs(f'portable batch, under a snapshot held through {batches:,}', times[2],
                'no snapshot', times[0], at_most=2)


def run(bench):
    compare_queues(bench)
    compare_keys(bench)
    compare_histories(bench)
