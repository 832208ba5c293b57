"""Carries out the actions that a model proposes, and gets permission for every one.

The selector only says how many of the first ones share a request. It allows nothing.
"""

from msgspec.structs import replace

from tiller.base.formatting import counted
from tiller.browser.chrome import Tab
from tiller.browser.family import BrowserActionFamily
from tiller.browser.origins import origin_of
from tiller.browser.page import Action, BrowserError, Page, Proposal
from tiller.model.events import ToolCall
from tiller.model.receipt import Outcome, Receipt
from tiller.turn.provider import TurnHost

TITLE = 100  # characters
_RISK_NOTES = {
    "stale": "The control has changed since this was proposed.",
    "incomplete": "The page gives this control no label.",
    "sensitive": "The field asks for private data.",
    "destructive": "This may not be possible to take back.",
}


class Batch:
    def __init__(self, tab: Tab, proposed_on: Page, host: TurnHost, call: ToolCall) -> None:
        self.done: list[str] = []
        self._tab, self._proposed_on, self._host, self._call = tab, proposed_on, host, call

    async def run(self, proposals: list[Proposal]) -> None:
        """Run the actions in order. Raises BrowserError at the first that is denied or fails."""
        page = await self._tab.snapshot()
        actions = [self._action(proposal, page) for proposal in proposals]
        receipt = await self._decide(page, actions)
        length, outcome = int(receipt.applied or 0) if receipt else 0, Outcome(outcome="stopped")
        try:
            if length:
                await self._permit(page, actions[:length])
            for number, proposal in enumerate(proposals):
                page = await self._tab.snapshot()
                is_covered = number < length and self._action(proposal, page) == actions[number]
                if number < length and not is_covered:
                    length, outcome.rejection = 0, "The page changed under the picked actions."
                await self._carry_out(proposal, page, is_covered=is_covered)
            outcome.outcome = "actions_ran"
        except BrowserError as error:
            outcome.outcome = error.name
            raise
        finally:
            if receipt:
                self._host.conclude(receipt, outcome)

    def _action(self, proposal: Proposal, page: Page) -> Action:
        return page.action(proposal.verb, proposal.ref, proposal.value, self._proposed_on)

    async def _decide(self, page: Page, actions: list[Action]) -> Receipt | None:
        """The selector is asked only if its answer could save the user a request."""
        if len(actions) == 1 or self._host.access == "full":
            return None
        family = BrowserActionFamily(page.title, actions)
        if page.planted:
            family.skip = "The page has text that gives orders to an agent."
        return await self._host.decide(family)

    async def _carry_out(self, proposal: Proposal, page: Page, *, is_covered: bool) -> None:
        action, control = self._action(proposal, page), page.control(proposal.ref)
        if control is None:
            raise BrowserError("control_gone", f"The page has no control {proposal.ref} now.")
        if flaw := action.flaw:
            raise BrowserError("action_incomplete", f"Control {proposal.ref} {flaw}.")
        if not is_covered:
            await self._permit(page, [action])
            if not control.is_like((await self._tab.snapshot()).control(control.ref)):
                raise BrowserError("control_changed", f"“{control.label}” changed meanwhile.")
        await self._tab.act(proposal.verb, control, proposal.value)
        self.done.append(action.description)

    async def _permit(self, page: Page, actions: list[Action]) -> None:
        lines = [action.description for action in actions]
        is_brief = len(lines) == 1 and len(lines[0]) <= TITLE
        what = lines.pop() if is_brief else counted(len(lines), "action")
        lines += [_RISK_NOTES[action.risk] for action in actions if action.risk]
        site = str(origin_of(page.url) or "the open page")
        call = replace(self._call, title=f"{what} on {site}", input="\n".join(lines), site=site)
        answer = await self._host.permit(call)
        if not answer.allowed:
            raise BrowserError("denied", f"Not allowed. {answer.reason}")
