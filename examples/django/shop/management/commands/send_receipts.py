"""The worker of the subscription "receipts".  Run as many as you like."""

import json
from typing import Any
from uuid import UUID

from django.core.management.base import BaseCommand, CommandParser
from django.db import DatabaseError, transaction

from shop.models import Receipt
from shop.outbox import query, sqlstate


def send_receipt(order: dict[str, Any]) -> None:
    Receipt.objects.create(order_id=order["order"], text=f"Thank you for ordering {order['item']}.")


class Command(BaseCommand):
    help = "Stores a receipt for each order that is placed."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--drain", action="store_true", help="stop when nothing is due")

    def handle(self, *args: Any, **options: Any) -> None:
        while True:
            events = query("SELECT delivery_id, id, payload::text FROM outbox.lease('receipts')")
            given_back: set[str] = set()
            try:
                for delivery, event, payload in events:
                    if str(event) not in given_back:
                        given_back.update(self.handle_event(delivery, event, json.loads(payload)))
            except DatabaseError as error:
                # The lease ran out, and another worker has the rest of the batch.
                if sqlstate(error) != "OB005":
                    raise
            if not events:
                [(has_work,)] = query("SELECT outbox.wait('receipts', %s::interval)", "0" if options["drain"] else "5s")
                if options["drain"] and not has_work:
                    return

    def handle_event(self, delivery: UUID, event: UUID, order: dict[str, Any]) -> list[str]:
        """After a failure, returns the ids that went back: this event, and the later ones of its key."""
        try:
            # The receipt and the ack commit together, so an order never gets two receipts.
            with transaction.atomic():
                send_receipt(order)
                query("SELECT outbox.ack(%s, ARRAY[%s::uuid])", delivery, event)
        except Exception as error:
            self.stderr.write(f"event {event} failed: {error!r}")
            [(ids,)] = query("SELECT outbox.nack(%s, ARRAY[%s::uuid], %s)::text[]", delivery, event, repr(error))
            return ids
        return []
