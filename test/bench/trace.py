"""Finding one event in a large log."""
from functools import partial

from harness.queues import Consume

CHOSEN_ID = '00000000-0000-4000-8000-000000000123'


def store(bench, count):
    """A log with that many events.  Returns the default id of the one in the middle; the next has a chosen id."""
    queue = Consume(bench)
    queue.writes(count // 2)
    default_id = queue.app.value("SELECT outbox.publish('orders', '1', 'order-123')::text")
    queue.app.run(f"SELECT outbox.publish('orders', '2', 'order-123', id => '{CHOSEN_ID}')")
    queue.writes(count // 2)
    queue.db.admin.run('VACUUM ANALYZE')
    queue.db.admin.run('SET max_parallel_workers_per_gather = 0')
    return queue.db.admin, default_id


def run(bench):
    stored = bench.scaled(5_000_000, least=1000)
    few, many = store(bench, stored // 100), store(bench, stored)

    def by_default_id(admin, default_id):
        return admin.loop(200, f"PERFORM outbox.trace('{default_id}')").time

    small, large = bench.rounds(partial(by_default_id, *few), partial(by_default_id, *many))
    bench.costs(f'trace by a default id, {stored:,} events stored', large, f'{stored // 100:,} stored', small,
                at_most=3)

    def milliseconds(statement):
        return many[0].loop(1, statement).time / 1000

    one_pass, by_key, by_chosen_id = bench.rounds(
        partial(milliseconds, f"PERFORM FROM outbox.events WHERE id = '{CHOSEN_ID}'"),
        partial(milliseconds, "PERFORM outbox.trace(key => 'order-123')"),
        partial(milliseconds, f"PERFORM outbox.trace('{CHOSEN_ID}')"))
    for work, time in (('key', by_key), ('a chosen id', by_chosen_id)):
        bench.costs(f'trace by {work}, {stored:,} events stored', time, 'one pass over the log', one_pass, 'ms',
                    at_most=1.1)
