#!/usr/bin/env python3
"""Moves money between accounts on two servers, with two-phase commit.

    transfer.py --coordinator CONNINFO --amount 30 \\
                --debit east CONNINFO 1 --credit west CONNINFO 2

The coordinator has the extension, and knows "east" and "west" as postgres_fdw
servers.  Each of those needs only max_prepared_transactions and this table:

    CREATE TABLE account (id int PRIMARY KEY, balance bigint NOT NULL CHECK (balance >= 0));

The program may be killed at any line: the coordinator's maintenance then
finishes the transfer or takes it back.  It prints the decision, and exits with
0 for commit and 1 for abort.
"""
import argparse
import sys
from typing import Any, NamedTuple

import psycopg
from psycopg import sql


class Leg(NamedTuple):
    """One side of the transfer."""
    branch: str
    server: str
    conninfo: str
    account: int
    change: int


def value(connection: psycopg.Connection[Any], query: str, *arguments: object) -> Any:
    return connection.execute(query, arguments).fetchall()[0][0]


def prepare(leg: Leg, gid: str) -> None:
    with psycopg.connect(leg.conninfo, autocommit=True) as bank:
        bank.execute('BEGIN')
        # No server sees a deadlock that spans two of them.
        bank.execute("SET LOCAL lock_timeout = '10s'")
        changed = bank.execute('UPDATE account SET balance = balance + %s WHERE id = %s', (leg.change, leg.account))
        if changed.rowcount != 1:
            raise LookupError(f'{leg.server} has no account {leg.account}')
        bank.execute(sql.SQL('PREPARE TRANSACTION {}').format(sql.Literal(gid)))


def transfer(coordinator: psycopg.Connection[Any], legs: list[Leg]) -> str:
    # The branches are on record before any of them starts.
    with coordinator.transaction():
        global_id = value(coordinator, "SELECT outbox.begin_global('2pc', '30s')")
        gids = [value(coordinator, 'SELECT outbox.enlist(%s, %s, %s)', global_id, leg.branch, leg.server)
                for leg in legs]

    try:
        for leg, gid in zip(legs, gids):
            prepare(leg, gid)
        decision: str = value(coordinator, "SELECT outbox.decide(%s, 'commit')", global_id)
    except (psycopg.Error, LookupError) as error:
        print(error, file=sys.stderr)
        # Whatever the error, the decision that stands is the one that decide returns.
        decision = value(coordinator, "SELECT outbox.decide(%s, 'abort')", global_id)

    if not value(coordinator, 'CALL outbox.resolve(%s)', global_id):
        print('a branch is still prepared; maintenance will finish it', file=sys.stderr)
    return decision


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument('--coordinator', required=True, metavar='CONNINFO')
    parser.add_argument('--amount', required=True, type=int)
    parser.add_argument('--debit', required=True, nargs=3, metavar=('SERVER', 'CONNINFO', 'ACCOUNT'))
    parser.add_argument('--credit', required=True, nargs=3, metavar=('SERVER', 'CONNINFO', 'ACCOUNT'))
    options = parser.parse_args()

    legs = [Leg(branch, server, conninfo, int(account), change)
            for branch, (server, conninfo, account), change
            in (('debit', options.debit, -options.amount), ('credit', options.credit, options.amount))]
    # Transfers that lock their accounts in one order cannot deadlock.
    legs.sort(key=lambda leg: (leg.server, leg.account))

    with psycopg.connect(options.coordinator, autocommit=True) as coordinator:
        decision = transfer(coordinator, legs)
    print(decision)
    return 0 if decision == 'commit' else 1


if __name__ == '__main__':
    sys.exit(main())
