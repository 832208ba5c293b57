"""A turn's route decisions: the first, its model, and those after a limit or a failed check."""

from collections.abc import Callable
from datetime import datetime
from functools import cache

from tiller.decide.families.route import EffortFamily, ModelRoutingFamily, RouteFamily
from tiller.decide.routes import alternatives, ladder
from tiller.decide.routes.catalog import Listing, reset_time
from tiller.decide.routes.evidence import PRIORS_FILE
from tiller.errors import TillerError
from tiller.model.enums import CheckState
from tiller.model.events import Limited
from tiller.model.receipt import Outcome, Receipt
from tiller.model.route import Offer, Route
from tiller.permissions.verdicts import Ruling
from tiller.store.receipts import EFFORT_KEPT, MODEL_CHOSEN
from tiller.turn.context import TurnContext
from tiller.turn.provider import Overloaded, UsageLimit

STAY = "Stop here"
ESCALATION = "Attempt {number} of at most {most} goes to the next rung of the ladder."


class Routing:
    def __init__(self, turn: TurnContext) -> None:
        self.failed: list[Offer] = []  # the rungs that have left the check failing
        self._services = services = turn.services
        self._task = turn.task
        self._turn = turn
        self._check: CheckState = "none"
        self._tried: set[str] = set()
        self._records = cache(services.receipts.route_records)  # until a route has been tried

    def has_choice(self) -> bool:
        """Whether it is worth waiting for the check before the first decision."""
        return not self._turn.pin and sum(not row.reason for row in self._listings()) > 1

    async def first(self, has_lanes: bool, check: CheckState) -> Receipt:
        self._check = check
        is_fresh = self._task.turns == 1 or self._task.route is None
        family = self._family(self._listings, self._turn.pin)
        family.promised = self._turn.shown_route
        routed = await self._turn.decide(family)
        if routed.applied is None:
            raise TillerError(self._services.routes.advice(self._turn.access))
        return await self._with_model(routed, has_lanes) if is_fresh else routed

    async def raise_effort(self, route: str) -> Receipt | None:
        """A later, harder prompt gets more effort from the same agent. Nothing lowers it."""
        turn = self._turn
        if self._task.pinned or self._task.mode == "normal" or turn.stage("route") != "active":
            return None
        own = self._services.routes.find(route, turn.access)[1]
        policy = self._services.decisions.policy()
        steps = alternatives.steps_up(self._listings(), own, policy.heads.get(PRIORS_FILE))
        preference = turn.settings.selector.preference
        family = EffortFamily(turn.request, lambda: steps, self._records, preference)
        family.policy, family.promised = policy, turn.shown_route
        if len(steps) < 2 or not family.may_raise():
            return None
        receipt = await turn.decide(family)
        if receipt.applied != route:
            return receipt
        turn.conclude(receipt, Outcome(outcome=EFFORT_KEPT))
        return None

    async def _with_model(self, routed: Receipt, has_lanes: bool) -> Receipt:
        """The decision that places the task: `routed`, unless model-routing picks its model."""
        assert routed.applied
        turn, routes, access = self._turn, self._services.routes, self._turn.access
        skip = self._why_keep_the_model(routed, has_lanes)
        own = routes.find(routed.applied, access)[1]
        records = self._records
        head = self._services.decisions.policy().heads.get(PRIORS_FILE)

        def listings() -> list[Listing]:
            others = alternatives.of_other_tier(routes, own, access)
            best = alternatives.strongest_only(others, records(), head) if others else []
            return [Listing(own, True, None, None), *best]

        if ModelRoutingFamily.name not in turn.settings.families and (skip or len(listings()) == 1):
            return routed  # only a user who set its stage wants a receipt of why it asks nothing
        preference, dollars = turn.settings.selector.preference, turn.meter.limits.dollars
        family = ModelRoutingFamily(turn.request, listings, records, preference, dollars)
        family.skip = skip
        receipt = await turn.decide(family)
        if receipt.source != "selector":
            return routed
        turn.conclude(routed, Outcome(outcome=MODEL_CHOSEN))
        return receipt

    def _why_keep_the_model(self, routed: Receipt, has_lanes: bool) -> str | None:
        if self._task.pinned:
            return "The route is pinned."
        if has_lanes or self._task.parent:
            return "A team keeps its route's model."
        if self._check != "none":
            return "A task with a check keeps its route's model."
        if alternatives.has_chosen_the_model(routed):
            return "The route decision has chosen the model."
        return None

    async def after_limit(self, origin: Offer, limit: UsageLimit) -> Receipt | None:
        """Pick another route, or return None to stay.

        A pinned task stays, and only gets an offer.
        """
        now = datetime.now().astimezone()
        reset = reset_time(limit.resets, now) or reset_time(str(limit), now)
        self._services.routes.limits.impose(self._limited(origin), reset)
        self._tried.add(origin.route.id)
        event = Limited(origin.route.id, origin.label, reset.isoformat() if reset else None)
        event.overloaded = isinstance(limit, Overloaded)
        others = alternatives.within_consent(self._listings(), origin, None) + self._listings()
        if other := _first_on_menu(others):
            event.offer, event.offer_label = other.route.id, other.label
            event.offer_catch = alternatives.consent_needed(origin, other)
        event.moving = other is not None and not self._task.pinned
        self._turn.emit(event)
        if not event.moving:
            return None
        state = "overloaded" if event.overloaded else "at its usage limit"
        return await self._move(origin, self._listings, f"{origin.label} is {state}.")

    async def after_failed_check(self, origin: Offer) -> Receipt | None:
        """The next rung of the ladder, or None at its top. A pinned task has no ladder."""
        if self._task.pinned:
            return None
        self.failed.append(origin)
        records = self._services.receipts.route_records()
        head = self._services.decisions.policy().heads.get(PRIORS_FILE)
        return await self._move(
            origin,
            lambda: ladder.next_listings(self.failed, self._listings(), records, head),
            f"{origin.label} could not make the check pass.",
            skip=ESCALATION.format(number=len(self.failed) + 1, most=ladder.MAX_ATTEMPTS),
        )

    async def _move(
        self,
        origin: Offer,
        listings: Callable[[], list[Listing]],
        why: str,
        skip: str | None = None,
    ) -> Receipt | None:
        if not (target := _first_on_menu(listings())):
            return None
        agreed = None
        if not _first_on_menu(alternatives.within_consent(listings(), origin, None)):
            if not await self._agrees(origin, target, why):
                return None
            agreed = target.route.id
        family = self._family(lambda: alternatives.within_consent(listings(), origin, agreed))
        family.skip, family.reason_prefix = skip, why
        receipt = await self._turn.decide(family)
        return receipt if receipt.applied else None

    async def _agrees(self, origin: Offer, target: Offer, why: str) -> bool:
        yes, catch = f"Move to {target.label}", alternatives.consent_needed(origin, target)
        text = f"{why} {target.label} can go on, but {catch}."
        ruling = Ruling("ask", f"The other route {catch}.")
        answer = await self._turn.approvals.consent("change_route", ruling, text, yes, STAY)
        if answer is None:
            self._turn.approvals.note_unapproved(
                f"moving the task to {target.label}, which {catch}"
            )
        return bool(answer)

    def _limited(self, origin: Offer) -> Route:
        """An agent's models share one plan, unless the full window counts only one of them."""
        window = origin.quota.tightest(origin.model) if origin.quota else None
        if window and window.model and window.is_spent:
            return Route(origin.route.provider, origin.route.model or origin.model)
        is_autos = origin.for_auto and not self._task.pinned
        return Route(origin.route.provider) if is_autos else origin.route

    def _listings(self) -> list[Listing]:
        return alternatives.untried(self._services.routes.choices(self._turn.access), self._tried)

    def _family(self, listings: Callable[[], list[Listing]], pin: str | None = None) -> RouteFamily:
        preference = self._turn.settings.selector.preference
        records = self._services.receipts.route_records if self._tried else self._records
        request = self._turn.request
        return RouteFamily(
            request,
            listings,
            records,
            preference,
            pin,
            check="none" if self.failed else self._check,
        )


def _first_on_menu(listings: list[Listing]) -> Offer | None:
    return next((row.offer for row in listings if row.reason is None), None)
