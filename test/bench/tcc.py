"""The TCC barrier beside a table of branches in PL/pgSQL, indexed as it must be to list reservations and to purge."""
import itertools

PARAMS = '{"item": "A-1001", "units": 2}'
ID_PREFIX = 'outbox_7723504551007303332.16384.16517_01a2b128-513a-773f-98ca-335628afccbd_'

PEER = """
    CREATE TABLE branch (
        scope text COLLATE "C", branch_id text COLLATE "C", digest bytea NOT NULL, state text NOT NULL,
        reserved_at timestamptz, finished_at timestamptz, PRIMARY KEY (branch_id, scope));
    CREATE INDEX ON branch (reserved_at) WHERE reserved_at IS NOT NULL;
    CREATE INDEX ON branch (scope, finished_at) WHERE finished_at IS NOT NULL;

    CREATE FUNCTION tcc_try(_scope text, _id text, params jsonb) RETURNS text LANGUAGE plpgsql AS $$
    DECLARE
        given bytea := sha256(convert_to(params::text, 'UTF8'));
        known record;
    BEGIN
        INSERT INTO branch VALUES (_scope, _id, given, 'reserved', now()) ON CONFLICT DO NOTHING;
        IF FOUND THEN
            RETURN 'apply';
        END IF;
        SELECT digest, state INTO known FROM branch WHERE scope = _scope AND branch_id = _id;
        IF known.digest <> given THEN
            RAISE 'branch reused with other params';
        END IF;
        RETURN CASE known.state WHEN 'cancelled' THEN 'refused' ELSE 'repeat' END;
    END $$;

    CREATE FUNCTION tcc_confirm(_scope text, _id text, params jsonb) RETURNS text LANGUAGE plpgsql AS $$
    DECLARE
        given bytea := sha256(convert_to(params::text, 'UTF8'));
        known record;
    BEGIN
        UPDATE branch SET state = 'confirmed', reserved_at = NULL, finished_at = now()
        WHERE scope = _scope AND branch_id = _id AND digest = given AND state = 'reserved';
        IF FOUND THEN
            RETURN 'apply';
        END IF;
        SELECT digest, state INTO known FROM branch WHERE scope = _scope AND branch_id = _id;
        IF known.digest <> given THEN
            RAISE 'branch reused with other params';
        END IF;
        RETURN CASE known.state WHEN 'confirmed' THEN 'repeat' ELSE 'refused' END;
    END $$;
"""


class Barrier:
    """The barrier of one schema, in a database of its own.  Branch ids are as long as enlist's, and rise as they do."""

    def __init__(self, bench, schema, count):
        self.app = bench.database(PEER).connect()
        self.schema = schema
        self.count = count
        self.starts = {phase: itertools.count(0, count) for phase in ('try', 'confirm')}

    def calls(self, phase, start, verdict):
        branch = f"'{ID_PREFIX}' || {10**15 + start} + i"
        return self.app.loop(self.count, f"""
            verdict := {self.schema}.tcc_{phase}('stock', {branch}, '{PARAMS}');
            ASSERT verdict = '{verdict}'""", declare='verdict text;').time

    def tries(self):
        return self.calls('try', next(self.starts['try']), 'apply')

    def confirms(self):
        return self.calls('confirm', next(self.starts['confirm']), 'apply')

    def repeats(self):
        return self.calls('confirm', 0, 'repeat')


def run(bench):
    count = bench.scaled(20_000)
    ours, peer = Barrier(bench, 'outbox', count), Barrier(bench, 'public', count)
    for work, method in (('tcc_try', Barrier.tries), ('tcc_confirm', Barrier.confirms), ('a repeat', Barrier.repeats)):
        our_time, peer_time = bench.rounds(lambda: method(ours), lambda: method(peer))
        bench.faster(work, our_time, 'PL/pgSQL', peer_time, at_least=2, headline=work == 'tcc_try')
