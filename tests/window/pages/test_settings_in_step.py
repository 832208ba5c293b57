"""The docs and the Settings page cover the schemas, as they are today."""

import re
from contextlib import closing
from pathlib import Path
from typing import get_args

from msgspec import inspect, structs

from support.pages import receipt
from support.window import wait_for
from tiller.model.enums import DecisionStatus
from tiller.model.receipt import Receipt
from tiller.settings.schema import Config
from tiller.store.receipts import ReceiptStore
from tiller_app.window.pages.sections.controls import Setting
from tiller_app.window.pages.settings import SECTIONS

DOCS = Path(__file__).parents[3] / "docs"
SET_ON_AN_AGENTS_ROW = {"default_route", "selector.allow", "agents.account", "agents.options"}


def keys(kind, place=()):
    if isinstance(kind, inspect.StructType):
        for field in kind.fields:
            yield from keys(field.type, (*place, field.name))
    elif isinstance(kind, inspect.DictType) and len(place) == 1:
        yield from keys(kind.value_type, (*place, "X"))
    else:
        yield ".".join(place)


def block(page, language):
    return re.search(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)[1]


def test_the_page_has_a_control_for_every_key(machine):
    ui, _ = machine.open_settings("agents")
    for name in SECTIONS:
        ui.window.show_settings(name)
    page = ui.window.settings
    wait_for(lambda: page.findChild(Setting, "families.route"))
    wanted = {key for key in keys(inspect.type_info(Config)) if ".X" not in key}
    rows = {row.objectName() for row in page.findChildren(Setting)}
    assert wanted - SET_ON_AN_AGENTS_ROW - rows == set()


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
