"""Entries for receipts.db, and ways to age them and to tamper with them."""

import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta

from tiller.base.ids import new_id
from tiller.model.receipt import Approval, Receipt, ReceiptFilter, TurnRecord
from tiller.record.export import export


def ago(**span):
    return (datetime.now(UTC) - timedelta(**span)).isoformat(timespec="milliseconds")


def receipt(**fields):
    usual = {"id": new_id("d"), "time": ago(), "family": "route", "mode": "local"}
    return Receipt(**usual | {"stage": "active", "policy": "p", "applied": "a"} | fields)


def _entry(prefix):
    place = {"task": "t_1", "turn": 1, "project": "p_1", "mode": "local", "access": "ask"}
    return {"id": new_id(prefix), "time": ago(), **place}


def approval(**fields):
    usual = {"kind": "execute", "reason": "No rule allows this command.", "answer": "allowed"}
    return Approval(**_entry("a") | usual | fields)


def turn(**fields):
    return TurnRecord(**_entry("n") | {"status": "done", "route": "a", "seconds": 1.0} | fields)


def tamper(home, sql):
    with closing(sqlite3.connect(home / "receipts.db")) as connection:
        connection.executescript(sql)


def exported(store, format, kind="receipt", **wanted):
    chunks = []
    export(store, format, chunks.append, ReceiptFilter(**wanted), kind)
    return b"".join(chunks).decode()
