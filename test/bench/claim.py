"""Idempotency keys beside the same in PL/pgSQL; with more stored keys; and the memory of a large transaction."""
import itertools

from harness.queues import ORDER

PEER = """
    CREATE TABLE request (
        scope text COLLATE "C", key text COLLATE "C", digest bytea NOT NULL, result jsonb,
        created_at timestamptz NOT NULL DEFAULT now(), PRIMARY KEY (scope, key));
    CREATE INDEX ON request (created_at);

    CREATE FUNCTION claim(_scope text, _key text, params jsonb, OUT is_new boolean, OUT first_result jsonb)
    LANGUAGE plpgsql AS $$
    DECLARE
        given bytea := sha256(convert_to(params::text, 'UTF8'));
        stored bytea;
    BEGIN
        INSERT INTO request (scope, key, digest) VALUES (_scope, _key, given) ON CONFLICT DO NOTHING;
        is_new := FOUND;
        IF NOT is_new THEN
            SELECT digest, result INTO stored, first_result FROM request WHERE scope = _scope AND key = _key;
            IF stored <> given THEN
                RAISE 'key reused with other params';
            END IF;
        END IF;
    END $$;

    CREATE FUNCTION complete(_scope text, _key text, _result jsonb) RETURNS void LANGUAGE plpgsql AS $$
    BEGIN
        UPDATE request SET result = _result WHERE scope = _scope AND key = _key;
    END $$;
"""


def key_for(number):
    """Distinct keys that are scattered through the index, as clients' keys are."""
    return f"'request-' || to_hex(({number})::bigint * 2654435761 % 4294967296)"


class Keys:
    """The claim and complete of one schema, in a database of their own."""

    def __init__(self, bench, schema, count):
        self.db = bench.database(PEER)
        self.app = self.db.connect()
        self.schema = schema
        self.count = count
        self.starts = itertools.count(0, count)

    def store(self, count):
        self.app.run(f"SELECT count(outbox.receive('payments', {key_for('i')}, '{{}}'))"
                     f' FROM generate_series(1000000001, 1000000000 + {count}) i')
        self.db.admin.run('VACUUM')
        return self

    def calls(self, start, complete):
        body = f"k := {key_for(f'{start} + i')}; PERFORM {self.schema}.claim('payments', k, '{ORDER}')"
        if complete:
            body += f"""; PERFORM {self.schema}.complete('payments', k, '{{"balance": 70}}')"""
        return self.app.loop(self.count, body, declare='k text;')

    def first_requests(self):
        return self.calls(next(self.starts), complete=True)

    def replays(self):
        return self.calls(0, complete=False)


def run(bench):
    count = bench.scaled(20_000)
    ours, peer = Keys(bench, 'outbox', count), Keys(bench, 'public', count)
    first, peer_first = bench.rounds(ours.first_requests, peer.first_requests)
    bench.faster('claim + complete', first.time, 'PL/pgSQL', peer_first.time, at_least=2, headline=True)
    bench.costs('claim + complete, WAL', first.wal, 'PL/pgSQL', peer_first.wal, unit='bytes', at_most=0.65)
    replay, peer_replay = bench.rounds(ours.replays, peer.replays)
    bench.faster('replay', replay.time, 'PL/pgSQL', peer_replay.time, at_least=2.5, headline=True)

    stored = bench.scaled(1_000_000, least=10)
    few, many = Keys(bench, 'outbox', count // 4 + 1).store(stored // 10), Keys(bench, 'outbox', count // 4 + 1)
    receive = f"PERFORM outbox.receive('payments', {key_for('1000000000 + i')}, '{ORDER}')"
    growth = many.app.memory_growth(lambda: many.app.loop(stored, receive))
    bench.figure(f'memory for {stored:,} receive calls in one transaction', growth, 'MiB', at_most=64)
    many.db.admin.run('VACUUM')
    compare_sizes(bench, few, many, stored)


def compare_sizes(bench, few, many, stored):
    for work, method in (('claim + complete', Keys.first_requests), ('replay', Keys.replays)):
        small, large = bench.rounds(lambda: method(few), lambda: method(many))
        bench.costs(f'{work}, {stored:,} keys stored', large.time, f'{stored // 10:,} stored', small.time, at_most=1.25)
