"""Runs a task's turns on an outside agent: builds each prompt, sends it, steers and stops."""

import asyncio
import time
from base64 import b64encode
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from functools import partial
from pathlib import Path
from urllib.parse import quote

from msgspec.structs import replace

from tiller.model.enums import Media
from tiller.model.events import Attachment, BackgroundProcess, Notice, Steer, ToolCall
from tiller.model.route import Route
from tiller.store.sessions import SessionLinks
from tiller.turn.attachments import as_text, content_of, media_of
from tiller.turn.provider import ProviderError, Session, SessionSpec, StartHost, TurnHost
from tiller_providers.acp.agent_settings import merged, present
from tiller_providers.acp.definition import Definition
from tiller_providers.acp.failures import BudgetSpent, SignInNeeded, explain
from tiller_providers.acp.guard import Guard
from tiller_providers.acp.launch_plan import LaunchPlan, plan_launch
from tiller_providers.acp.memory import Memory, real_model
from tiller_providers.acp.options import find
from tiller_providers.acp.requests import Requests
from tiller_providers.acp.session import AgentSession, Turn
from tiller_providers.acp.updates import Updates
from tiller_providers.acp.usage import RunningCost
from tiller_providers.acp.waiting import Waiting
from tiller_providers.mcp.gate import Gate
from tiller_providers.rpc.connection import RpcError, Silence
from tiller_providers.rpc.fields import Json, at

STOP_SECONDS = 2.0
STEER_SECONDS = 30.0
GO_ON = "You were interrupted. Go on where you stopped."
Advise = Callable[[Steer], Awaitable[bool]]
_CAPABILITIES: dict[Media, str] = {"image": "image", "pdf": "embeddedContext"}


