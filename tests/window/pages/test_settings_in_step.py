"""The docs and the Settings page cover the schemas, as they are today."""

import json
import re
from contextlib import closing
from pathlib import Path
from typing import get_args

from msgspec import inspect, structs

from support.pages import receipt
from support.window import wait_for
from tiller.model.receipt import Receipt
from tiller.settings.file import parse_settings
from tiller.settings.schema import Config
from tiller.store.receipts import ReceiptStore
from tiller.terms import DecisionStatus
from tiller_app.window.pages.sections.controls import Setting
from tiller_app.window.pages.settings import SECTIONS

DOCS = Path(__file__).parents[3] / "docs"
SET_BY_TICKS = {"default_route", "selector.allow"}


def keys(kind, place=(), default=""):
    """Each dotted key, with its default as the docs spell it and with its choices."""
    if isinstance(kind, inspect.StructType):
        for field in kind.fields:
            yield from keys(field.type, (*place, field.name), spelled_default(field))
    elif isinstance(kind, inspect.DictType) and len(place) == 1:
        yield from keys(kind.value_type, (*place, "X"))
    else:
        plain = kind.types[0] if isinstance(kind, inspect.UnionType) else kind
        yield ".".join(place), default, getattr(plain, "values", ())


def spelled_default(field):
    if field.required or isinstance(field.type, inspect.StructType):
        return "required"
    value = field.default_factory() if callable(field.default_factory) else field.default
    return "" if value is None else f"`{json.dumps(value)}`"


def block(page, language):
    return re.search(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)[1]


def test_the_docs_list_every_key_with_its_default_and_its_choices():
    table = (DOCS / "settings.md").read_text().partition("## The keys")[2]
    rows = re.findall(r"^\| `(.+?)` \|(.*?)\|(.*)\|$", table, re.MULTILINE)
    schema = list(keys(inspect.type_info(Config)))
    assert {key: default.strip() for key, default, _ in rows} == {k: d for k, d, _ in schema}
    meanings = {key: meaning for key, _, meaning in rows}
    for key, _, choices in schema:
        assert [choice for choice in choices if f"`{choice}`" not in meanings[key]] == []


def test_the_docs_example_is_valid():
    assert parse_settings(block("settings.md", "toml").encode()).models["small"].tier == "cheap"


def test_the_page_has_a_control_for_every_key(machine):
    ui, _ = machine.open_settings("agents")
    for name in SECTIONS:
        ui.window.show_settings(name)
    page = ui.window.settings
    wait_for(lambda: page.findChild(Setting, "families.route"))
    wanted = {key for key, _, _ in keys(inspect.type_info(Config)) if ".X" not in key}
    assert wanted - SET_BY_TICKS - {row.objectName() for row in page.findChildren(Setting)} == set()


def test_the_docs_name_every_field_column_and_status_of_a_receipt():
    text = (DOCS / "receipts.md").read_text()
    named = set(re.findall(r"`(\w+)`", " ".join(re.findall(r"^\|(.*?)\|", text, re.MULTILINE))))
    store = ReceiptStore(in_memory=True)
    with closing(store.database):
        store.add(receipt())
        columns = store.database.row("SELECT * FROM decisions").keys()
        assert tuple(store.database.row(block("receipts.md", "sql"))) == ("gemini", 1, 1, None)
    fields = [field.name for field in structs.fields(Receipt)]
    assert named == {*columns, *fields, *get_args(DecisionStatus)}
