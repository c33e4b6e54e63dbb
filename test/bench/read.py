"""Reading batches of 100: beside PgQ and SKIP LOCKED, and in the conditions that slow a queue down."""
from functools import partial

from harness.queues import BATCH, ORDER, Consume, HandWritten, Lease, PgQ


def read_in_turn(bench, *queues, turns=6):
    return bench.rounds(*(partial(queue.reads, bench.scaled(50)) for queue in queues), turns=turns)


def beside_peers(bench, fsync):
    queues = [kind(bench) for kind in (Consume, Lease, PgQ, HandWritten)]
    judged = fsync == 'off'
    queues[0].db.cluster.set('fsync', fsync)
    consume, lease, pgq, skip_locked = read_in_turn(bench, *queues, turns=6 if judged else 2)
    for name, time, target in ((Consume.name, consume, 3), (Lease.name, lease, 2.6)):
        work = f'{name}, a batch of {BATCH}, fsync {fsync}'
        bench.faster(work, time, PgQ.name, pgq, at_least=target if judged else None, headline=judged)
        bench.faster(work, time, 'DELETE with SKIP LOCKED', skip_locked)


def under_a_long_snapshot(bench, kind):
    """Each of the earlier batches holds one event: it is their number that leaves old row versions."""
    earlier = bench.scaled(10_000)
    clean, held = kind(bench), kind(bench)
    holder = held.db.connect()
    holder.run('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1')
    for queue in (clean, held):
        queue.app.loop(earlier, f"PERFORM outbox.publish('orders', '{{}}'); COMMIT; {kind.read_in_server}; COMMIT",
                       declare='delivery uuid;')
    without, with_snapshot = read_in_turn(bench, clean, held)
    holder.close()
    bench.faster(f'{kind.name}, a snapshot held through {earlier:,} batches', with_snapshot, 'no snapshot', without,
                 at_least=0.9)


def first_read(queue):
    """Milliseconds for a batch that lies behind whatever has just been published."""
    return queue.reads(1) / 1000


def behind_an_open_transaction(bench):
    count = bench.scaled(1_000_000)
    clean, blocked = Consume(bench), Consume(bench)
    holder = blocked.db.connect()
    holder.run('BEGIN')
    holder.loop(count, "PERFORM outbox.publish('orders', '{}', 'bulk')")
    bench.figure(f'consume, the first batch behind {count:,} uncommitted events', first_read(blocked), 'ms')
    without, behind = read_in_turn(bench, clean, blocked)
    holder.close()
    bench.costs('consume, later batches behind them', behind, 'none uncommitted', without, at_most=2)


def behind_a_dead_letter(bench, kind):
    count = bench.scaled(100_000)
    clean, blocked = kind(bench), kind(bench)
    blocked.db.admin.run("SELECT outbox.alter_subscription('billing', max_attempts => 1)")
    blocked.app.run("SELECT outbox.publish('orders', '{}', 'stuck')")
    blocked.app.run("SELECT outbox.nack(delivery_id, ARRAY[id], 'refused') FROM outbox.lease('billing')")
    blocked.app.loop(count, f"PERFORM outbox.publish('orders', '{ORDER}', 'stuck')")
    assert blocked.app.value('SELECT count(*) FROM outbox.dead_letters') == 1
    bench.figure(f'{kind.name}, the batch that parks {count:,} events behind a dead letter', first_read(blocked), 'ms')
    without, behind = read_in_turn(bench, clean, blocked)
    bench.faster(f'{kind.name}, later batches of other keys', behind, 'none parked', without, at_least=0.8)


class RareTopic(Consume):
    write = "PERFORM outbox.publish('clicks', '{{}}') FROM generate_series(1, 999); " + Consume.write


class ManyLanes(Consume):
    setup = "SELECT outbox.subscribe('billing', '{orders}', lanes => 16)"


def pages_read(queue, batches):
    """How often a page of the log's table is read, for each delivered event."""
    counter = "SELECT pg_stat_get_xact_blocks_fetched('outbox.event'::regclass)"
    queue.fill(batches)
    queue.app.run('BEGIN')
    before = queue.app.value(counter)
    queue.drain(batches * BATCH)
    pages = queue.app.value(counter) - before
    queue.app.run('COMMIT')
    return pages / (batches * BATCH)


def among_other_events(bench):
    plain, rare, lanes = Consume(bench), RareTopic(bench), ManyLanes(bench)
    batches = bench.scaled(200)
    every, one_in_1000, laned = bench.rounds(
        partial(plain.reads, batches), partial(rare.reads, 1), partial(lanes.reads, batches))
    for work, queue, count, time in (('a topic that is 1 event in 1,000', rare, 1, one_in_1000),
                                     ('16 lanes', lanes, batches, laned)):
        bench.costs(f'consume, {work}, for each event', time / BATCH, 'one topic, one lane', every / BATCH)
        bench.figure(f'consume, {work}, table pages read for each event', pages_read(queue, count), 'pages', at_most=1)


def run(bench):
    beside_peers(bench, 'off')
    for kind in (Consume, Lease):
        under_a_long_snapshot(bench, kind)
        behind_a_dead_letter(bench, kind)
    behind_an_open_transaction(bench)
    among_other_events(bench)
    beside_peers(bench, 'on')