class AcpProvider:
    def __init__(self, agent: Definition, spec: SessionSpec, memory: Memory) -> None:
        self._agent = agent
        self._spec = spec
        self._openings: list[str] = []  # of the prompts sent
        self._memory = memory
        self._session: AgentSession | None = None
        self._cost = RunningCost(0)
        self._gate = Gate(spec.workspace)
        self._guard = Guard(agent, spec.workspace)
        self._plan = LaunchPlan([], {})
        self._inputs: object = None  # of an early start
        self._has_run = False  # a prompt, in the present process
        self._rests_on_trust = False
        self._lacks_own_sandbox = False
        self._has_new_effort = False
        self._is_prompted = asyncio.Event()
        self._earlier_calls: set[str] = set()
        self.on_resumed: Callable[[], object] = lambda: None

    @property
    def alive(self) -> bool:
        if self._rests_on_trust and not self._memory.is_trusted(self._spec.project):
            return False  # it has the project's settings loaded
        return self._session is not None and self._session.connection.alive

    async def start_early(self, host: StartHost) -> None:
        """An earlier session is resumed only by `open`, since it could go back to work at once."""
        from tiller_providers.acp.start_inputs import start_inputs

        early = self._agent.early
        assert early
        self._inputs = await start_inputs(self._agent, self._spec, self._memory)
        session = await self._launch(host)
        if not (self._spec.resume or present(early.schedules, self._spec.workspace)):
            await session.create(self._memory)

    async def adopt(self, spec: SessionSpec, host: TurnHost) -> bool:
        from tiller_providers.acp.start_inputs import start_inputs

        self._spec, self._gate.opened_for = spec, host
        inputs = await start_inputs(self._agent, spec, self._memory)
        return inputs == self._inputs and self.alive and not self.has_resumed

    async def open(self, host: TurnHost) -> Session:
        with self._noting_sign_out():
            session = self._session or await self._launch(host)
            resumed = self._spec.resume is not None and await session.resume(self._spec.resume)
            failure = session.resume_failure
            if resumed:
                await self._restore(session, session.id)
            elif not self._spec.resume and self._spec.fork and await session.fork(self._spec.fork):
                await self._restore(session, self._spec.fork)
                resumed = True
            elif not session.id:
                if not self.alive:  # loading the old session broke it
                    await session.close()
                    session = await self._start(self._plan, host)
                await session.create(self._memory)
            await self._set_options(session, host)
            await session.read_quota(0)
        return Session(session.id, session.worker, resumed, failure, accepted_media(session.hello))

    @property
    def has_resumed(self) -> bool:
        return self._session is not None and self._session.has_resumed

    def processes(self) -> list[BackgroundProcess]:
        session = self._session
        return session.background.processes() if session and session.connection.alive else []

    def process_output(self, id: str) -> str | None:
        return self._session.background.output(id) if self._session else None

    async def stop_process(self, id: str) -> None:
        """An agent takes no word to drop a wake-up or a subagent, so those end with the agent."""
        if self._session and not await self._session.background.stop(id):
            ended = f"{self._agent.name} was ended, to stop its background work."
            self._session.connection.fail(ProviderError(ended))
            await self.close()

    async def follow(self, host: TurnHost) -> None:
        await self.run(None, host)

    async def run(self, prompt: str | None, host: TurnHost) -> None:
        """An agent's own budget covers its whole process, so earlier turns may have spent it."""
        try:
            await self._run(prompt, host)
        except BudgetSpent as spent:
            if not (self._has_run and self._session and host.meter.dollars_left):
                host.stop("budget_exceeded", host.meter.out_of_dollars())
                await asyncio.sleep(0)  # takes the cancellation: an error would blame the route
                raise
            id = self._session.id
            await self._session.close()
            session = await self._start(self._plan, host)
            if not await session.resume(id):
                raise spent from None
            await self._set_options(session, host)
            host.meter.next_run()
            await self.run(GO_ON, host)
        finally:
            self._has_run = True

    async def _run(self, prompt: str | None, host: TurnHost) -> None:
        session = self._session
        assert session, "open it first"
        self._is_prompted.clear()
        workspace = self._spec.workspace
        self._prepare_estimates(session)
        updates = Updates(self._agent, workspace, host, self._cost)
        requests = Requests(self._agent, workspace, host, updates, self._gate, self._guard)
        updates.earlier_calls = self._earlier_calls
        turn = Turn(updates, requests)
        waiting = Waiting(self._agent.name, session, updates, host)
        if self._lacks_own_sandbox:
            requests.sandbox = "Tiller's, with network"
        try:
            with self._noting_sign_out():
                if self._has_new_effort:
                    await self._take_route(session, host)
                await session.turn_asking_on()
                if is_planning := host.is_planning:
                    await session.set_planning(True)
                session.follow_plans(requests.plans)
                await self._gate.begin_turn(host, session.connection.pause_silence_timer)
                self._guard.begin_turn(host, session.connection.pause_silence_timer)
                session.begin_turn(turn)
                advise = self.steer if _takes_steering(session) else None
                watching = _watch_for_loops(updates.ended, prompt or GO_ON, host, advise)
                async with watching, waiting.listing_processes():
                    if prompt is not None:
                        result = await self._prompt(session, turn, waiting, prompt, host)
                        is_refused = requests.was_refused or requests.plans.is_held_back
                        updates.conclude(result, was_refused=is_refused)
                    await self._see_through(session, turn, waiting, host, prompt is None)
                    await requests.wait_for_forms()
                    await requests.plans.offer_late_plan()
                if is_planning or requests.plans.is_held_back:
                    await session.set_planning(False)
            self._memory.update(signed_out=False)
            self._gate.note_if_unused(self._agent.name, host)
            self._guard.warn_if_bypassed(updates.calls.by_id.values(), host)
        finally:
            session.turn = None
            updates.close()
            self._earlier_calls.update(updates.calls.by_id)
            self._is_prompted.set()
            await asyncio.gather(self._gate.end_turn(), self._guard.end_turn())
            await session.connection.withdraw_requests()
            if not self.alive:
                await self.close()
            self._remember(session, updates)

    def use_effort(self, effort: str, *, is_pinned: bool) -> None:
        route = replace(self._spec.route, reasoning=effort)
        self._spec = replace(self._spec, route=route, is_pinned=is_pinned)
        self._has_new_effort = True

    async def _take_route(self, session: AgentSession, host: TurnHost) -> None:
        """Only a chosen model shows its efforts, so one that Auto assumed may be missing."""
        route, self._has_new_effort = self._spec.route, False
        await session.follow(replace(route, reasoning=None))
        levels = session.options.get("thought_level")
        is_offered = levels and find(levels.values, route.reasoning or "")
        if is_offered or self._spec.is_pinned:
            await session.follow(route)
        elif route.reasoning:
            host.emit(Notice(f"This model has no {route.reasoning} effort, so it uses its own."))

    async def steer(self, message: Steer) -> bool:
        """Sends a message into the running turn, if the agent advertises that extension."""
        await self._is_prompted.wait()
        session = self._session
        if not (session and session.turn and _takes_steering(session)):
            return False
        params = {
            "sessionId": session.id,
            "prompt": prompt_blocks(message.text, message.attachments, session.hello),
            # Or else an agent that has just finished would start a turn that nobody watches.
            "_meta": {"steering": {"idleBehavior": "promptRequired"}},
        }
        self._note_sent(session, message.text)
        call = session.connection.start("_session/steering", params)
        await asyncio.wait([call], timeout=STEER_SECONDS)
        return call.done() and at(call.result(), "outcome", str) == "injected"

    async def close(self) -> None:
        await asyncio.gather(
            self._gate.close(),
            self._guard.close(),
            *([self._session.close()] if self._session else []),
        )

    async def _launch(self, host: StartHost) -> AgentSession:
        plan = await plan_launch(
            self._agent, self._spec, self._memory, host, self._gate, self._guard
        )
        self._rests_on_trust = plan.rests_on_trust
        self._lacks_own_sandbox = plan.lacks_own_sandbox
        return await self._start(plan, host)

    async def _start(self, plan: LaunchPlan, host: StartHost) -> AgentSession:
        self._plan, self._has_run = plan, False
        if budget := self._agent.budget:
            limit = budget.setting(host.meter.dollars_left)
            plan = replace(plan, session_meta=merged(plan.session_meta, limit))
        workspace, silence = self._spec.workspace, self._spec.settings.agents.silence_seconds
        self._session = await AgentSession.start(self._agent, plan, workspace, silence)
        self._session.on_commands = partial(self._memory.keep_commands, workspace)
        self._session.on_title = self._offer_title
        self._session.on_resumed = lambda: self.on_resumed()
        self._guard.peer = self._session
        self._session.on_quota = self._memory.keep_quota
        await self._session.initialize()
        takes_http = at(self._session.hello, "agentCapabilities.mcpCapabilities.http", bool)
        if plan.servers and takes_http and not self._agent.dialect.gate_by_stdio:
            self._session.use_servers(await self._gate.over_http())
        return self._session

    async def _set_options(self, session: AgentSession, host: TurnHost) -> None:
        await self._take_route(session, host)
        session.remember(self._memory)
        wanted = self._spec.settings.agents.options.get(self._agent.id, {})
        if missed := ", ".join(await session.set_extras(wanted)):
            text = f"{self._agent.name} does not offer {missed} here, and runs without it."
            host.emit(Notice(text, "warning"))

    def _note_sent(self, session: AgentSession, text: str) -> None:
        """So that a replay of the session can tell Tiller's turns from its terminal's."""
        log = self._spec.log
        SessionLinks(log.database).note_sent(self._agent.id, session.id, log.task, text)
        self._openings.append(" ".join(text[:2000].split()))

    def _offer_title(self, title: str) -> None:
        """An agent with no title of its own sends the start of a prompt."""
        start = " ".join(title.split()).rstrip(".…")
        if self._spec.on_title and not any(each.startswith(start) for each in self._openings):
            self._spec.on_title(title)

    async def _restore(self, session: AgentSession, earlier: str) -> None:
        self._cost = RunningCost(self._memory.running_cost(earlier))
        # Some agents keep the model of an earlier pin, which this route does not name.
        default, model = self._memory.seen.default_model, session.options.get("model")
        if not self._spec.route.model and model and find(model.values, default):
            await session.follow(Route(self._spec.route.provider, default))

    async def _prompt(
        self, session: AgentSession, turn: Turn, waiting: Waiting, text: str, host: TurnHost
    ) -> Json:
        if self._lacks_own_sandbox and not text.startswith("/"):
            text += f"\n\n{self._agent.nesting_note}"
        if not (self._agent.dialect.shows_mcp_instructions or text.startswith("/")):
            text += self._gate.untold_instructions()
        params = {
            "sessionId": session.id,
            "prompt": prompt_blocks(text, host.attachments, session.hello),
        }
        self._note_sent(session, text)
        call = session.connection.start("session/prompt", params)
        if not self._agent.background.holds_prompt:
            return await self._finish(session, turn, call, host)
        holding = asyncio.create_task(waiting.for_a_held_answer(call))
        try:
            result = await self._finish(session, turn, call, host)
            await holding
            return result
        finally:
            holding.cancel()

    async def _see_through(
        self, session: AgentSession, turn: Turn, waiting: Waiting, host: TurnHost, is_own: bool
    ) -> None:
        """Follows the agent for as long as it goes back to work by itself."""
        background = session.background
        deadline = time.monotonic() + host.settings.agents.background_seconds
        while True:
            background.began.clear()
            if background.is_working:
                idle, background.on_idle = session.connection.expect()
                await self._finish(session, turn, idle, host)
            if turn.requests.plans.is_held_back:
                return
            if is_own:
                turn.updates.conclude_own_work(has_failed=background.has_failed)
            if not (is_own := await waiting.until_resumed(deadline)):
                return

    async def _finish(
        self,
        session: AgentSession,
        turn: Turn,
        call: asyncio.Future[Json | Exception],
        host: TurnHost,
    ) -> Json:
        silence = host.settings.agents.silence_seconds
        self._is_prompted.set()
        is_busy = turn.updates.is_running_a_command
        try:
            async with session.retries.watching(session.id, turn.updates.note_retry, is_busy):
                return await session.connection.finish(call, silence, is_busy)
        except RpcError as error:
            raise explain(self._agent, error) from error
        except asyncio.CancelledError:
            await self._stop(session, turn, call)
            raise
        except (Silence, TimeoutError):
            failure = session.retries.failure
            await self._stop(session, turn, call)
            raise failure or ProviderError(
                f"{self._agent.name} sent nothing for {silence:g} s and was stopped. It may be "
                "offline or retrying at a usage limit. Try again, or raise the setting "
                "agents.silence_seconds."
            ) from None

    async def _stop(
        self, session: AgentSession, turn: Turn, call: asyncio.Future[Json | Exception]
    ) -> None:
        turn.is_stopping = True
        session.connection.notify("session/cancel", {"sessionId": session.id})
        try:
            await asyncio.gather(self._gate.end_turn(), self._guard.end_turn())
            await session.connection.withdraw_requests()
            await asyncio.wait([call], timeout=STOP_SECONDS)
        finally:
            # A command left open may still be running, and only ending the agent ends it.
            is_open = any(c.status == "in_progress" for c in turn.updates.calls.open)
            if not call.done() or is_open or turn.updates.is_running_a_command():
                session.connection.fail(ProviderError(f"{self._agent.name} was stopped."))

    def _remember(self, session: AgentSession, updates: Updates) -> None:
        self._memory.update(login=session.login)
        if self._cost.total:
            self._memory.keep_running_cost(session.id, self._cost.total)
        if (is_cached := updates.meter.shows_a_cache) is not None:
            self._memory.update(is_cached=is_cached)
        if (real := updates.meter.model) and (model := session.options.get("model")):
            self._memory.update(revealed=self._memory.seen.revealed | {model.current: real})

    def _prepare_estimates(self, session: AgentSession) -> None:
        """Until a turn shows a cache, none is assumed where only the estimate guards money."""
        seen = self._memory.seen
        is_safe = bool(self._agent.budget) or session.login == "account"
        self._cost.is_cached = is_safe if seen.is_cached is None else seen.is_cached
        model = session.options.get("model")
        self._cost.model = real_model(self._agent, seen, model.current if model else None)

    @contextmanager
    def _noting_sign_out(self) -> Iterator[None]:
        try:
            yield
        except SignInNeeded:
            self._memory.update(signed_out=True)
            raise


