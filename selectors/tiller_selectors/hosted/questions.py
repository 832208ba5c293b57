"""The three kinds of System One question, each put to a selector as a menu."""

from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from tiller.decisions.gate import flaw_in
from tiller.model.menu import Candidate
from tiller.selector import Answer, Malformed, Query, Selector

FAMILY = "choice"  # it has no head, so a backend answers it as an open menu
MAX_QUESTIONS = 256

Text = str | dict[str, Any] | list[Any]


class Sides(Struct, forbid_unknown_fields=True):
    true: Text | None = None
    false: Text | None = None


class Noul(Struct, tag="noul"):
    instructions: Text | None = None
    criteria: Sides | None = None

    def options(self) -> list[str]:
        sides = self.criteria or Sides()
        yes = _words(sides.true) or f"Yes. {_words(self.instructions)}"
        return [yes, _words(sides.false) or "No, that is not the case."]

    def answer(self, shares: list[float]) -> dict[str, Any]:
        return {"type": "noul", "noul": shares[0]}


class Choice(Struct, tag="choice"):
    criteria: Annotated[dict[str, Text | None], Meta(min_length=1, max_length=255)]
    instructions: Text | None = None

    def options(self) -> list[str]:
        return [
            f"{name}: {_words(description)}" if description else name
            for name, description in self.criteria.items()
        ]

    def answer(self, shares: list[float]) -> dict[str, Any]:
        chance = 1 / len(shares)
        return {
            "type": "choice",
            "choice": list(self.criteria)[shares.index(max(shares))],
            "probabilities": dict(zip(self.criteria, shares, strict=True)),
            "confidence": _unit((max(shares) - chance) / (1 - chance)) if chance < 1 else 1,
        }


class Score(Struct, tag="score"):
    criteria: Annotated[list[Text], Meta(min_length=1, max_length=10)]
    instructions: Text | None = None

    def options(self) -> list[str]:
        return [_words(level) for level in self.criteria]

    def answer(self, shares: list[float]) -> dict[str, Any]:
        levels, mode = range(len(shares)), shares.index(max(shares))
        spread = sum(shares[level] * abs(level - mode) for level in levels)
        even_spread = sum(abs(level - levels[-1] / 2) for level in levels) / len(levels)
        return {
            "type": "score",
            "score": sum(level * shares[level] for level in levels),
            "legend": {str(level): self.criteria[level] for level in levels},
            "probabilities": {str(level): shares[level] for level in levels},
            "confidence": _unit(1 - spread / even_spread) if even_spread else 1,
        }


class Request(Struct):
    model: str
    state: Text
    questions: Annotated[
        dict[str, Noul | Choice | Score], Meta(min_length=1, max_length=MAX_QUESTIONS)
    ]


async def respond(selector: Selector, request: Request) -> dict[str, Any]:
    """Each question is asked alone, so that neither its id nor its neighbours can sway it."""
    state = request.state if isinstance(request.state, dict) else {"text": request.state}
    answers, calls = {}, list[Answer]()
    for id, question in request.questions.items():
        menu = [Candidate(f"c{n}", text) for n, text in enumerate(question.options(), 1)]
        shares = [1.0]
        if len(menu) > 1:
            query = Query(FAMILY, _words(question.instructions), state, menu)
            calls.append(await selector.choose(query))
            shares = _shares(calls[-1], [candidate.id for candidate in menu])
        answers[id] = question.answer(shares)
    return {
        "model": calls[0].model if calls else selector.backend,
        "answers": answers,
        "usage": {
            "input_tokens": sum(call.input_tokens or 0 for call in calls),
            "output_tokens": sum(call.output_tokens or 0 for call in calls),
        },
    }


def _shares(answer: Answer, ids: list[str]) -> list[float]:
    """The API has no abstention, so that share is spread evenly."""
    if flaw := flaw_in(answer, ids):
        raise Malformed(f"The selector's answer {flaw}.")
    given = [answer.probabilities[id] for id in ids]
    spare = max(0.0, 1 - sum(given)) / len(ids)
    return [_unit((share + spare) / max(1.0, sum(given))) for share in given]


def _words(text: Text | None) -> str:
    return text if isinstance(text, str) else msgspec.json.encode(text).decode() if text else ""


def _unit(value: float) -> float:
    return min(1.0, max(0.0, value))
