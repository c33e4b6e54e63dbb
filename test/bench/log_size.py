"""Publishing and reading with ten times the stored events, and the memory of a large transaction."""
from functools import partial

from harness.queues import Consume, Lease


def skip_stored(queue):
    """What is stored stays, and the subscription starts after it."""
    queue.db.admin.run("SELECT outbox.seek('billing', clock_timestamp())")
    queue.db.admin.run('VACUUM')


def compare_sizes(bench, stored):
    few, many = Consume(bench), Consume(bench)
    few.writes(stored // 10)
    growth = many.app.memory_growth(partial(many.writes, stored))
    bench.figure(f'memory for {stored:,} publish calls in one transaction', growth, 'MiB', at_most=64)

    def compare(kind, work, measure):
        queues = [kind(bench, queue.db) for queue in (few, many)]
        for queue in queues:
            skip_stored(queue)
        small, large = bench.rounds(*(partial(measure, queue) for queue in queues), turns=5)
        bench.costs(f'{work}, {stored:,} events stored', large, f'{stored // 10:,} stored', small, at_most=1.25)

    # Small turns, since each adds to what is stored.
    compare(Consume, 'publish', lambda queue: queue.writes(bench.scaled(500)).time)
    for kind in (Consume, Lease):
        compare(kind, kind.name, lambda queue: queue.reads(bench.scaled(5)))


def run(bench):
    compare_sizes(bench, bench.scaled(1_000_000, least=10))
