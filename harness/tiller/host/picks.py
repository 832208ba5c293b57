"""What Auto would choose for a prompt. It starts no agent, and leaves no receipt."""

from msgspec import Struct

from tiller.decide.receipt_text import label
from tiller.decide.routes import ladder
from tiller.decide.routes.evidence import PRIORS_FILE
from tiller.decide.service import DecisionContext, DecisionService
from tiller.host.routes import RouteService
from tiller.model.enums import Access, Mode
from tiller.settings.file import SettingsFile
from tiller.store.receipts import ReceiptStore


class Pick(Struct):
    route: str | None  # None if the menu is empty, and then `reason` says what to do
    label: str
    reason: str
    ladder: list[str]  # the route, then those that would follow while a check fails


class PickService:
    def __init__(
        self,
        settings: SettingsFile,
        routes: RouteService,
        receipts: ReceiptStore,
        decisions: DecisionService,
    ) -> None:
        self._settings, self._routes, self._receipts = settings, routes, receipts
        self._decisions = decisions.unrecorded()

    async def pick(
        self,
        prompt: str,
        access: Access | None = None,
        mode: Mode | None = None,
        *,
        typing: bool = True,
    ) -> Pick:
        """A prompt that is still being typed never goes to a hosted selector."""
        await self._routes.prepare()
        settings = self._settings.current
        access, mode = access or settings.permissions.access, mode or settings.selector.mode
        if typing and settings.managed.mode(mode) == "hosted":
            mode = "local"
        listings = self._routes.catalog.choices(access)
        family = self._routes.family_for(prompt, listings)
        context = DecisionContext(mode, stages=settings.families)
        receipt = await self._decisions.decide(family, context)
        if not receipt.applied:
            return Pick(None, "", self._routes.advice(access), [])
        records, head = self._receipts.route_records(), family.policy.heads.get(PRIORS_FILE)
        rungs = ladder.planned(receipt.applied, listings, records, head)
        name = label(receipt, receipt.applied)
        reason = family.explain(receipt) or f"{name}: the only route on the menu."
        return Pick(receipt.applied, name, reason, rungs)
