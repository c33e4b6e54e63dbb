"""The time that capture adds to a write, beside a PL/pgSQL trigger that inserts to_jsonb into a table."""
from functools import partial

TABLE = """
    CREATE TABLE orders (
        id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, customer text, currency text, amount numeric,
        items jsonb, paid boolean, created_at timestamptz DEFAULT now()) WITH (fillfactor = 50);
"""

CAPTURE = "SELECT outbox.capture('orders')"

PEER = """
    CREATE TABLE change (
        position bigserial PRIMARY KEY, at timestamptz DEFAULT now(), topic text, type text, old jsonb, new jsonb);
    CREATE FUNCTION record_change() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN
        INSERT INTO change (topic, type, old, new) VALUES (TG_TABLE_NAME, TG_OP, to_jsonb(OLD), to_jsonb(NEW));
        RETURN NULL;
    END $$;
    CREATE TRIGGER record_change AFTER INSERT OR UPDATE OR DELETE ON orders
        FOR EACH ROW EXECUTE FUNCTION record_change();
"""

INSERT = """
    INSERT INTO orders (customer, currency, amount, items, paid)
    SELECT 'c-20931', 'EUR', 129.90, '[{"sku": "A-1001", "quantity": 2}, {"sku": "B-2002", "quantity": 1}]', false
"""


def run(bench):
    count = bench.scaled(5_000)
    writers = [bench.database(TABLE + trigger).connect() for trigger in ('', CAPTURE, PEER)]
    for work, write in (
            ('an INSERT of one row', lambda app: app.loop(count, INSERT)),
            ('an UPDATE of one row', lambda app: app.loop(count, 'UPDATE orders SET paid = NOT paid WHERE id = i')),
            ('each row of a large INSERT',
             lambda app: app.measure(count, partial(app.run, f'{INSERT} FROM generate_series(1, {count})')))):
        plain, ours, peer = bench.rounds(*(partial(write, app) for app in writers), turns=8)
        bench.costs(f'what capture adds to {work}', ours.time - plain.time, 'PL/pgSQL', peer.time - plain.time,
                    at_most=0.5)
