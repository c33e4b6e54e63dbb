#!/usr/bin/python3
"""Calls work() in one of the shop's databases whenever its inbox has events.

    worker.py CONNINFO

It may be killed at any time: events are done only when their work commits.
"""
import sys
import time

import psycopg


def serve(conninfo: str) -> None:
    with psycopg.connect(conninfo, autocommit=True) as database:
        while True:
            if database.execute("SELECT outbox.wait('inbox')").fetchall()[0][0]:
                database.execute('SELECT work()')


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    while True:
        try:
            serve(sys.argv[1])
        except psycopg.OperationalError as error:
            print(error, file=sys.stderr)
            time.sleep(0.1)


if __name__ == '__main__':
    main()
