"""Idempotency keys with ten million stored."""
from claim import Keys, compare_sizes

SLOW = True


def run(bench):
    bench.cluster(shared_buffers='3GB')
    stored, count = bench.scaled(10_000_000, least=10), bench.scaled(20_000)
    few, many = (Keys(bench, 'outbox', count).store(keys) for keys in (stored // 10, stored))
    compare_sizes(bench, few, many, stored)
