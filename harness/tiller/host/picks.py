"""What Auto would choose for a prompt. It starts no agent, and leaves no receipt."""

from pathlib import Path

from msgspec import Struct

from tiller.decide.families.route import EffortFamily, ModelRoutingFamily, RouteFamily
from tiller.decide.receipt_text import label
from tiller.decide.routes import alternatives, ladder
from tiller.decide.routes.catalog import Listing
from tiller.decide.routes.evidence import PRIORS_FILE
from tiller.decide.service import DecisionContext
from tiller.model.enums import Access, CheckState, Mode
from tiller.turn.check_output import is_about
from tiller.turn.services import Services
from tiller.workspace.spelling import real_path

ON_SENDING = "picks when you send"


class Pick(Struct):
    route: str | None  # None if the menu is empty, and then `reason` says what to do
    label: str
    reason: str
    ladder: list[str]  # the route, then those that would follow while a check fails
    likely: str | None = None  # where `route` is not known until the message is sent


class PickService:
    def __init__(self, services: Services) -> None:
        self._services, self._settings = services, services.settings
        self._catalog, self._receipts = services.routes, services.receipts
        self._decisions = services.decisions.unrecorded()

    async def pick(
        self,
        prompt: str,
        access: Access | None = None,
        mode: Mode | None = None,
        *,
        typing: bool = True,
        check: CheckState = "none",
    ) -> Pick:
        """A prompt that is still being typed never goes to a hosted selector."""
        await self._catalog.prepare()
        settings = self._settings.current
        access, mode = access or settings.permissions.access, mode or settings.selector.mode
        if typing and settings.managed.mode(mode) == "hosted":
            mode = "local"
        listings = self._catalog.choices(access)
        return await self._decide(self._family(prompt, listings, check), listings, access, mode)

    async def foresee(self, prompt: str, project: str, task: str | None, access: Access) -> Pick:
        """What sending it now would run. With no route, the label says when that will be known."""
        await self._catalog.prepare()
        settings, listings = self._settings.current, self._catalog.choices(access)
        mode = settings.managed.mode(settings.selector.mode)
        if mode == "hosted":
            return Pick(None, ON_SENDING, "Nothing goes to a hosted selector while you type.", [])
        known = self._services.tasks.get(task) if task else None
        if known and known.route:
            return await self._next_effort(prompt, known.route, listings, access, mode)
        pick = await self._decide(self._family(prompt, listings), listings, access, mode)
        goal = known.verify if known else None
        check = goal or self._services.checks.get(project)
        if pick.route and (goal or self.may_start_low(prompt, project)):
            red = await self._decide(self._family(prompt, listings, "red"), listings, access, mode)
            if red.route != pick.route:
                why = f"{red.label} if the check fails now, and {pick.label} if it passes."
                return Pick(None, "picks after the check", why, [], pick.route)
        if pick.route and not check and mode != "normal" and self._is_active(ModelRoutingFamily):
            why = f"{pick.label}, and then its model is chosen."
            return Pick(None, ON_SENDING, why, [], pick.route)
        return pick

    def may_start_low(self, prompt: str, project: Path | str) -> bool:
        """Whether the project's check, if it fails now, would be this prompt's goal."""
        check = self._services.checks.get(str(real_path(project)))
        return bool(check and is_about(prompt, check))

    async def _next_effort(
        self, prompt: str, route: str, listings: list[Listing], access: Access, mode: Mode
    ) -> Pick:
        own, policy = self._catalog.find(route, access)[1], self._decisions.policy()
        steps = alternatives.steps_up(listings, own, policy.heads.get(PRIORS_FILE))
        preference = self._settings.current.selector.preference
        family = EffortFamily(prompt, lambda: steps, self._receipts.route_records, preference)
        if len(steps) < 2 or mode == "normal" or not self._is_active(RouteFamily):
            return Pick(route, own.label, "The task stays with its agent.", [route])
        return await self._decide(family, listings, access, mode)

    def _is_active(self, family: type[RouteFamily]) -> bool:
        shipped = self._decisions.policy().families[family.name].stage
        return self._settings.current.families.get(family.name, shipped) == "active"

    def _family(
        self, prompt: str, listings: list[Listing], check: CheckState = "none"
    ) -> RouteFamily:
        preference, records = (
            self._settings.current.selector.preference,
            self._receipts.route_records,
        )
        return RouteFamily(prompt, lambda: listings, records, preference, check=check)

    async def _decide(
        self, family: RouteFamily, listings: list[Listing], access: Access, mode: Mode
    ) -> Pick:
        context = DecisionContext(mode, stages=self._settings.current.families)
        receipt = await self._decisions.decide(family, context)
        if not receipt.applied:
            return Pick(None, "", self._catalog.advice(access), [])
        records, head = self._receipts.route_records(), family.policy.heads.get(PRIORS_FILE)
        rungs = ladder.planned(receipt.applied, listings, records, head)
        name = label(receipt, receipt.applied)
        reason = family.explain(receipt) or f"{name}: the only route on the menu."
        return Pick(receipt.applied, name, reason, rungs)
