"""Decides whether a prompt gets a team, and which role takes each seat."""

from pathlib import Path

import msgspec
from msgspec import Struct

from tiller.base.formatting import clipped, counted
from tiller.base.paths import data_folder
from tiller.errors import TillerError
from tiller.model.events import Chooser, Notice
from tiller.model.receipt import Outcome
from tiller.permissions.verdicts import Ruling
from tiller.teams import prompt_parts
from tiller.teams.families import (
    LanePlanningFamily,
    RoleChoice,
    TaskStrategyFamily,
    TeamSelectionFamily,
)
from tiller.teams.orders import Order
from tiller.teams.roles import Role, load_catalog
from tiller.teams.strategy import MAX_LANES, Strategy
from tiller.turn.check_commands import propose
from tiller.turn.context import TurnContext

# The least budget in which several agents and their leader can be expected to finish.
LEAST_STEPS, LEAST_MINUTES, LEAST_DOLLARS = 100, 10, 2
MAX_UNASKED_LANES = 4


async def promote(strategy: Strategy, turn: TurnContext) -> None:
    roles = load_catalog().roles
    if strategy.kind == "single" and (order := order_for(strategy.request, roles)):
        strategy.kind = "multitask" if order.count else "team"
        strategy.lanes = min(order.count, MAX_LANES) or None
        asked = f"{order.count} agents, so each gets a lane" if order.count else "a team"
        if order.count > MAX_LANES:
            asked = f"{order.count} agents, and gets the most that can run: {MAX_LANES}"
        turn.emit(Notice(f"Your prompt asks for {asked}."))
    if turn.task.turns == 1 and not strategy.is_simple:
        await _weigh(strategy, roles, turn)


def order_for(request: str, roles: list[Role]) -> Order | None:
    """It must speak of some role's work, so that a prompt about a game's agents starts no team."""
    order = prompt_parts.ordered(request)
    if not order:
        return None
    is_work = any(role.matches(request) for role in roles) or prompt_parts.names_work(request)
    return order if is_work else None


async def _weigh(strategy: Strategy, roles: list[Role], turn: TurnContext) -> None:
    services, task = turn.services, turn.task
    standing, limits = services.checks.get(task.project), turn.meter.limits
    may_propose = standing is None and services.attended  # it needs the user's yes
    check = propose(Path(task.workspace)) if may_propose else standing
    family = TaskStrategyFamily(
        strategy.request,
        roles,
        has_check=bool(check) and turn.access != "read-only",
        has_budget=limits.steps >= LEAST_STEPS
        and limits.minutes >= LEAST_MINUTES
        and limits.dollars >= LEAST_DOLLARS,
    )
    if strategy.has_lanes or task.verify:
        family.pin = strategy.kind if strategy.has_lanes else "verification"
    receipt = await turn.decide(family)
    match receipt.applied if receipt.source == "selector" else None:
        case "team":
            strategy.kind = "team"
            turn.emit(Notice("The selector chose a team for this task."))
        case "multitask":
            strategy.kind = "multitask"
            strategy.lanes = min(len(prompt_parts.parts_named(strategy.request)), MAX_UNASKED_LANES)
            turn.emit(Notice(f"The selector chose {strategy.lanes} lanes for this task."))
        case "verification" if check and (standing or await _agrees(turn, check)):
            strategy.kind = "verification"
            services.tasks.update(task, verify=check)
            turn.emit(Notice(f"The selector chose verification: `{check}` must pass."))
        case "verification":
            turn.conclude(receipt, Outcome(outcome="declined", rejection="The user said no."))


async def _agrees(turn: TurnContext, command: str) -> bool:
    ruling = Ruling("ask", "The project's files suggest this check.")
    text = f"This task asks for proof. Must `{command}` pass before it counts as done?"
    return bool(await turn.approvals.consent("execute", ruling, text, "Run this check", "No check"))


SMALLEST_TEAM, LARGEST_TEAM = 2, 4  # where the prompt names no number
PART_LENGTH = 500
REQUEST_LENGTH = 6000

_QUESTION = """\
Pick a team for the request below. Do not do the work, and use no tools. Reply with JSON alone:
{{"members": [{{"role": "ID", "part": "what this member does, in a sentence"}}], "leader": "ID"}}

{seats}

Roles for members:
{members}

Roles for the leader:
{leaders}

<request>
{request}
</request>"""


class Suggested(Struct):
    role: str
    part: str = ""


class Suggestion(Struct):
    members: list[Suggested] = []
    leader: str | None = None


class Seat(Struct):
    role: Role
    chooser: Chooser
    receipt: str
    part: str = ""  # of the request; without one, the role's side of all of it
    writes: bool = False
    named: str = ""  # its part, where the user worded it and no chat model did
    waits: bool = False  # for the seats before it


