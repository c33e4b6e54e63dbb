"""outbox and its peers as queues that can be filled and drained, each in a database of its own."""
import time

ORDER = ('{"order_id": 1048576, "customer": "c-20931", "currency": "EUR", "amount": 129.90,'
         ' "items": [{"sku": "A-1001", "quantity": 2}, {"sku": "B-2002", "quantity": 1}], "paid": true}')

BATCH = 100


class Queue:
    """A subclass gives `setup`, the PL/pgSQL that writes an event, and read(), which returns how many it got."""

    setup = ''
    write = ''
    end_batch = 'COMMIT'

    def __init__(self, bench, db=None):
        self.db = db or bench.database(self.setup)
        self.app = self.db.connect()

    def writes(self, count):
        """The Cost of a write, in the server."""
        return self.app.loop(count, self.write.format(key="'order-1'", payload=f"'{ORDER}'"))

    def fill(self, batches):
        """A transaction for each batch, and a thousand keys."""
        write = self.write.format(key=f"'order-' || (i * {BATCH} + j) % 1000", payload=f"'{ORDER}'")
        self.app.loop(batches, f'FOR j IN 1..{BATCH} LOOP {write}; END LOOP; {self.end_batch}')

    def read(self):
        raise NotImplementedError

    def drain(self, count):
        """The Cost of each event that is sent to the client."""
        def work():
            left, deadline = count, time.monotonic() + 120
            while left > 0 and time.monotonic() < deadline:
                left -= self.read()
            assert left == 0, f'{count - left} events came, and {count} were due'
        return self.app.measure(count, work)

    def reads(self, batches):
        """Microseconds for each batch, of events that nobody has read before."""
        self.fill(batches)
        return self.drain(batches * BATCH).time * BATCH


class Consume(Queue):
    name = 'consume'
    setup = "SELECT outbox.subscribe('billing', '{orders}')"
    write = "PERFORM outbox.publish('orders', {payload}, {key})"

    # A whole read as PL/pgSQL, with no client.
    read_in_server = "PERFORM outbox.consume('billing')"

    def read(self):
        count = self.app.run(f"BEGIN; SELECT payload FROM outbox.consume('billing', {BATCH})")
        self.app.run('COMMIT')
        return count


class Lease(Consume):
    name = 'lease + ack'
    read_in_server = ("SELECT (array_agg(delivery_id))[1] INTO delivery FROM outbox.lease('billing'); COMMIT;"
                      ' PERFORM outbox.ack(delivery)')

    def read(self):
        delivery = self.app.value(f"SELECT delivery_id, payload FROM outbox.lease('billing', {BATCH})")
        return self.app.value('SELECT outbox.ack(%s)', delivery) if delivery else 0


class PgQ(Queue):
    """Its ticker runs while the queue is filled, and is not timed."""

    name = 'PgQ'
    setup = """
        CREATE EXTENSION pgq;
        GRANT pgq_admin TO app;
        SELECT pgq.create_queue('orders');
        SELECT pgq.set_queue_config('orders', 'ticker_max_count', '1');
        SELECT pgq.register_consumer('orders', 'billing');
    """
    write = "PERFORM pgq.insert_event('orders', {key}, {payload})"
    end_batch = "COMMIT; PERFORM pgq.ticker('orders'); COMMIT"

    def fill(self, batches):
        super().fill(batches)
        self.db.admin.run('ANALYZE pgq.tick, pgq.subscription')

    def read(self):
        batch = self.app.value("SELECT pgq.next_batch('orders', 'billing')")
        count = self.app.run('SELECT ev_data FROM pgq.get_batch_events(%s)', batch)
        self.app.run('SELECT pgq.finish_batch(%s)', batch)
        return count


class HandWritten(Queue):
    """Read with SKIP LOCKED, which serves one subscriber and keeps no order between workers."""

    name = 'a hand-written outbox'
    setup = """
        CREATE TABLE message (
            position bigserial PRIMARY KEY, id uuid NOT NULL DEFAULT gen_random_uuid(),
            created_at timestamptz NOT NULL DEFAULT now(), topic text NOT NULL, key text, payload jsonb NOT NULL)
    """
    write = "INSERT INTO message (topic, key, payload) VALUES ('orders', {key}, {payload})"

    def fill(self, batches):
        super().fill(batches)
        self.db.admin.run('VACUUM ANALYZE message')

    def read(self):
        return self.app.run(f"""
            DELETE FROM message WHERE position = ANY (ARRAY(
                SELECT position FROM message ORDER BY position LIMIT {BATCH} FOR UPDATE SKIP LOCKED))
            RETURNING payload""")


class Bare(Queue):
    """One column and no index: nothing that stores the payload can be faster."""

    name = 'a bare INSERT'
    setup = 'CREATE TABLE bare (payload jsonb)'
    write = 'INSERT INTO bare VALUES ({payload})'
