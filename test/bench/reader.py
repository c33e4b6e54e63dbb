"""What a read costs among many open transactions, with many patterns, and with many lanes."""
from functools import partial
from itertools import count

from harness.queues import Consume

CHANGES = 40


def among_open_transactions(bench):
    cluster = bench.cluster(max_connections=600)
    queues, holders = [], []
    for transactions in (bench.scaled(50), bench.scaled(500)):
        queue = Consume(bench, cluster.database(Consume.setup))
        publishers = [queue.db.connect() for _ in range(transactions)]
        for statement in ['BEGIN'] + CHANGES * ["SELECT outbox.publish('orders', '{}', 'open')"]:
            for publisher in publishers:
                publisher.run(statement)
        queues.append(queue)
        holders += publishers
    few, many = bench.rounds(*(partial(queue.reads, 20) for queue in queues), turns=3)
    for holder in holders:
        holder.close()
    bench.costs(f'a batch while {bench.scaled(500)} transactions each have {CHANGES} interleaved events open', many,
                f'{bench.scaled(50)} transactions', few, at_most=12)


def rare_topic(bench):
    events = bench.scaled(1_000_000, least=10_000)
    db = bench.database()
    db.connect().loop(events, """PERFORM outbox.publish(
        CASE WHEN i % 10000 = 0 THEN 'rare' ELSE 'tenant.' || i % 500 || '.clicks' END, '{}', i::text)""")
    db.admin.run('VACUUM outbox.event')
    names = count()

    def first_read(patterns, lanes):
        """Milliseconds to drain a new subscription, in a connection that has cached nothing."""
        name, app = f's{next(names)}', db.connect()
        db.admin.run('SELECT outbox.subscribe(%s, %s::text[], lanes => %s)', name,
                     '{' + ','.join(patterns) + '}', lanes)

        def work():
            left = events // 10_000
            while left > 0:
                left -= app.run('SELECT delivery_id FROM outbox.lease(%s)', name)
        cost = app.measure(1, work)
        app.close()
        return cost.time / 1000

    shapes = ('tenant.{}.orders', 'region.{}.*', '*.kind{}', '*.part{}.*')
    many = ['rare'] + [shapes[n % len(shapes)].format(n) for n in range(999)]
    one, patterns, lanes = bench.rounds(
        partial(first_read, ['rare'], 1), partial(first_read, many, 1), partial(first_read, ['rare'], 256))
    for work, time in (('1,000 patterns', patterns), ('256 lanes', lanes)):
        bench.costs(f'a new subscription to a rare topic on {events:,} events, {work}', time,
                    'one pattern, one lane', one, unit='ms', at_most=3)


def run(bench):
    among_open_transactions(bench)
    rare_topic(bench)
