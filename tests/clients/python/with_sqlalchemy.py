"""Inserts rows through SQLAlchemy, and prints the IDs that it reads back."""

import asyncio
import socket
import sys

import idmint
from idmint.sqlalchemy import next_id, next_snowflake, next_text
from sqlalchemy import BigInteger, create_engine, insert, select, update
from sqlalchemy.exc import StatementError
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column

client = idmint.Client(sys.argv[1], timeout=60, node_timeout=30)
frozen_node = socket.create_server(("127.0.0.1", 0))
stuck = idmint.Client(f"http://127.0.0.1:{frozen_node.getsockname()[1]}", timeout=60)


class Base(DeclarativeBase):
    pass


class Order(Base):
    __tablename__ = "orders"
    id: Mapped[int] = mapped_column(BigInteger, primary_key=True, default=next_id(client, "order"))
    item: Mapped[str | None]


class Receipt(Base):
    __tablename__ = "receipts"
    id: Mapped[str] = mapped_column(primary_key=True, default=next_text(client, "receipt"))


class Event(Base):
    __tablename__ = "events"
    id: Mapped[int] = mapped_column(
        BigInteger, primary_key=True, default=next_snowflake(client, "event")
    )


class Copy(Base):
    """No index would catch a repeated number."""

    __tablename__ = "copies"
    id: Mapped[int] = mapped_column(BigInteger, primary_key=True)
    number: Mapped[str] = mapped_column(
        default=next_text(client, "receipt"), onupdate=next_text(client, "receipt")
    )


class Stuck(Base):
    __tablename__ = "stuck"
    id: Mapped[int] = mapped_column(BigInteger, primary_key=True, default=next_id(stuck, "order"))


async def with_asyncio():
    engine = create_async_engine("sqlite+aiosqlite://")
    async with engine.begin() as connection:
        await connection.run_sync(Base.metadata.create_all)
    async with AsyncSession(engine) as session:
        session.add_all([Order(), Receipt(), Event()])
        await session.flush()
        await session.execute(insert(Order), [{"item": "tea"}, {"item": "rice"}])
        await session.commit()
        for table in Order, Receipt, Event:
            print(*await session.scalars(select(table.id).order_by(table.id)), sep="\n")

        session.add(Stuck())
        flush = asyncio.create_task(session.flush())
        # This goes on only if the loop runs while the flush waits for its ID.
        await asyncio.to_thread(frozen_node.accept)
        assert not flush.done()
        stuck.close()
        [error] = await asyncio.gather(flush, return_exceptions=True)
        assert isinstance(error, StatementError) and isinstance(error.orig, idmint.ClosedError)
    await engine.dispose()


def with_threads():
    engine = create_engine("sqlite://")
    Base.metadata.create_all(engine)
    with Session(engine) as session:
        session.add_all([Order(), Order()])
        session.commit()
        print(*session.scalars(select(Order.id).order_by(Order.id)), sep="\n")
        refuse_one_id_for_many_rows(session)


def refuse_one_id_for_many_rows(session):
    copy = insert(Copy).from_select(["id"], select(Order.id))
    for statement in [
        copy,
        insert(Copy.__table__).from_select(["id"], select(Order.id)),
        select(Copy).from_statement(copy.returning(Copy)),
        select(copy.returning(Copy.id).cte()),
        update(Copy).values(id=Copy.id + 1),
    ]:
        try:
            session.execute(statement)
        except StatementError as error:
            assert isinstance(error.orig, idmint.RefusedError), error
        else:
            raise AssertionError(f"it ran: {statement}")
    session.execute(insert(Copy).from_select(["id", "number"], select(Order.id, Order.id)))
    session.execute(insert(Copy).values([{"id": 1}, {"id": 2}]))
    assert len(set(session.scalars(select(Copy.number)))) == 4


asyncio.run(with_asyncio())
with_threads()
