"""Publishing, reading and size beside pgmq and PgQue."""
from functools import partial

from harness.peers import available_peers
from harness.queues import BATCH, Lease


def bytes_for_each(queue, batches):
    """What the database grows by, indexes included."""
    size = 'SELECT pg_database_size(current_database())'
    before = queue.db.admin.value(size)
    queue.fill(batches)
    return (queue.db.admin.value(size) - before) / (batches * BATCH)


def run(bench):
    kinds = [Lease, *available_peers(bench, 'publish, lease + ack')]
    if len(kinds) == 1:
        return
    writes = bench.rounds(*(partial(kind(bench).writes, bench.scaled(3000)) for kind in kinds), turns=3)
    reads = bench.rounds(*(partial(kind(bench).reads, bench.scaled(30)) for kind in kinds), turns=3)
    sizes = [bytes_for_each(kind(bench), bench.scaled(300)) for kind in kinds]
    for peer, kind in enumerate(kinds[1:], start=1):
        bench.faster('publish', writes[0].time, kind.name, writes[peer].time, at_least=1, headline=True)
        bench.faster(f'lease + ack, a batch of {BATCH}', reads[0], kind.name, reads[peer], at_least=1, headline=True)
        bench.costs('size of a stored event', sizes[0], kind.name, sizes[peer], unit='bytes')
