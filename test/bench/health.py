"""The monitoring views, on a long log that nobody has read."""
from functools import partial


def run(bench):
    count = bench.scaled(5_000_000)
    db = bench.database(f"""
        SELECT outbox.subscribe('first', '{{*}}');
        SELECT count(outbox.publish('t' || n % 10, '1', (n % 1000)::text)) FROM generate_series(1, {count}) n""")
    db.admin.run('VACUUM ANALYZE')
    app = db.connect()

    def milliseconds(view):
        return app.measure(1000, partial(app.run, f'SELECT * FROM outbox.{view}')).time

    views = ('subscriptions', 'health')
    with_one = bench.rounds(*(partial(milliseconds, view) for view in views))
    db.admin.run("SELECT outbox.subscribe('s' || n, ARRAY['t' || n % 10, 't1*']) FROM generate_series(2, 100) n")
    with_many = bench.rounds(*(partial(milliseconds, view) for view in views))
    for view, many, one in zip(views, with_many, with_one):
        bench.costs(f'{view}, {count:,} events and 100 unread subscriptions', many, 'one', one, unit='ms', at_most=3)
