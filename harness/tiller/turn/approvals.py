"""A turn's requests for permission: ruled on, put to a person if need be, and recorded."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from tiller.base.formatting import clipped
from tiller.base.ids import new_id
from tiller.decide.families import tool_review
from tiller.decide.families.tool_review import ToolReviewFamily
from tiller.errors import StoreError, TillerError
from tiller.model.events import Notice, Permission, ToolCall
from tiller.model.receipt import Answer, Outcome, Receipt
from tiller.model.task import Task
from tiller.permissions.verdicts import CHANGES_FILES, CONCERNING, EDIT_KINDS, Ruling
from tiller.record.turn_log import TurnLog
from tiller.settings.schema import approver_name
from tiller.system.environment import user_environment
from tiller.turn.inbox import Inbox, Reply
from tiller.turn.journal import Journal
from tiller.turn.provider import Answered, TurnHost
from tiller.turn.services import Services

UNATTENDED = "Nobody is there to approve it."
STOPPING = Answered(False, "The turn is stopping.")
QUIET_KINDS = ("read", "search", "think")  # allowing these is not worth a line in the chat
_OFF_THE_RECORD = Answered(False, "Tiller could not record it.")
_ADVISORY = "Tool review finds this concerning. It is allowed and nobody is there, so it runs: {}"
_OVERTAKEN = Reply()  # in place of the user's, once the rules answer the request


class Approvals:
    def __init__(
        self,
        services: Services,
        task: Task,
        turn: TurnHost,
        inbox: Inbox,
        journal: Journal,
        log: TurnLog,
    ) -> None:
        self._services = services
        self._task = task
        self._turn = turn
        self._inbox = inbox
        self._journal = journal
        self._log = log
        self._unapproved: str | None = None
        self._has_changed = asyncio.Event()  # replaced each time that it is set

    @property
    def unapproved(self) -> str | None:
        """The first thing that needed a person who was not there."""
        return self._unapproved

    def note_unapproved(self, what: str | None) -> None:
        self._unapproved = self._unapproved or what

    def reconsider(self) -> None:
        """The access level or the rules have changed, which may answer a waiting request."""
        self._has_changed.set()
        self._has_changed = asyncio.Event()

    def check_rules(self) -> None:
        """No agent starts while a deny rule would not hold. Of an allow rule it is only warned."""
        settings = self._turn.settings
        if settings.permissions.allow or settings.permissions.deny or settings.managed.deny:
            from tiller.permissions.rules import unusable_rules

            if found := unusable_rules(settings):  # the deny rules come first
                more = f" `tiller doctor` lists all {len(found)}." if found[1:] else ""
                if found[0].text in (*settings.managed.deny, *settings.permissions.deny):
                    why = "No turn starts while a deny rule would not hold."
                    raise TillerError(f"{found[0].message}{more} {why}")
                self._turn.emit(Notice(found[0].message + more, "warning"))

    async def request(self, call: ToolCall, sandbox: str | None, ask: bool) -> Answered:
        ruling = await self._rule(call, sandbox, ask)
        if ruling.verdict != "allow" or self._turn.is_stopping or not is_higher_risk(call):
            return await self._answer(call, sandbox, ruling, ask)
        try:
            return await self._review(call, sandbox, ruling)
        except StoreError as error:
            self._turn.stop("failed", str(error))
            return _OFF_THE_RECORD

    async def _review(self, call: ToolCall, sandbox: str | None, ruling: Ruling) -> Answered:
        receipt = await concern(self._turn, call)
        if (
            self._turn.stage(ToolReviewFamily.name) == "active"
        ):  # rules and links may have changed since
            ruling = await self._rule(call, sandbox, False)
        if receipt is None or ruling.verdict != "allow":
            return await self._answer(call, sandbox, ruling)
        # Unless its user turned the review on, a script that a rule lets through keeps running.
        is_binding = self._turn.access != "full" and receipt.family in self._turn.settings.families
        if not (self._services.attended or is_binding):
            what = clipped(call.command or call.title, 200)
            self._turn.emit(Notice(_ADVISORY.format(what), "warning"))
            self._turn.conclude(receipt, Outcome(outcome="advisory"))
            return await self._answer(call, sandbox, ruling)
        answered = await self._answer(call, sandbox, CONCERNING, ask=True)
        self._turn.conclude(receipt, Outcome(outcome="allowed" if answered.allowed else "denied"))
        return answered

    async def _answer(
        self, call: ToolCall, sandbox: str | None, ruling: Ruling, ask: bool = False
    ) -> Answered:
        request = Permission(
            new_id("r"), call, "pending", reason=ruling.reason, rule=ruling.rule, sandbox=sandbox
        )
        if self._turn.is_stopping:
            return self._settle(request, ruling, "cancelled", STOPPING.reason)
        if ruling.verdict != "ask":
            answer: Answer = "allowed" if ruling.verdict == "allow" else "denied"
            return self._settle(request, ruling, answer, ruling.reason)
        if self._services.attended:
            may_edit = self._turn.settings.managed.access("edit") == "edit"
            request.offers_edits = may_edit and ruling is CHANGES_FILES and call.kind in EDIT_KINDS
            return await self._put_to_user(request, ruling, partial(self._rule, call, sandbox, ask))
        if not self._task.is_trial:  # a comparison counts the denial and goes on
            self.note_unapproved(call.command or call.title)
        return self._settle(request, ruling, "unattended", UNATTENDED)

    async def consent(self, kind: str, ruling: Ruling, text: str, yes: str, no: str) -> bool | None:
        """Ask the user for an approval on Tiller's own behalf. None if nobody is there."""
        asked = time.monotonic() if self._services.attended else None
        answer: Answer = "unattended" if asked is None else "cancelled"
        try:
            if (said := await self._turn.ask(text, [yes, no])) is not None:
                answer = "allowed" if said == yes else "denied"
        finally:
            is_recorded = self._record(kind, ruling, answer, asked)
        return None if said is None else is_recorded and said == yes

    async def _rule(self, call: ToolCall, sandbox: str | None, ask: bool) -> Ruling:
        from tiller.permissions.access import rule_on
        from tiller.permissions.denials import managed_denial

        settings, workspace = self._turn.settings, Path(self._task.workspace)
        access = self._turn.access
        rule = partial(
            rule_on,
            call,
            access=access,
            workspace=workspace,
            allow=settings.permissions.allow,
            grants=self._services.grants.of(self._task.project),
            deny=settings.permissions.deny,
            sandboxed=sandbox is not None,
        )
        if ruling := managed_denial(call, settings.managed.deny, workspace):
            return ruling
        if call.command and sandbox is None and access != "full":  # this may run git or a search
            search_path = (await user_environment()).get("PATH", "")
            ruling = await asyncio.to_thread(rule, search_path=search_path)
            if self._turn.access != access:
                return await self._rule(call, sandbox, ask)
        else:
            ruling = rule()
        if ask and ruling.verdict != "deny":
            # Another reason, such as that it cannot be undone, must still be shown.
            other = f" {ruling.reason}" if ruling.verdict == "ask" and not ruling.rule else ""
            return Ruling("ask", f"It reaches beyond the usual sandbox.{other}")
        return ruling

    async def _put_to_user(
        self, request: Permission, ruling: Ruling, rule: Callable[[], Awaitable[Ruling]]
    ) -> Answered:
        async def overtake(has_changed: asyncio.Event) -> Ruling:
            while True:
                await has_changed.wait()
                has_changed = self._has_changed
                if (latest := await rule()).verdict != "ask":
                    self._inbox.reply(request.id, _OVERTAKEN)
                    return latest

        overtaking = asyncio.create_task(overtake(self._has_changed))
        self._turn.emit(request)
        asked = time.monotonic()
        try:
            reply = await self._inbox.wait(request.id)
        except BaseException:  # the turn was stopped, or the agent took its request back
            self._record(request.call.kind, ruling, "cancelled", asked)
            self._turn.emit(replace(request, state="cancelled"))
            raise
        finally:
            overtaking.cancel()
        if reply is _OVERTAKEN:
            ruling = overtaking.result()
            answer: Answer = "allowed" if ruling.verdict == "allow" else "denied"
            return self._settle(request, ruling, answer, ruling.reason, is_shown=True)
        request = replace(request, by="user")
        if not reply.allowed:
            reason = f"The user denied it. {reply.text}".strip()
            request = replace(request, comment=reply.text.strip())
            return self._settle(request, ruling, "denied", reason, asked)
        kept = request.rule if reply.always else None
        answered = self._settle(request, ruling, "always" if kept else "allowed", "", asked)
        if kept and answered.allowed:
            self._services.grants.add(self._task.project, kept)
            self.reconsider()
        return answered

    def _settle(
        self,
        request: Permission,
        ruling: Ruling,
        answer: Answer,
        reason: str,
        asked: float | None = None,
        *,
        is_shown: bool = False,
    ) -> Answered:
        """Record the answer first, so that nothing runs without a record."""
        answered = Answered(answer in ("allowed", "always"), reason)
        if not self._record(request.call.kind, ruling, answer, asked):
            answered = _OFF_THE_RECORD
        is_quiet = request.by == "host" and request.call.kind in QUIET_KINDS and not is_shown
        if answered.allowed and is_quiet:
            return answered
        state = "allowed" if answered.allowed else "denied"
        self._turn.emit(replace(request, state=state, reason=answered.reason))
        return answered if self._journal.flush() else _OFF_THE_RECORD

    def _record(self, kind: str, ruling: Ruling, answer: Answer, asked: float | None) -> bool:
        """`asked` is when it was put to a person."""
        by = () if asked is None else (approver_name(self._turn.settings), time.monotonic() - asked)
        try:
            self._log.approval(kind, ruling, answer, *by)
        except StoreError as error:
            self._turn.stop("failed", str(error))
            return False
        return True


def is_higher_risk(call: ToolCall) -> bool:
    """False for reads, and for edits of named files, which a checkpoint can take back."""
    if call.command is not None:
        from tiller.permissions.commands import classify

        return classify(call.command) != "read"
    if call.kind == "edit":
        return not (call.paths or call.diffs)
    return call.kind not in ("read", "search", "think")


async def concern(turn: TurnHost, call: ToolCall) -> Receipt | None:
    """Run tool review. Returns its receipt if it found the call concerning."""
    words = call.command or " ".join(filter(None, [call.title, *call.paths[:20], call.input]))
    receipt = await turn.decide(ToolReviewFamily(words, turn.request, call.kind))
    return receipt if receipt.applied == tool_review.CONCERNING else None
