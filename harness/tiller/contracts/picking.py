"""Puts a step's choices to the selector: the tool, then each parameter."""

from collections.abc import Awaitable, Callable

from tiller.contracts import wire
from tiller.contracts.halt import Halt
from tiller.contracts.record import Move, RunRecord
from tiller.decisions.families.task_step import STOP, Offered, Standing, TaskStepFamily
from tiller.model.receipt import Receipt
from tiller.phrases import first_few, words_in

Narrow = Callable[[str, list[str]], Awaitable[list[wire.Option]]]
Decide = Callable[[TaskStepFamily], Awaitable[Receipt]]

SHORTLIST = 100


class Picker:
    """For one step."""

    def __init__(
        self, scene: wire.Scene, standing: Standing, record: RunRecord, decide: Decide
    ) -> None:
        self.receipts: list[Receipt] = []
        self._scene = scene
        self._standing = standing
        self._record = record
        self._decide = decide

    async def pick(self, tools: list[wire.ToolOutline], narrow: Narrow) -> tuple[Move, bool]:
        """The move, and whether it has an effect."""
        scene = self._scene
        tool = await self._pick_tool([tool for tool in tools if tool.name in scene.tools])
        picked: list[str] = []
        words: list[str] = []
        for parameter in tool.parameters:
            options = await narrow(tool.name, picked) if picked else scene.tools[tool.name]
            if not options:
                detail = f"`{tool.name}.{parameter}` has no candidate after {', '.join(words)}."
                raise Halt("blocked", "empty_domain", detail)
            choosing = " ".join([f"{tool.description}:", *words, f"which {parameter}?"])
            option = await self._pick_option(options, choosing, tool.name, picked)
            picked.append(option.key)
            words.append(option.text)
        title = " → ".join(words) or tool.name
        if title.split()[:1] != [tool.name]:  # unless the author's words begin with it
            title = f"{tool.name}: {title}"
        move = Move(tool.name, picked, title, scene.fingerprint, self._record.admitted)
        return move, tool.effect

    async def _pick_tool(self, tools: list[wire.ToolOutline]) -> wire.ToolOutline:
        scene = self._scene
        if not tools:
            empty = f" No candidate for: {first_few(scene.empty, 5)}." if scene.empty else ""
            raise Halt("unresolved", "empty_domain", f"No tool can run.{empty} {scene.verdict}")
        offered = []
        for tool in tools:
            options = scene.tools[tool.name]
            hints = [option.hint for option in options if option.hint is not None]
            tries = [self._tried(tool.name, option.key) for option in options]
            tried = min(tries, default=self._tried(tool.name))
            offered.append(Offered(tool.description, max(hints, default=None), tried))
        if (id := await self._ask(TaskStepFamily(self._standing, offered))) == STOP:
            detail = f"The selector saw no way on. {scene.verdict}"
            raise Halt("unresolved", "selector_stopped", detail)
        return tools[int(id) - 1]

    async def _pick_option(
        self, options: list[wire.Option], choosing: str, tool: str, picked: list[str]
    ) -> wire.Option:
        offered = [Offered(o.text, o.hint, self._tried(tool, *picked, o.key)) for o in options]
        places = self._shortlist(offered)
        left_off = len(options) - len(places)
        family = TaskStepFamily(self._standing, [offered[n] for n in places], choosing, left_off)
        return options[places[int(await self._ask(family)) - 1]]

    def _shortlist(self, offered: list[Offered]) -> list[int]:
        """Their places, in the author's order."""
        places = list(range(len(offered)))
        if len(places) <= SHORTLIST:
            return places
        sought = set(words_in(" ".join([self._standing.goal, *self._standing.wanted])))

        def rank(place: int) -> tuple[int, float, int]:
            offer = offered[place]
            return offer.tried, -(offer.hint or 0), -len(sought.intersection(words_in(offer.text)))

        return sorted(sorted(places, key=rank)[:SHORTLIST])

    def _tried(self, *action: str) -> int:
        return self._record.tried[self._scene.fingerprint, *action]

    async def _ask(self, family: TaskStepFamily) -> str:
        self.receipts.append(receipt := await self._decide(family))
        assert receipt.applied
        return receipt.applied
