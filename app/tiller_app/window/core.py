"""The core: the host, its selector and its event loop. All of this runs on the core's thread."""

import asyncio
import inspect
import logging
from collections.abc import Callable
from contextlib import suppress
from contextvars import Context
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVarTuple

from tiller.errors import TillerError
from tiller.host.updates import SettingsChanged, TasksChanged, TurnEvents, Update
from tiller.model.enums import Mode
from tiller.model.events import Permission, Prompt, ProposedPlan, Question, Result
from tiller.model.selector import SelectorError, SelectorStatus
from tiller.model.task import Task
from tiller.settings.schema import SelectorSettings, Settings
from tiller_app.setup.services import Setup
from tiller_app.window.calls import CoreUpdate, Problem, SelectorState
from tiller_app.wiring import build_host
from tiller_selectors.registry import Selectors

if TYPE_CHECKING:
    from tiller.contracts.messages import Outline
    from tiller.model.authored import Fix


class Core:
    def __init__(self, publish: Callable[[CoreUpdate], None]) -> None:
        self._publish = publish
        self.selectors = Selectors(publish)
        self.host = build_host(attended=True, selectors=self.selectors, stays_open=True)
        self.setup = Setup(self.host, self.selectors, self.prepare_selector)
        self.host.updates.subscribe(publish)
        self.host.updates.subscribe(self._heard)
        self._selector: SelectorSettings | None = None
        self._preparing: asyncio.Task[None] | None = None
        self._status = SelectorStatus("loading")
        self._backend = ""
        self._is_first_listing = True
        self._state: SelectorState | None = None

    async def outline_of(self, file: Path) -> "Outline":
        from tiller.contracts.process import outline_of

        return await outline_of(file)

    async def create_run(
        self, file: Path, workspace: Path, goal: str, inputs: str
    ) -> tuple[Task, str]:
        """Checks the inputs first, so that a mistake can be mended in the form."""
        from tiller.contracts.process import outline_of
        from tiller.contracts.runs import create_run

        await outline_of(file, inputs)
        return await create_run(self.host, file, workspace, goal, inputs), goal

    async def fix_of(self, run: str) -> "Fix":
        from tiller.contracts.runs import fix_of

        return fix_of(self.host, run)

    async def find_editor(self, file: Path, line: int) -> list[str]:
        from tiller_app.window.editor import find_editor

        return await find_editor(file, line)

    def look_for_changes(self) -> None:
        """Raises while something is broken."""
        self.host.updates.poll()
        self._publish_selector_state()

    def prepare_selector(self) -> None:
        """Download, load or connect in the background, so that no task waits for it."""
        if self._preparing:
            self._preparing.cancel()
        self._status, self._backend = SelectorStatus("loading"), ""
        self._preparing = asyncio.create_task(self._prepare(self.host.settings.last_good))

    async def close(self) -> None:
        if self._preparing:
            self._preparing.cancel()
            await asyncio.wait([self._preparing])
        with suppress(TillerError):
            await self.host.close()

    def _heard(self, update: Update) -> None:
        if isinstance(update, TasksChanged) and self._is_first_listing:
            self._is_first_listing = False
            if update.limited:
                self.host.follow_ups.await_resets()
        if isinstance(update, SettingsChanged):
            earlier, self._selector = self._selector, update.settings.selector
            if earlier is None or _choice(earlier) != _choice(self._selector):
                self.prepare_selector()
                self._switch_running_tasks(self._selector.mode)

    def _switch_running_tasks(self, mode: Mode) -> None:
        """A task goes hosted only from its own composer, which asks for consent."""
        if mode != "hosted":
            for id in self.host.turns.running:
                self.host.turns.set_mode(id, mode)

    async def _prepare(self, settings: Settings) -> None:
        try:
            if settings.selector.mode != "normal":
                selector = self.selectors.get(settings.selector.mode, settings)
                self._backend = selector.backend
                if settings.selector.mode == "local" or self._may_connect(settings):
                    await selector.prepare()
            self._status = SelectorStatus("ready")
        except (SelectorError, TillerError) as error:
            self._status = SelectorStatus("failed", str(error))
        self._publish_selector_state()

    def _may_connect(self, settings: Settings) -> bool:
        """Even a request that only warms the connection waits for the user's yes."""
        return self.setup.selector.has_consent(settings.selector.hosted)

    def _publish_selector_state(self) -> None:
        breaker = self.host.turns.decisions.client.breakers.get(self._backend)
        paused = round(breaker.seconds_open) if breaker else 0
        state = SelectorState(self.host.settings.last_good.selector.mode, self._status, paused)
        if state != self._state:
            self._state = state
            self._publish(state)


