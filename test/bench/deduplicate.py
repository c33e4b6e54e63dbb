"""The time that deduplicate adds to an INSERT, beside the same check in a PL/pgSQL trigger."""
import itertools

from claim import key_for

TABLES = ('plain', 'by_outbox', 'by_plpgsql')

SETUP = """
    CREATE TABLE plain (request text, account bigint, amount numeric, currency text);
    CREATE TABLE by_outbox (LIKE plain);
    CREATE TABLE by_plpgsql (LIKE plain);
    SELECT outbox.deduplicate('by_outbox', 'request', '{account,amount,currency}');

    CREATE TABLE seen (
        scope text COLLATE "C", key text COLLATE "C", digest bytea NOT NULL,
        created_at timestamptz NOT NULL DEFAULT now(), PRIMARY KEY (scope, key));
    CREATE INDEX ON seen (created_at);
    CREATE FUNCTION skip_repeat() RETURNS trigger LANGUAGE plpgsql AS $$
    DECLARE
        given bytea := sha256(convert_to(jsonb_build_array(NEW.account, NEW.amount, NEW.currency)::text, 'UTF8'));
    BEGIN
        INSERT INTO seen (scope, key, digest) VALUES ('by_plpgsql', NEW.request, given) ON CONFLICT DO NOTHING;
        IF FOUND THEN
            RETURN NEW;
        END IF;
        IF (SELECT digest FROM seen WHERE scope = 'by_plpgsql' AND key = NEW.request) <> given THEN
            RAISE 'key reused with other values';
        END IF;
        RETURN NULL;
    END $$;
    CREATE TRIGGER skip_repeat BEFORE INSERT ON by_plpgsql FOR EACH ROW EXECUTE FUNCTION skip_repeat();
"""


def run(bench):
    app = bench.database(SETUP).connect()
    count = bench.scaled(20_000)
    starts = itertools.count(0, count)

    def row():
        return f"{key_for(f'{next(starts)} + i')}, i, 129.90, 'EUR'"

    def together(table):
        statement = f'INSERT INTO {table} SELECT {row()} FROM generate_series(1, {count}) i'
        return app.measure(count, lambda: app.run(statement)).time

    def singly(table):
        return app.loop(count, f'INSERT INTO {table} VALUES ({row()})').time

    for work, insert in (('many rows a statement', together), ('one row a statement', singly)):
        plain, ours, peer = bench.rounds(*(lambda table=table: insert(table) for table in TABLES))
        bench.costs(f'added by deduplicate, {work}', ours - plain, 'PL/pgSQL trigger', peer - plain, at_most=0.5)
    assert len({app.value(f'SELECT count(*) FROM {table}') for table in TABLES}) == 1
