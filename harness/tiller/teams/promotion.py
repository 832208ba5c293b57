"""Whether a prompt that named no strategy gets more than one agent, or a check."""

from pathlib import Path

from tiller.model.events import Notice
from tiller.model.receipt import Outcome
from tiller.permissions.verdicts import Ruling
from tiller.teams import prompt_parts
from tiller.teams.families import TaskStrategyFamily
from tiller.teams.roles import Role, load_catalog
from tiller.teams.strategy import MAX_LANES, Strategy
from tiller.turn.check_commands import propose
from tiller.turn.context import TurnContext

# The least budget in which several agents and their leader can be expected to finish.
LEAST_STEPS, LEAST_MINUTES, LEAST_DOLLARS = 100, 10, 2
MAX_UNASKED_LANES = 4


async def promote(strategy: Strategy, turn: TurnContext) -> None:
    roles = load_catalog().roles
    if strategy.kind == "single" and (seats := _seats_asked_for(strategy.request, roles)):
        strategy.kind = "multitask"
        turn.emit(Notice(f"Your prompt asks for {seats} agents, so each gets a lane."))
    if turn.task.turns == 1 and not strategy.is_simple:
        await _weigh(strategy, roles, turn)


def _seats_asked_for(request: str, roles: list[Role]) -> int:
    """They must read as roles, or a prompt about the agents in a game would multiply the bill."""
    seats = prompt_parts.seats_ordered(request)
    are_roles = sum(any(role.matches(seat) for role in roles) for seat in seats) > 1
    return min(len(seats), MAX_LANES) if are_roles else 0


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