class Staffing:
    def __init__(self, strategy: Strategy, turn: TurnContext) -> None:
        """Raises TillerError where there is nobody to pick from."""
        catalog = load_catalog()
        for problem in catalog.problems:
            turn.emit(Notice(problem, "warning"))
        self.roles = catalog.roles
        self._turn = turn
        self._request, self._is_team = strategy.request, strategy.kind == "team"
        self._members = [role for role in self.roles if role.member]
        if not self._members:
            raise _nobody("be a member")
        if self._is_team and not any(role.leader for role in self.roles):
            raise _nobody("lead a team")
        if strategy.lanes:
            self.parts = prompt_parts.parts_for(self._request, strategy.lanes)
        else:
            named = prompt_parts.parts_named(self._request)
            most = MAX_LANES if prompt_parts.seats_named(self._request) else LARGEST_TEAM
            parts = named or prompt_parts.jobs_in_series(self._request)
            self.parts = prompt_parts.shared_out(parts, most)
        order = prompt_parts.ordered(self._request)
        count = min(order.count, MAX_LANES) if order else 0
        self.size = strategy.lanes or len(self.parts) or count  # 0 leaves it open

    async def members(self, suggestion: Suggestion) -> list[Seat]:
        size = self.size or min(len(suggestion.members), LARGEST_TEAM) or self._size_by_keywords()
        seats: list[Seat] = []
        are_jobs = not prompt_parts.seats_named(self._request)  # a list, whose verbs could be any
        for number in range(size):
            suggested = next(iter(suggestion.members[number:]), Suggested(""))
            named = next(iter(self.parts[number:]), "")
            part = named or suggested.part
            only_looks = prompt_parts.only_looks(self._request) or prompt_parts.only_looks(part)
            roles = self._eligible(part, seats, is_job=bool(named) and are_jobs and not only_looks)
            family = (
                TeamSelectionFamily(named or self._request, "member", roles, suggested.role)
                if self._is_team
                else LanePlanningFamily(named or self._request, roles)
            )
            seats.append(seat := await self._fill(family))
            seat.part, seat.named = part, named
            seat.waits = prompt_parts.waits(part, [each.part for each in seats[:-1]])
            seat.writes = seat.role.writes and not only_looks and self._turn.access != "read-only"
        return seats

    async def leader(self, suggestion: Suggestion) -> Seat | None:
        if not self._is_team:
            return None
        return await self._fill(
            TeamSelectionFamily(self._request, "leader", self.roles, suggestion.leader)
        )

    def _size_by_keywords(self) -> int:
        matching = sum(role.matches(self._request) > 0 for role in self._members)
        return min(max(matching, SMALLEST_TEAM), LARGEST_TEAM, len(self._members))

    def _eligible(self, part: str, seats: list[Seat], *, is_job: bool) -> list[Role]:
        """A change needs a role that writes. Seats without a part differ by their role alone."""
        roles = self._members
        if is_job or prompt_parts.asks_for_change(part or ("" if seats else self._request)):
            roles = [role for role in roles if role.writes] or roles
        taken = [] if part else [seat.role for seat in seats]
        if not (free := [role for role in roles if role not in taken]):
            raise TillerError(
                f"There are roles for only {counted(len(seats), 'lane')}. Ask for fewer, list a "
                f"part for each in the prompt, or add roles in {data_folder('roles')}."
            )
        return free

    async def _fill(self, family: RoleChoice) -> Seat:
        receipt = await self._turn.decide(family)
        assert receipt.applied
        chooser: Chooser = "selector" if receipt.source == "selector" else family.fallback_chooser
        return Seat(family.roles[receipt.applied], chooser, receipt.id)


def _nobody(to: str) -> TillerError:
    return TillerError(
        f"No role can {to}. Enable or add one in {data_folder('roles')}; `tiller roles` lists them."
    )


def question(request: str, roles: list[Role], parts: list[str], size: int) -> str:
    """The prompt that asks the chat model for a team."""
    seats = [f"Pick {size or 'two to four'} members, whose parts do not overlap."]
    seats += [f"Member {number} takes: {part}" for number, part in enumerate(parts, 1)]
    return _QUESTION.format(
        seats="\n".join(seats),
        members="\n".join(f"- {role.id}: {role.summary}" for role in roles if role.member),
        leaders="\n".join(f"- {role.id}: {role.summary}" for role in roles if role.leader),
        request=clipped(request, REQUEST_LENGTH),
    )


def read_reply(reply: str, roles: list[Role]) -> Suggestion:
    """The reply is untrusted. It counts only if it is well formed and names member roles."""
    try:
        found = msgspec.json.decode(reply[reply.find("{") : reply.rfind("}") + 1], type=Suggestion)
    except (msgspec.DecodeError, RecursionError, UnicodeError):
        return Suggestion()
    members = [
        Suggested(each.role.casefold(), clipped(each.part.strip(), PART_LENGTH))
        for each in found.members
    ]
    if not {each.role for each in members} <= {role.id for role in roles if role.member}:
        return Suggestion()
    return Suggestion(members, found.leader and found.leader.casefold())
