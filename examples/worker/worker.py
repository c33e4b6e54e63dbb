#!/usr/bin/python3
"""A worker for one subscription, with psycopg 3.

    worker.py SUBSCRIPTION [--database CONNINFO] [--threads N] [--lease SECONDS] [--batch EVENTS]

It prints each event.  Put your own work in print_event(), or import Worker.
Start as many as you like.  Events with different keys are handled at the same
time, and those of one key in order.  An event may come twice, so the work must
be safe to repeat: the event's id is the same each time.
"""

import argparse
import json
import logging
import signal
import sys
import time
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from datetime import timedelta
from typing import Any, Callable
from uuid import UUID

import psycopg
from psycopg.rows import dict_row

Event = dict[str, Any]
Connection = psycopg.Connection[dict[str, Any]]

LEASE_LOST = "OB005"
RECONNECT_SECONDS = 1
POLL_SECONDS = 0.1

log = logging.getLogger("worker")


class Worker:
    """Calls handle(event) for each event, on a pool of threads.

    Only the thread that calls run() uses the database.  It acknowledges each
    event as it finishes, and extends the leases for as long as the work takes.
    """

    def __init__(
        self, subscription: str, handle: Callable[[Event], None], lease: timedelta, batch: int, threads: int = 8
    ) -> None:
        self.subscription = subscription
        self.handle = handle
        self.lease = lease
        self.batch = batch
        self.threads = threads
        self.stopping = False

        # A lease belongs to no connection, so all this stays true after a reconnect.
        self.waiting: list[Event] = []
        self.running: dict[Future[None], Event] = {}
        self.renewed_at: dict[UUID, float] = {}  # for each open lease

    def stop(self, *_signal: object) -> None:
        """Finishes the events in hand, and gives the others back."""
        self.stopping = True

    def run(self, conninfo: str) -> None:
        with ThreadPoolExecutor(self.threads) as pool:
            while not self.stopping:
                try:
                    # With autocommit, no transaction is open while an event is handled.
                    with psycopg.connect(conninfo, autocommit=True, row_factory=dict_row, prepare_threshold=None) as db:
                        self.work(db, pool)
                except psycopg.OperationalError as error:
                    log.warning("connecting again after: %s", error)
                    time.sleep(RECONNECT_SECONDS)

    def work(self, db: Connection, pool: ThreadPoolExecutor) -> None:
        while self.running or not self.stopping:
            for future in [future for future in self.running if future.done()]:
                self.answer(db, self.running[future], future.exception())
                del self.running[future]
            self.renew_leases(db)
            if not self.stopping:
                self.start_waiting(pool)
                if len(self.running) < self.threads and self.take_batch(db):
                    continue
            if self.running:
                wait(self.running, POLL_SECONDS, FIRST_COMPLETED)
            elif not self.stopping:
                db.execute("SELECT outbox.wait(%s, '1s')", [self.subscription])
        for delivery in {event["delivery_id"] for event in self.waiting}:
            self.call_on_lease(db, "SELECT outbox.release(%s)", delivery)

    def take_batch(self, db: Connection) -> bool:
        asked_at = time.monotonic()
        events = db.execute(
            "SELECT * FROM outbox.lease(%s, %s::int, %s)", [self.subscription, self.batch, self.lease]
        ).fetchall()
        if events:
            self.renewed_at[events[0]["delivery_id"]] = asked_at
            self.waiting += events
        return bool(events)

    def start_waiting(self, pool: ThreadPoolExecutor) -> None:
        """Gives each free thread the first event whose key is not being worked on."""
        for event in list(self.waiting):
            if len(self.running) < self.threads and not any(same_key(event, other) for other in self.running.values()):
                self.waiting.remove(event)
                self.running[pool.submit(self.handle, event)] = event

    def answer(self, db: Connection, event: Event, error: BaseException | None) -> None:
        delivery = event["delivery_id"]
        if error is None:
            self.call_on_lease(db, "SELECT outbox.ack(%s, %s::uuid[])", delivery, [event["id"]])
            return
        log.warning("event %s failed on attempt %d: %r", event["id"], event["attempt"], error)
        # The later events of its key go back with it, and must not be handled now.
        self.waiting = [e for e in self.waiting if e["delivery_id"] != delivery or not same_key(e, event)]
        self.call_on_lease(db, "SELECT outbox.nack(%s, %s::uuid[], %s)", delivery, [event["id"]], repr(error))

    def renew_leases(self, db: Connection) -> None:
        in_use = {event["delivery_id"] for event in [*self.waiting, *self.running.values()]}
        for delivery, renewed_at in list(self.renewed_at.items()):
            if delivery not in in_use:
                del self.renewed_at[delivery]
            elif time.monotonic() - renewed_at > self.lease.total_seconds() / 3:
                self.renewed_at[delivery] = time.monotonic()
                self.call_on_lease(db, "SELECT outbox.extend(%s, %s)", delivery, self.lease)

    def call_on_lease(self, db: Connection, statement: str, delivery: UUID, *arguments: object) -> None:
        if delivery not in self.renewed_at:
            return
        try:
            db.execute(statement, [delivery, *arguments])
        except psycopg.Error as error:
            if error.sqlstate != LEASE_LOST:
                raise
            log.warning("the lease ran out, and another worker has its events")
            del self.renewed_at[delivery]
            self.waiting = [event for event in self.waiting if event["delivery_id"] != delivery]


def same_key(one: Event, other: Event) -> bool:
    return one["key"] is not None and one["key"] == other["key"]


def print_event(event: Event) -> None:
    # One write, so that the lines of two threads do not mix.
    sys.stdout.write(json.dumps({name: event[name] for name in ("id", "topic", "key", "payload")}, default=str) + "\n")
    sys.stdout.flush()


def main(handle: Callable[[Event], None]) -> None:
    parser = argparse.ArgumentParser(description="Handles the events of one subscription.")
    parser.add_argument("subscription")
    parser.add_argument("--database", default="", metavar="CONNINFO", help="by default, from PGHOST and the like")
    parser.add_argument("--lease", type=float, default=30, metavar="SECONDS")
    parser.add_argument("--threads", type=int, default=8, metavar="N")
    parser.add_argument("--batch", type=int, metavar="EVENTS", help="by default, one for each thread")
    options = parser.parse_args()

    logging.basicConfig(format="%(name)s: %(message)s")
    lease = timedelta(seconds=options.lease)
    worker = Worker(options.subscription, handle, lease, options.batch or options.threads, options.threads)
    signal.signal(signal.SIGTERM, worker.stop)
    signal.signal(signal.SIGINT, worker.stop)
    try:
        worker.run(options.database)
    except psycopg.Error as error:
        parser.exit(1, f"worker: {error}\n")


if __name__ == "__main__":
    main(print_event)
