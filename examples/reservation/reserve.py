#!/usr/bin/python3
"""Reserves seats in one database and rooms in another, both or neither, with TCC.

    reserve.py --flights CONNINFO seat 2 --hotels CONNINFO room 1

The program may be killed at any line: the coordinator, which is the database of
the flights, then cancels at the timeout.  It prints the decision, and exits with
0 for commit and 1 for abort.
"""
import argparse
import sys
from datetime import datetime
from typing import Any, NamedTuple

import psycopg
from psycopg.types.json import Jsonb


class Branch(NamedTuple):
    topic: str
    conninfo: str
    params: Jsonb


def value(connection: psycopg.Connection[Any], query: str, *arguments: object) -> Any:
    return connection.execute(query, arguments).fetchall()[0][0]


def try_branch(branch: Branch, branch_id: str, issued_at: datetime) -> bool:
    """Stands for a request to that service.  An unanswered Try may have worked; Cancel sees to that."""
    try:
        with psycopg.connect(branch.conninfo, autocommit=True) as service:
            verdict = value(service, "SELECT stock_phase('try', %s, %s, %s)", branch_id, branch.params, issued_at)
    except psycopg.Error as error:
        print(error, file=sys.stderr)
        return False
    return verdict in ('apply', 'repeat')


def reserve(coordinator: psycopg.Connection[Any], branches: list[Branch]) -> str:
    # The branches are on record before any Try is sent.
    with coordinator.transaction():
        issued_at = value(coordinator, 'SELECT now()')
        global_id = value(coordinator, "SELECT outbox.begin_global('tcc', '1min')")
        ids = [value(coordinator, 'SELECT outbox.enlist(%s, %s, %s, %s)', global_id, topic, topic, params)
               for topic, _, params in branches]

    wanted = 'commit'
    for branch, branch_id in zip(branches, ids):
        reserved = try_branch(branch, branch_id, issued_at)
        coordinator.execute('SELECT outbox.vote(%s, %s)', (branch_id, reserved))
        if not reserved:
            wanted = 'abort'
            break
    try:
        decision: str = value(coordinator, 'SELECT outbox.decide(%s, %s)', global_id, wanted)
    except psycopg.Error as error:
        if error.sqlstate != 'OB006':  # the timeout came first
            raise
        decision = value(coordinator, "SELECT outbox.decide(%s, 'abort')", global_id)
    return decision


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for service in ('--flights', '--hotels'):
        parser.add_argument(service, required=True, nargs=3, metavar=('CONNINFO', 'ITEM', 'UNITS'))
    options = parser.parse_args()

    branches = [Branch(topic, conninfo, Jsonb({'item': item, 'units': int(units)}))
                for topic, (conninfo, item, units) in (('hotels', options.hotels), ('flights', options.flights))]
    with psycopg.connect(options.flights[0], autocommit=True) as coordinator:
        decision = reserve(coordinator, branches)
    print(decision)
    return 0 if decision == 'commit' else 1


if __name__ == '__main__':
    sys.exit(main())
