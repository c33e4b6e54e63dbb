#!/usr/bin/python3
"""Charges each order through an outside service, such as service.py, under a leased claim.

Usage: consumer.py CONNINFO URL [SECONDS]

It reads the subscription "billing", and waits up to SECONDS (10) for each answer:

    SELECT outbox.subscribe('billing', '{orders}');
    SELECT outbox.publish('orders', '{"account": "alice", "amount": 30}', key => 'alice');

No transaction is open during the call.  The claim keeps two workers from calling at once, and
remembers the answer.  A worker may die after the call, so the service gets the key too.
"""
import sys
import urllib.error
import urllib.request
from datetime import timedelta
from http.client import HTTPException

import psycopg
from psycopg.rows import namedtuple_row

CONNINFO, URL = sys.argv[1:3]
TIMEOUT = float(sys.argv[3]) if sys.argv[3:] else 10
LEASE = timedelta(seconds=2 * TIMEOUT)
DECLINED = 402


def call_service(key: str, order: str) -> str:
    """The service's final answer.  An exception means that the outcome is unknown."""
    request = urllib.request.Request(URL, order.encode(), {'Content-Type': 'application/json', 'Idempotency-Key': key})
    try:
        with urllib.request.urlopen(request, timeout=TIMEOUT):
            return 'paid'
    except urllib.error.HTTPError as refusal:
        if refusal.code == DECLINED:
            return 'declined'
        raise


def charge_once(db: psycopg.Connection, key: str, order: str) -> None:
    [claim] = db.execute("SELECT * FROM outbox.claim('billing', %s, %s::jsonb, lease => %s)", [key, order, LEASE])
    if not claim.is_new:
        print(key, 'was', claim.result, flush=True)
        return
    try:
        answer = call_service(key, order)
    except (OSError, HTTPException):
        db.execute("SELECT outbox.abandon('billing', %s, %s)", [key, claim.attempt])
        raise
    with db.transaction():
        # This raises OB005 if another worker has taken over, and then nothing here commits.
        db.execute("SELECT outbox.complete('billing', %s, to_jsonb(%s::text), %s)", [key, answer, claim.attempt])
        db.execute("SELECT outbox.publish('billing', %s::jsonb, key => %s, type => %s)", [order, key, answer])
    print(key, answer, 'at attempt', claim.attempt, flush=True)


def handle(db: psycopg.Connection, delivery_id: str, event_id: str, order: str) -> None:
    try:
        charge_once(db, event_id, order)
    except (OSError, HTTPException, psycopg.DatabaseError) as error:
        print(event_id, 'will be retried:', str(error).splitlines()[0], file=sys.stderr)
        db.execute('SELECT outbox.nack(%s, ARRAY[%s::uuid], %s)', [delivery_id, event_id, str(error)])
    else:
        db.execute('SELECT outbox.ack(%s)', [delivery_id])


def main() -> None:
    with psycopg.connect(CONNINFO, autocommit=True, row_factory=namedtuple_row) as db:
        while True:
            db.execute("SELECT outbox.wait('billing')")
            for event in db.execute("SELECT delivery_id::text, id::text, payload::text"
                                    " FROM outbox.lease('billing', 1, %s)", [2 * LEASE]):
                try:
                    handle(db, *event)
                except psycopg.DatabaseError as error:
                    # The event went to another worker, which will find the claim.
                    if error.sqlstate != 'OB005':
                        raise


main()