def _choice(selector: SelectorSettings) -> object:
    return selector.mode, selector.backend, selector.hosted


Answer = Callable[[Any, TillerError | None], None]

POLL_SECONDS = 0.25
# A task's status must show at once.
_NEW_STATUS = (Prompt, Permission, Question, ProposedPlan, Result)
_Args = TypeVarTuple("_Args")


class _YieldingLoop(asyncio.SelectorEventLoop):
    """Calls `give_way` before each step of a task, and each timer."""

    def __init__(self, give_way: Callable[[], None]) -> None:
        super().__init__()
        self._give_way = give_way

    def call_soon(
        self, callback: Callable[[*_Args], object], *args: *_Args, context: Context | None = None
    ) -> asyncio.Handle:
        return super().call_soon(self._step, callback, args, context=context)

    def call_at(
        self,
        when: float,
        callback: Callable[[*_Args], object],
        *args: *_Args,
        context: Context | None = None,
    ) -> asyncio.TimerHandle:
        return super().call_at(when, self._step, callback, args, context=context)

    def _step(self, callback: Callable[..., object], args: tuple[object, ...]) -> None:
        self._give_way()
        callback(*args)


class CoreLoop:
    def __init__(self, publish: Callable[[CoreUpdate], None], give_way: Callable[[], None]) -> None:
        self._publish = publish
        self._runner = asyncio.Runner(loop_factory=lambda: _YieldingLoop(give_way))
        self._loop = self._runner.get_loop()
        self._stopped = asyncio.Event()
        self._calls: dict[Answer, asyncio.Task[None]] = {}
        self._core: Core | None = None
        self._problem = ""

    def run(self) -> None:
        with self._runner:
            self._runner.run(self._watch())

    def submit(self, work: Callable[[Core], Any], answer: Answer) -> None:
        """From any thread."""
        self._loop.call_soon_threadsafe(self._begin, work, answer)

    def cancel(self, answer: Answer) -> None:
        """From any thread. The call that was submitted with `answer` gets None."""
        self._loop.call_soon_threadsafe(self._cancel, answer)

    def stop(self) -> None:
        """From any thread."""
        self._loop.call_soon_threadsafe(self._stopped.set)

    async def _watch(self) -> None:
        stopped = asyncio.create_task(self._stopped.wait())
        while not stopped.done():
            self._look()
            await asyncio.wait([stopped], timeout=POLL_SECONDS)
        for call in self._calls.values():
            call.cancel()
        await asyncio.gather(*self._calls.values(), return_exceptions=True)
        if self._core:
            await self._core.close()

    def _look(self) -> None:
        """A problem is tried again each time, so it goes as soon as the user has cured it."""
        if self._stopped.is_set():
            return
        try:
            self._built().look_for_changes()
            problem = ""
        except Exception as error:
            problem = str(_worded(error))
        if problem != self._problem:
            self._problem = problem
            self._publish(Problem(problem))

    def _heard(self, update: CoreUpdate) -> None:
        self._publish(update)
        if isinstance(update, TurnEvents) and any(
            isinstance(e, _NEW_STATUS) for e in update.events
        ):
            self._loop.call_soon(self._look)

    def _built(self) -> Core:
        self._core = self._core or Core(self._heard)
        return self._core

    def _begin(self, work: Callable[[Core], Any], answer: Answer) -> None:
        def end(call: asyncio.Task[None]) -> None:
            del self._calls[answer]
            if call.cancelled() and not self._stopped.is_set():
                answer(None, None)

        self._calls[answer] = asyncio.create_task(self._do(work, answer))
        self._calls[answer].add_done_callback(end)

    def _cancel(self, answer: Answer) -> None:
        if call := self._calls.get(answer):
            call.cancel()

    async def _do(self, work: Callable[[Core], Any], answer: Answer) -> None:
        try:
            value = work(self._built())
            answer(await value if inspect.isawaitable(value) else value, None)
        except Exception as error:
            answer(None, _worded(error))
        self._look()


def _worded(error: Exception) -> TillerError:
    if isinstance(error, TillerError):
        return error
    if isinstance(error, SelectorError):
        return TillerError(str(error))
    logging.getLogger(__name__).debug("The core failed", exc_info=error)
    return TillerError(f"Tiller itself failed: {type(error).__name__}: {error}")
