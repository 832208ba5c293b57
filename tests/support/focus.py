"""Steps as the built-in agent reports them, and turns made of them."""

import json

import msgspec

from tiller.decide.families.focus import FocusFamily, Step
from tiller.model.selector import Answer
from tiller_resources import FOLDER
from tiller_selectors.heads.focus import Head

TASK = "Fix the rounding bug in prices.py and make the tests pass."
LIST = Step("inspect", "list", ".", True, "prices.py\ntests/\nREADME.md")
GREP = Step("inspect", "grep", "round_price", True, "prices.py:12:def round_price(amount):")
READ = Step("inspect", "read", "prices.py", True, "1\timport math\n2\tdef round_price(amount):")
EDIT = Step("implement", "edit", "prices.py\n    return round(amount)", True, "Changed prices.py.")
FAIL = Step("verify", "shell", "pytest -q", False, "E AssertionError\n1 failed, 4 passed in 0.1s")
PASS = Step("verify", "shell", "pytest -q", True, "5 passed in 0.1s")
PLAN = Step("inspect", "plan", "", True, "The plan is shown.")
REPLY = Step("answer", "message", "It is fixed.", None, "")


def family(steps, *, task=TASK, access="edit", unfinished=False, tools=lambda: "hash"):
    return FocusFamily(task, steps, access, tools, "builtin 1", unfinished)


def write_turns(path, turns, **fields):
    rows = [
        {"id": f"t{number}", "task": TASK, "steps": msgspec.to_builtins(steps), **fields}
        for number, steps in enumerate(turns)
    ]
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


class HeadSelector:
    """The real head in this process, without the worker and its encoder."""

    backend = "encoder"
    max_candidates = 4

    def __init__(self, folder=FOLDER / "heads"):
        self.head = Head(folder, None)

    async def prepare(self):
        pass

    async def choose(self, query):
        shares = self.head.probabilities(query)
        return Answer(max(shares, key=shares.get), shares, "head")
