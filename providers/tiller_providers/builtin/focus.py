"""A turn's focus: one decision for each step, and the bundle of tools that it opens."""

from typing import cast

from msgspec.structs import replace

from tiller.decide.families.focus import FocusFamily, Step
from tiller.model.enums import Focus
from tiller.model.events import ToolCall
from tiller.model.receipt import Outcome, Receipt
from tiller_providers.builtin.tools.registry import definitions
from tiller_providers.builtin.tools.tool import Tool, Workbench

OUTSIDE = "Not run: this call was outside the focus. All tools are open now, so make it again."
STALE = "Not run: the tools' definitions changed after you chose this call. Make it again."
_GROUP_WORDS = {
    "read": "read, list, glob, grep, explore, fetch, process",
    "edit": "write, edit",
    "shell-read": "commands that only read",
    "shell-change": "version control and set-up commands",
    "shell-run": "tests, builds and programs",
    "mcp-read": "MCP tools that only read",
    "mcp-act": "other MCP tools",
}


class StepFocus:
    def __init__(self, receipt: Receipt, bench: Workbench, bundles: dict[str, list[str]]) -> None:
        self._bench = bench
        self.receipt = receipt
        self.focus = cast(Focus | None, receipt.applied)
        self._bundle = bundles[self.focus] if self.focus else None
        self.refusal: str | None = None  # once a call is refused, later ones could rest on it

    @property
    def note(self) -> str | None:
        if self._bundle is None:
            return None
        groups = [g for g in self._bundle if self._bench.hub.tools or not g.startswith("mcp-")]
        tools = "; ".join(_GROUP_WORDS.get(group, group) for group in groups)
        advice = f"Open now: {tools}." if tools else "If the work is finished, reply to the user."
        return f"[Tiller focus: {self.focus}. {advice}]"

    def labelled(self, call: ToolCall) -> ToolCall:
        return replace(call, focus=self.focus, receipt=self.receipt.id)

    def admits(self, tool: Tool) -> bool:
        """Whether the step's focus allows this call, with the tools as they are at dispatch."""
        if self.refusal is None and definitions(self._bench).hash != self.receipt.tools:
            self.refusal = STALE
        if (
            self.refusal is None
            and self._bundle is not None
            and not tool.needs() <= {*self._bundle}
        ):
            self.refusal = OUTSIDE
        return self.refusal is None


class TurnFocus:
    def __init__(self, bench: Workbench, worker: str) -> None:
        self._bench = bench
        self._worker = worker
        self._steps: list[Step] = []
        self._has_missed = False

    async def choose(self) -> StepFocus:
        bench = self._bench
        family = FocusFamily(
            bench.host.request,
            self._steps,
            bench.host.access,
            lambda: definitions(bench).hash,
            self._worker,
            self._is_unfinished(),
        )
        if self._has_missed:
            family.skip = "A call fell outside the focus earlier in this turn."
        receipt = await bench.host.decide(family)
        return StepFocus(receipt, bench, family.policy.families["focus"].bundles)

    def conclude(self, step: StepFocus, made: list[Step], is_empty: bool) -> None:
        self._steps += made
        if step.refusal == STALE:
            rejection = "A tool's definition changed between selection and dispatch."
            outcome = Outcome(outcome="stale_call", rejection=rejection)
        elif step.refusal:
            outcome = Outcome(outcome="outside_bundle")
            self._has_missed = True
        elif made:
            outcome = Outcome(outcome="tools_ran" if all(c.ok for c in made) else "tool_failed")
        else:
            outcome = Outcome(outcome="empty_reply" if is_empty else "replied")
        outcome.observed = made[0].focus if made else None if is_empty else "answer"
        self._bench.host.conclude(step.receipt, outcome)

    def _is_unfinished(self) -> bool:
        has_planned = any(step.tool == "plan" for step in self._steps)
        plan = (self._bench.memory.plan or []) if has_planned else []
        has_failed = bool(self._steps) and not self._steps[-1].ok
        return has_failed or any(entry.status != "completed" for entry in plan)
