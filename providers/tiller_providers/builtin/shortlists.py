"""Tells the model which skills and MCP tools are the likeliest to fit a prompt.

The order is a note at the end of the request. Tool definitions and the system prompt never follow
it, so the prompt cache holds.
"""

import asyncio
import re
from collections.abc import Mapping
from typing import Literal

from tiller.base.formatting import clipped, first_few
from tiller.decide.families.skill_tool_selection import SHORTLIST, SkillToolSelectionFamily
from tiller.model.events import Notice
from tiller.model.receipt import Outcome, Receipt
from tiller.turn.prompts import command_name
from tiller.turn.skills import find_skills
from tiller_providers.builtin.history import History
from tiller_providers.builtin.instructions import template
from tiller_providers.builtin.masks import masked
from tiller_providers.builtin.tools.skill import instructions_of
from tiller_providers.builtin.tools.tool import Workbench

MAX_PROBLEMS = 10
MAX_NAMED = 200  # skills beyond the shortlist

Kind = Literal["Skill", "MCP tool"]


class Shortlists:
    def __init__(self, prompt: str, bench: Workbench) -> None:
        self._prompt = prompt
        self._bench = bench
        self._request = request = bench.host.request.casefold()  # only the user can ask by name
        self._words = {word.rstrip(".:") for word in re.findall(r"\w[\w.:-]*", request)}
        self._skills: list[str] = []
        self._tools: list[str] = []
        self._open: dict[Kind, tuple[SkillToolSelectionFamily, Receipt]] = {}

    async def find(self) -> str:
        """Returns the prompt, with the instructions of a skill that it opens with as `/name`."""
        bench = self._bench
        catalog = await asyncio.to_thread(find_skills, bench.workspace)
        for problem in catalog.problems[:MAX_PROBLEMS]:
            bench.warn_once(problem)
        if (more := len(catalog.problems) - MAX_PROBLEMS) > 0:
            bench.warn_once(f"`tiller skills` names {more:,} more that are left out.")
        bench.skills = catalog.skills
        bench.commanded |= set(filter(self._is_commanded, self._words & bench.skills.keys()))
        if not (skill := bench.skills.get((command_name(self._prompt) or "").casefold())):
            return self._prompt
        instructions = await asyncio.to_thread(instructions_of, skill, bench)
        bench.host.emit(Notice(f"The skill {skill.name} is loaded."))
        return f"{self._prompt}\n\n{masked(instructions)}"

    async def order(self) -> None:
        bench = self._bench
        skills = {name: skill.description for name, skill in bench.usable_skills.items()}
        self._skills = await self._ordered("Skill", skills, sorted(self._words & skills.keys()))
        tools = {name: tool.description for name, tool in bench.hub.tools.items()}
        if len(tools) > 1:
            asked_for = [
                name
                for name, tool in bench.hub.tools.items()
                if name.casefold() in self._words
                or f"{tool.server}/{tool.tool}".casefold() in self._request
            ]
            self._tools = await self._ordered("MCP tool", tools, asked_for)

    def tell(self, history: History) -> None:
        if self._skills:
            history.add_note(self._skills_note(history))
        if self._tools:
            history.add_note(f"[Tiller: MCP tools, the likeliest first: {', '.join(self._tools)}.]")

    def saw(self, tool: str, subject: str) -> None:
        """The first skill and the first MCP tool that the model uses are the outcomes."""
        kind: Kind = "Skill" if tool == "skill" else "MCP tool"
        if tool in ("skill", "mcp") and kind in self._open:
            family, receipt = self._open.pop(kind)
            used = next((id for id, name in family.names.items() if name == subject), None)
            outcome = "first_used" if used == receipt.applied else "another_used"
            self._bench.host.conclude(receipt, Outcome(outcome=outcome, observed=used))

    def _is_commanded(self, name: str) -> bool:
        return bool(re.search(rf"(?<!\S)/{re.escape(name)}(?![\w/-])", self._request))

    async def _ordered(
        self, kind: Kind, descriptions: Mapping[str, str], requested: list[str]
    ) -> list[str]:
        family = SkillToolSelectionFamily(self._bench.host.request, descriptions, requested, kind)
        if len(family.names) < 2:
            return [*requested, *family.names.values()]
        receipt = await self._bench.host.decide(family)
        self._open[kind] = (family, receipt)
        return family.order(receipt)

    def _skills_note(self, history: History) -> str:
        """A description that the context holds already is not given again."""
        skills = self._bench.usable_skills
        share = self._bench.text_limit // (2 * max(len(self._skills), SHORTLIST))
        lines = []
        for name in self._skills:
            line = f"- {name}: {clipped(skills[name].description, max(share, 40))}"
            lines.append(f"- {name}" if history.has_noted(f"{line}\n") else line)
        if others := [name for name in skills if name not in self._skills]:
            limit = min(MAX_NAMED, self._bench.text_limit // 100)
            lines.append(f"Others: {first_few(others, limit)}")
        return template("skills", listing=masked("\n".join(lines)))
