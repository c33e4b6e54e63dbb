"""Publishing and reading with ten million events stored."""
from log_size import compare_sizes

SLOW = True


def run(bench):
    bench.cluster(shared_buffers='3GB')
    compare_sizes(bench, bench.scaled(10_000_000, least=10))
