#!/usr/bin/python3
"""A worker for one subscription, with psycopg 3.

    worker.py SUBSCRIPTION [--database CONNINFO] [--lease SECONDS] [--batch EVENTS]

It prints each event.  Put your own work in print_event(), or import Worker.
Start as many as the subscription has lanes.  An event may come twice, so the
work must be safe to repeat: the event's id is the same each time.
"""

import argparse
import json
import logging
import signal
import time
from datetime import timedelta
from typing import Any, Callable
from uuid import UUID

import psycopg
from psycopg.rows import dict_row

Event = dict[str, Any]
Connection = psycopg.Connection[dict[str, Any]]

LEASE_LOST = "OB005"
RECONNECT_SECONDS = 1

log = logging.getLogger("worker")


class Worker:
    """Calls handle(event) for each event.  One call must take less than half of the lease."""

    def __init__(self, subscription: str, handle: Callable[[Event], None], lease: timedelta, batch: int) -> None:
        self.subscription = subscription
        self.handle = handle
        self.lease = lease
        self.batch = batch
        self.stopping = False

    def stop(self, *_signal: object) -> None:
        """Finishes the event in hand, and gives the rest of its batch back."""
        self.stopping = True

    def run(self, conninfo: str) -> None:
        while not self.stopping:
            try:
                # With autocommit, no transaction is open while an event is handled.
                with psycopg.connect(conninfo, autocommit=True, row_factory=dict_row, prepare_threshold=None) as db:
                    while not self.stopping:
                        self.take_batch(db)
            except psycopg.OperationalError as error:
                log.warning("connecting again after: %s", error)
                time.sleep(RECONNECT_SECONDS)

    def take_batch(self, db: Connection) -> None:
        events = db.execute(
            "SELECT * FROM outbox.lease(%s, %s::int, %s)", [self.subscription, self.batch, self.lease]
        ).fetchall()
        if not events:
            db.execute("SELECT outbox.wait(%s, '1s')", [self.subscription])
            return
        try:
            self.work_through(db, events)
        except psycopg.Error as error:
            if error.sqlstate != LEASE_LOST:
                raise
            log.warning("the lease ran out, and another worker has its events")

    def work_through(self, db: Connection, events: list[Event]) -> None:
        delivery = events[0]["delivery_id"]
        done: list[UUID] = []
        handed_back: set[UUID] = set()
        renewed = time.monotonic()

        for event in events:
            if self.stopping:
                break
            if event["id"] in handed_back:
                continue
            if time.monotonic() - renewed > self.lease.total_seconds() / 3:
                renewed = time.monotonic()
                db.execute("SELECT outbox.extend(%s, %s)", [delivery, self.lease])
            try:
                self.handle(event)
            except Exception as error:
                log.warning("event %s failed on attempt %d: %r", event["id"], event["attempt"], error)
                # The later events of its key come back with it, and must not be handled now.
                rows = db.execute(
                    "SELECT unnest(outbox.nack(%s, %s::uuid[], %s)) AS id", [delivery, [event["id"]], repr(error)]
                )
                handed_back.update(row["id"] for row in rows)
            else:
                done.append(event["id"])

        db.execute("SELECT outbox.ack(%s, %s::uuid[])", [delivery, done])
        if self.stopping:
            db.execute("SELECT outbox.release(%s)", [delivery])


def print_event(event: Event) -> None:
    print(json.dumps({name: event[name] for name in ("id", "topic", "key", "payload")}, default=str), flush=True)


def main(handle: Callable[[Event], None]) -> None:
    parser = argparse.ArgumentParser(description="Handles the events of one subscription.")
    parser.add_argument("subscription")
    parser.add_argument("--database", default="", metavar="CONNINFO", help="by default, from PGHOST and the like")
    parser.add_argument("--lease", type=float, default=30, metavar="SECONDS")
    parser.add_argument("--batch", type=int, default=100, metavar="EVENTS")
    options = parser.parse_args()

    logging.basicConfig(format="%(name)s: %(message)s")
    worker = Worker(options.subscription, handle, timedelta(seconds=options.lease), options.batch)
    signal.signal(signal.SIGTERM, worker.stop)
    signal.signal(signal.SIGINT, worker.stop)
    try:
        worker.run(options.database)
    except psycopg.Error as error:
        parser.exit(1, f"worker: {error}\n")


if __name__ == "__main__":
    main(print_event)
