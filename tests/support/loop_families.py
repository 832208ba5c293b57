"""A turn of the built-in agent with one family in a given stage, and a selector for that family."""

from model_server import ScriptedModel
from support.builtin_rig import configure, running
from tiller.model.receipt import ReceiptFilter
from tiller.model.selector import Answer, SelectorError


class Prefers:
    """Sure of the first candidate that `wanted(candidate, state)` holds for. Else it is down."""

    backend, max_candidates = "scripted", 12

    def __init__(self, family, wanted=None):
        self.family, self.wanted, self.queries = family, wanted, []

    def get(self, mode, settings):
        return self

    async def choose(self, query):
        chosen = None
        if query.family == self.family:
            self.queries.append(query)
            if self.wanted is None:
                raise SelectorError("The selector is down.")
            chosen = next((c for c in query.candidates if self.wanted(c, query.state)), None)
        if chosen is None:
            return Answer(None, {c.id: 1 / len(query.candidates) for c in query.candidates}, "x")
        return Answer(chosen.id, {c.id: float(c is chosen) for c in query.candidates}, "x")

    async def close(self):
        pass


def staged(family, stage):
    return f'[families]\nfocus = "off"\n{family} = "{stage}"\n'


async def settled(host, family):
    """The family's receipts, the oldest first, once those in `observe` are on record."""
    await host.turns.decisions.observer.close()
    return list(host.stores.receipts.find(ReceiptFilter(family=family)))[::-1]


async def play_with(
    home, workspace, steps, selector, stage, *, prompt="go", answer=None, rest="", **settings
):
    """The rig gains its `result`, the model's `requests` and this turn's `receipts`."""
    with ScriptedModel(steps) as model:
        rest = staged(selector.family, stage) + rest
        configure(home, model.url, mode="local", rest=rest, **settings)
        async with running(workspace, selector=selector, answer=answer) as rig:
            rig.result, rig.requests = await rig.send(prompt), model.requests
            receipts = await settled(rig.host, selector.family)
            rig.receipts = [receipt for receipt in receipts if receipt.task == rig.task]
    return rig


def sent(rig):
    """All that the model was told, less the ids of its calls."""
    return [[m.get("content") for m in request.body["messages"]] for request in rig.requests]
