"""Scripted members, and a selector that picks as it is told."""

import json
import sys
from pathlib import Path

from tiller.model.events import Lane, Notice, Text
from tiller.model.selector import Answer, SelectorError

AGENT = Path(__file__).with_name("team_agent.py")
REVIEW = (
    "Review this change: one agent on the implementation, one on security, one on the test plan"
)
LEADER, PICKER = "You lead the agents", "Pick a team"
HANG = {"wait": 600}


def agent(plays=None, name="crew", **by_part):
    """`by_part` are the plays of the members whose part starts so."""
    plays = (plays or {}) | {f"Your part: {part}": steps for part, steps in by_part.items()}
    command = [sys.executable, "-IS", str(AGENT), json.dumps(plays)]
    return f'[providers.{name}]\ncommand = {json.dumps(command)}\ntier = "strong"\n'


def say(text):
    return {"say": text}


def write(name, text):
    return {"write": name, "text": text}


def lanes(events):
    """As each last stood."""
    return list({event.id: event for event in events if isinstance(event, Lane)}.values())


def answer(events):
    return "".join(event.text for event in events if isinstance(event, Text))


def notices(events):
    return "\n".join(event.text for event in events if isinstance(event, Notice))


class Picking:
    """Both a selector and its source. It picks the candidate whose summary starts as told."""

    backend, max_candidates = "test", 16

    def __init__(self):
        self.picks = {}  # by family: the starts to look for, in order. Any other family fails

    def get(self, *_):
        return self

    local = get

    async def prepare(self):
        pass

    close = prepare

    async def choose(self, query):
        for start in self.picks.get(query.family, []):
            for pick in (each for each in query.candidates if each.summary.startswith(start)):
                odds = {each.id: float(each is pick) for each in query.candidates}
                return Answer(pick.id, odds, "test")
        raise SelectorError("It has no answer.")
