"""Generates a task's free-text candidates with one of the built-in agent's models."""

from typing import Protocol, runtime_checkable

from tiller.contracts.messages import Halt
from tiller.contracts.record import RunRecord
from tiller.decide.routes.catalog import RouteCatalog
from tiller.decide.state import redact_text
from tiller.errors import TillerError
from tiller.model.events import Notice
from tiller.model.route import Route
from tiller.turn.context import TurnContext
from tiller.turn.provider import RouteSource, TurnHost

DEFAULT = "model"
MAX_PROMPTS = 200
MAX_LINES = 20
MAX_LINE = 500  # characters


@runtime_checkable
class Writer(Protocol):
    """A source of routes whose models can write text, with no tools."""

    async def write(self, route: Route, prompt: str, host: TurnHost) -> str: ...


class Generators:
    def __init__(
        self, routes: RouteCatalog[RouteSource], turn: TurnContext, record: RunRecord
    ) -> None:
        self._routes = routes
        self._turn = turn
        self._record = record
        self._has_warned = False

    async def lines(self, generator: str, prompt: str) -> list[str]:
        """Each prompt is answered once in a run, so its candidates stay the same."""
        if (key := f"{generator}\n{prompt}") in self._record.generated:
            return self._record.generated[key]
        if len(self._record.generated) >= MAX_PROMPTS:
            detail = f"The task asked for over {MAX_PROMPTS} generated texts."
            raise Halt("budget_exceeded", "generations", detail)
        if not (id := self._route(generator)):
            return []
        try:
            source, offer = self._routes.runnable(id, self._turn.access)
            assert isinstance(source, Writer)
            self._turn.meter.next_prompt()
            reply = await source.write(offer.route, redact_text(prompt), self._turn)
        except TillerError as error:
            raise Halt("failed", "generator_failed", str(error)) from error
        self._record.keep_generated(key, lines := plain_lines(reply))
        return lines

    def _route(self, generator: str) -> str | None:
        if generator != DEFAULT:
            return f"builtin/{generator}"
        for listing in self._routes.listings(self._turn.access):
            if listing.offer.route.provider == "builtin" and not listing.reason:
                return listing.offer.route.id
        if not self._has_warned:
            self._has_warned = True
            self._turn.emit(Notice("No built-in model is set up, so no text is generated."))
        return None


def plain_lines(reply: str) -> list[str]:
    lines = dict.fromkeys(line.strip() for line in reply.splitlines())
    fit = (s for s in lines if 0 < len(s) <= MAX_LINE and s.isprintable() and s[:3] != "```")
    return list(fit)[:MAX_LINES]
