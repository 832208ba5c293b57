"""A pydantic model as a task's inputs."""

import pytest

from support.authored import COUNTS, task_file
from support.host import NORMAL
from support.terminal import configure, json_lines
from tiller.contracts.catalog import fields_of
from tiller.contracts.messages import Halt
from tiller.contracts.process import outline_of

TASK = '''"""Greets."""
from __future__ import annotations
from dataclasses import dataclass
from datetime import date
from typing import Literal
from pydantic import BaseModel, Field, field_validator
from tiller.contracts.api import *

class Place(BaseModel):
    city: str

class Inputs(BaseModel):
    name: str = Field(description="Whom to greet", alias="who")
    times: int = Field(1, gt=0)
    tone: Literal["warm", "dry"] = "warm"
    day: date | None = None
    place: Place | None = None

    @field_validator("name")
    @classmethod
    def titled(cls, name):
        if name == "nobody":
            raise ValueError("name somebody")
        return name.title()

@dataclass
class State:
    said: str = ""

class Greet(Task[Inputs, State]):
    budget = Budget()

    def observe(self):
        return Observation(self.state.said)

    def verify(self):
        return Verdict(bool(self.state.said), self.state.said)

    @tool("Greet")
    def greet(self):
        self.state.said = f"{self.inputs.name} of {self.inputs.place.city} {self.inputs.day:%Y}"
'''


@pytest.fixture
def file(workspace):
    (workspace / "greet.py").write_text(TASK)
    return workspace / "greet.py"


def test_a_run_gets_the_validated_model(home, file):
    configure(home, NORMAL)
    inputs = '{"who": "mira", "day": "2026-03-01", "place": {"city": "Oslo"}}'
    lines = json_lines("task", "run", file, "--goal", "Greet", "--inputs", inputs)
    assert lines[-1]["status"] == "done" and "Mira of Oslo 2026" in str(lines)


async def test_its_fields_make_the_form(file):
    fields = fields_of((await outline_of(file)).inputs)
    assert [(f.name, f.shape, f.required) for f in fields] == [
        ("who", "text", True),
        ("times", "a number", False),
        ("tone", "text", False),
        ("day", "text", False),
        ("place", "JSON", False),
    ]
    assert (fields[0].description, fields[2].options) == ("Whom to greet", ["warm", "dry"])


@pytest.mark.parametrize(
    ("inputs", "said"),
    [
        ('{"who": "nobody", "place": {}}', r"`who`: .*name somebody; `place.city`: Field required"),
        ('{"who": "a", "times": 0}', "`times`: Input should be greater than 0"),
        ('{"who": "a", "tims": 2}', "Did you mean `times`"),
    ],
)
async def test_wrong_inputs_name_their_field(file, inputs, said):
    with pytest.raises(Halt, match=said) as caught:
        await outline_of(file, inputs)
    assert caught.value.reason == "bad_inputs"


async def test_a_task_without_pydantic_does_not_import_it(workspace):
    file = task_file(workspace, COUNTS + "    assert 'pydantic' not in sys.modules\n")
    assert (await outline_of(file, '{"name": "a"}')).tools