def _takes_steering(session: AgentSession) -> bool:
    return bool(at(session.hello, "_meta.steering.supported", bool))


@asynccontextmanager
async def _watch_for_loops(
    ended: asyncio.Queue[ToolCall], prompt: str, host: TurnHost, advise: Advise | None
) -> AsyncIterator[None]:
    following = asyncio.create_task(_follow(ended, prompt, host, advise))
    try:
        yield
    finally:
        following.cancel()
        await asyncio.gather(following, return_exceptions=True)


async def _follow(
    ended: asyncio.Queue[ToolCall], prompt: str, host: TurnHost, advise: Advise | None
) -> None:
    """Feeds loop-control the calls that end. The agent runs on, so the user cannot be asked."""
    call = await ended.get()
    from tiller.decide.families.focus import Step
    from tiller_providers.loop_watch import LoopWatch

    watch = LoopWatch(prompt, host, is_builtin=False, can_ask=False, can_advise=bool(advise))
    known: set[str] = set()
    while True:
        known.add(call.id)
        subject = call.command or call.title
        step = Step("inspect", call.kind, subject, call.status == "completed", call.output)
        whole = str((subject, call.input, call.paths, call.diffs))
        if (advice := await watch.advice_after([whole], [step])) and advise:
            await advise(Steer(advice))
        while call.id in known:
            call = await ended.get()


