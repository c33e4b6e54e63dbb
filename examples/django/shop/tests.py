"""The same tests under both of Django's ways to isolate them."""

import io
import json
from typing import Any
from unittest import mock

from django.core.management import call_command
from django.db import DatabaseError, transaction
from django.http import HttpResponse
from django.test import TestCase, TransactionTestCase

from shop.models import Order, Receipt
from shop.outbox import query, sqlstate


def published(topic: str) -> list[Any]:
    rows = query("SELECT payload::text FROM outbox.events WHERE topic = %s ORDER BY position", topic)
    return [json.loads(payload) for (payload,) in rows]


class Committed(TransactionTestCase):
    """Every test uses the same key, so each fails if an earlier one has left it behind."""

    def tearDown(self) -> None:
        """Django's flush empties only the shop's tables."""
        query("SELECT outbox.reset()")

    def order(self, item: str, key: str = "key-1", customer: str = "ann") -> HttpResponse:
        return self.client.post("/orders", {"item": item}, content_type="application/json",
                                HTTP_IDEMPOTENCY_KEY=key, HTTP_X_CUSTOMER=customer)

    def test_an_order_is_published(self) -> None:
        self.assertEqual(self.order("tea").status_code, 201)
        self.assertEqual(published("order.placed"), [{"order": Order.objects.get().pk, "item": "tea"}])

    def test_a_repeat_gets_the_same_response(self) -> None:
        first, repeat = self.order("tea"), self.order("tea")
        self.assertEqual((repeat.status_code, repeat.content), (201, first.content))
        self.assertEqual(repeat["Content-Type"], "application/json")
        self.assertEqual(Order.objects.count(), 1)

    def test_a_repeat_after_erasure_does_not_run_again(self) -> None:
        self.order("tea")
        query("SELECT outbox.erase_result(scope, key, 'request 17') FROM outbox.keys")
        self.assertEqual((self.order("tea").status_code, Order.objects.count()), (410, 1))

    def test_a_key_serves_one_request(self) -> None:
        self.order("tea")
        self.assertEqual(self.order("cup").status_code, 422)
        self.assertEqual(Order.objects.get().item, "tea")

    def test_customers_do_not_share_keys(self) -> None:
        self.assertNotEqual(self.order("tea").content, self.order("tea", customer="bob").content)

    def test_a_bad_key_is_refused(self) -> None:
        self.assertEqual([self.order("tea", key=key).status_code for key in ("", "k" * 2000)], [400, 400])

    def test_a_crash_leaves_the_key_free(self) -> None:
        with mock.patch("shop.views.publish", side_effect=RuntimeError), self.assertRaises(RuntimeError):
            self.order("tea")
        self.assertEqual(self.order("tea").status_code, 201)
        self.assertEqual(Order.objects.count(), 1)

    def test_the_worker_sends_one_receipt(self) -> None:
        self.order("tea")
        call_command("send_receipts", "--drain")
        call_command("send_receipts", "--drain")
        self.assertEqual(Receipt.objects.get().text, "Thank you for ordering tea.")

    def test_a_failed_receipt_stays_owed(self) -> None:
        self.order("tea")
        with mock.patch("shop.management.commands.send_receipts.send_receipt", side_effect=RuntimeError("no paper")):
            call_command("send_receipts", "--drain", stderr=io.StringIO())
        self.assertEqual(query("SELECT state, error FROM outbox.failures"), [("retrying", "RuntimeError('no paper')")])

    def test_a_forgotten_complete_is_caught(self) -> None:
        with self.assertRaises(DatabaseError) as caught, transaction.atomic():
            query("SELECT outbox.claim('orders', 'forgotten', '{}')")
            query("SELECT outbox.assert_finished()")
        self.assertEqual(sqlstate(caught.exception), "OB004")


class RolledBack(TestCase, Committed):
    """The same tests, each in a transaction that is rolled back."""

    def tearDown(self) -> None:
        """The test never commits, so this makes the check that COMMIT would."""
        query("SELECT outbox.assert_finished()")
