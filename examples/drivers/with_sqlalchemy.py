#!/usr/bin/python3
"""outbox from SQLAlchemy's ORM, over psycopg2.  It connects where PGHOST, PGUSER and the like say."""

from datetime import timedelta
from typing import Any

from sqlalchemy import Column, Integer, cast, create_engine, func, select, text
from sqlalchemy.dialects.postgresql import JSONB
from sqlalchemy.exc import DBAPIError, IntegrityError
from sqlalchemy.orm import Session, declarative_base

HTTP_STATUS = {"OB001": 422, "OB002": 409, "OB003": 412, "OB005": 409, "OB006": 409,
               "22004": 400, "22023": 400, "54000": 413}

Base: Any = declarative_base()


class Order(Base):
    __tablename__ = "orders"
    id = Column(Integer, primary_key=True)


def place_order(session: Session, order: int, items: list[str]) -> None:
    # Publish through the session: the engine would use another connection, and another transaction.
    with session.begin():
        session.execute(select(func.outbox.publish("order.placed", cast(items, JSONB), str(order))))
        session.add(Order(id=order))


def charge(session: Session, key: str, amount: int) -> Any:
    # table_valued() puts the call in FROM, where it runs once.
    claim = func.outbox.claim("charges", key, cast({"amount": amount}, JSONB)).table_valued("is_new", "result")
    with session.begin():
        is_new, result = session.execute(select(claim)).one()
        if is_new:
            balance = session.scalar(text("UPDATE account SET balance = balance - :amount RETURNING balance"),
                                     {"amount": amount})
            result = session.scalar(select(func.outbox.complete("charges", key, cast({"balance": balance}, JSONB))))
        return result


def ship(session: Session) -> None:
    # A SELECT that writes still needs its commit: a lease that rolls back was never taken.
    with session.begin():
        events = session.execute(text("SELECT * FROM outbox.lease('shipping', duration => :duration)"),
                                 {"duration": timedelta(seconds=30)}).all()
    for event in events:
        print(f"shipping order {event.key}: {', '.join(event.payload)}")
        with session.begin():
            # In text(), ":ids::uuid[]" would not be read as a parameter.
            session.execute(text("SELECT outbox.ack(:delivery, CAST(:ids AS uuid[]))"),
                            {"delivery": event.delivery_id, "ids": [event.id]})


def main() -> None:
    with Session(create_engine("postgresql+psycopg2://", future=True)) as session:
        for items in ["tea", "cup"], ["pot"]:
            try:
                place_order(session, 1, items)
                print("order 1 placed")
            except IntegrityError:
                print("order 1 rolled back")

        for key, amount in ("a", 30), ("b", 5), ("a", 30), ("a", 31), ("", 1):
            try:
                print(f"charge '{key}' of {amount}: balance {charge(session, key, amount)['balance']}")
            except DBAPIError as error:
                # The SQLSTATE is on the driver's error; error.code is SQLAlchemy's own.
                print(f"charge '{key}' of {amount}: HTTP {HTTP_STATUS.get(error.orig.pgcode, 500)}")

        ship(session)


if __name__ == "__main__":
    main()
