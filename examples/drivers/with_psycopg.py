#!/usr/bin/python3
"""outbox from psycopg 3.  It connects where PGHOST, PGUSER and the like say."""

from datetime import timedelta
from typing import Any

import psycopg
from psycopg.types.json import Jsonb

HTTP_STATUS = {"OB001": 422, "OB002": 409, "OB003": 412, "OB005": 409, "OB006": 409,
               "22004": 400, "22023": 400, "54000": 413}


def one_row(db: psycopg.Connection, query: str, arguments: list[Any]) -> tuple[Any, ...]:
    [row] = db.execute(query, arguments)
    return row


def place_order(db: psycopg.Connection, order: int, items: list[str]) -> None:
    with db.transaction():
        # Jsonb, not Json: there is no publish(text, json).
        db.execute("SELECT outbox.publish('order.placed', %s, key => %s)", [Jsonb(items), str(order)])
        db.execute("INSERT INTO orders VALUES (%s)", [order])


def charge(db: psycopg.Connection, key: str, amount: int) -> Any:
    # With autocommit and no transaction(), the claim would commit alone and get OB004.
    with db.transaction():
        is_new, result = one_row(db, "SELECT is_new, result FROM outbox.claim('charges', %s, %s)",
                                 [key, Jsonb({"amount": amount})])
        if is_new:
            [balance] = one_row(db, "UPDATE account SET balance = balance - %s RETURNING balance", [amount])
            [result] = one_row(db, "SELECT outbox.complete('charges', %s, %s)", [key, Jsonb({"balance": balance})])
        return result


def ship(db: psycopg.Connection) -> None:
    events = db.execute("SELECT delivery_id, id, key, payload FROM outbox.lease('shipping', duration => %s)",
                        [timedelta(seconds=30)]).fetchall()
    for delivery, event, key, items in events:
        print(f"shipping order {key}: {', '.join(items)}")
        db.execute("SELECT outbox.ack(%s, %s::uuid[])", [delivery, [event]])


def main() -> None:
    # Without prepare_threshold=None, a repeated query fails behind PgBouncer before 1.21.
    with psycopg.connect(autocommit=True, prepare_threshold=None) as db:
        for items in ["tea", "cup"], ["pot"]:
            try:
                place_order(db, 1, items)
                print("order 1 placed")
            except psycopg.errors.UniqueViolation:
                print("order 1 rolled back")

        for key, amount in ("a", 30), ("b", 5), ("a", 30), ("a", 31), ("", 1):
            try:
                print(f"charge '{key}' of {amount}: balance {charge(db, key, amount)['balance']}")
            except psycopg.Error as error:
                # psycopg has no classes for these SQLSTATEs: go by the code.
                print(f"charge '{key}' of {amount}: HTTP {HTTP_STATUS.get(error.sqlstate or '', 500)}")

        ship(db)


if __name__ == "__main__":
    main()