def accepted_media(hello: Json) -> list[Media]:
    return [media for media, name in _CAPABILITIES.items() if _can(hello, name)]


def prompt_blocks(text: str, attachments: Sequence[Attachment], hello: Json) -> list[Json]:
    return [{"type": "text", "text": text}, *(_block(each, hello) for each in attachments)]


def _can(hello: Json, name: str) -> bool:
    return bool(at(hello, f"agentCapabilities.promptCapabilities.{name}", bool))


def _block(attachment: Attachment, hello: Json) -> Json:
    """Tiller's copy of a file is sent inline, since no agent may read the data folder."""
    if not (media := media_of(attachment)):
        uri = Path(attachment.path).as_uri()
        return {"type": "resource_link", "name": attachment.name, "uri": uri}
    if media == "text" and not _can(hello, "embeddedContext"):
        return {"type": "text", "text": as_text(attachment)}
    content, kind = content_of(attachment), {"mimeType": attachment.media_type}
    if media == "image":
        return {"type": "image", "data": b64encode(content).decode(), **kind}
    if media == "text":
        body = {"text": content.decode("utf-8-sig")}
    else:
        body = {"blob": b64encode(content).decode()}
    uri = f"attachment:///{quote(attachment.name)}"
    return {"type": "resource", "resource": {"uri": uri, **kind, **body}}
