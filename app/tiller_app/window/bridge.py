"""The one way between the widgets and the core, which has a thread and a loop of its own."""

import sys
import threading
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine
from functools import partial
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar, cast, overload

from PySide6.QtCore import QObject, Qt, Signal

from tiller.errors import TillerError
from tiller.host import updates
from tiller.model.selector import SelectorStatus
from tiller_app.window.calls import Call, CoreUpdate, MethodPath, Problem, SelectorState
from tiller_app.window.garbage import Collector
from tiller_app.window.precedence import Precedence

if TYPE_CHECKING:
    from tiller.host.host import Host
    from tiller.settings.schema import Settings
    from tiller_app.window.core import Core, CoreLoop

P = ParamSpec("P")
T = TypeVar("T")
Work = Callable[["Core"], Awaitable[Any] | Any]

# Qt asks for the interpreter's lock many times a frame, and waits this long for a busy core.
SWITCH_SECONDS = 0.0002


class Bridge(QObject):
    """Signals and results reach the Qt thread in the order in which they came about."""

    events = Signal(str, object, object)  # a task's id, the last event's position, the events
    events_stored = Signal(str, object)  # a task's id and last position, when `events` missed some
    tasks_changed = Signal(object)  # TasksChanged
    task_created = Signal(object)  # Task
    queue_changed = Signal(str, object)  # a task's id, and its queued messages by id
    grants_changed = Signal()
    memos_changed = Signal()  # models, sign-ins, usage limits, trust and checks
    quotas_changed = Signal(object)  # a list of Quota
    record_changed = Signal()
    policy_changed = Signal()
    settings_changed = Signal(object)  # Settings; also once at the start
    selector_status = Signal(object)  # SelectorStatus, as the local selector reports it
    selector_state = Signal(object)  # SelectorState, of the chosen mode
    problem_changed = Signal(str)  # what stands in the way of all work; empty once it is cured
    error = Signal(str)  # for the user
    _posted = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.settings: Settings | None = None  # the latest good ones. Read them, never change them
        self.core = cast("Core", MethodPath())  # only for naming a method to `call`
        self.host = cast("Host", MethodPath("host"))
        self._inbox: deque[Callable[[], None]] = deque()
        self._lock = threading.Lock()
        self._early: list[Callable[[CoreLoop], None]] = []
        self._loop: CoreLoop | None = None
        self._is_closed = False
        self.collector = Collector(self)
        self.precedence = Precedence(self)
        self._thread = threading.Thread(target=self._run, name="core", daemon=True)
        self._posted.connect(self._deliver, Qt.ConnectionType.QueuedConnection)

    def start(self) -> None:
        """Calls that were made earlier run now."""
        if self._thread.ident is None and not self._is_closed:
            sys.setswitchinterval(SWITCH_SECONDS)
            self.collector.start()
            self._thread.start()

    @overload
    def call(
        self, method: Callable[P, Coroutine[Any, Any, T]], /, *args: P.args, **kwargs: P.kwargs
    ) -> Call[T]: ...

    @overload
    def call(self, method: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Call[T]: ...

    def call(self, method: object, /, *args: object, **kwargs: object) -> Call[Any]:
        """Run a method of `self.host` or `self.core`, plain or async, on the core's thread.

        For example: `bridge.call(bridge.host.tasks.archive, id).then(self._archived)`.
        """
        if not isinstance(method, MethodPath):
            raise TypeError("Only a method of bridge.host or bridge.core can run on the core.")
        return self._start(lambda core: method.method_of(core)(*args, **kwargs))

    def in_thread(self, work: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Call[T]:
        """Run a widget's own slow work, such as scaling an image, on a worker thread."""
        return self._start(lambda _: _to_thread(partial(work, *args, **kwargs)))

    def close(self) -> None:
        """Stop every turn and end every child. It returns when that is done."""
        self._submit(lambda loop: loop.stop())
        self._is_closed = True
        if self._thread.is_alive():
            self._thread.join()
        self._inbox.clear()
        self.collector.stop()

    def _start(self, work: Work) -> Call[Any]:
        self.precedence.claim()
        call = Call[Any](self.error.emit)

        def answer(value: object, error: TillerError | None) -> None:
            self._post(partial(call.answer, value, error))

        self._submit(lambda loop: loop.submit(work, answer))
        call.cancel = partial(self._submit, lambda loop: loop.cancel(answer))
        return call

    def _submit(self, request: Callable[["CoreLoop"], None]) -> None:
        with self._lock:
            if self._loop is None:
                self._early.append(request)
            elif not self._is_closed:
                request(self._loop)

    def _run(self) -> None:
        from tiller_app.window.core import CoreLoop  # slow, so not on Qt's thread

        loop = CoreLoop(
            lambda update: self._post(partial(self._emit, update)), self.precedence.give_way
        )
        with self._lock:
            self._loop = loop
            for request in self._early:
                request(loop)
            self._early.clear()
        loop.run()

    def _emit(self, update: CoreUpdate) -> None:
        match update:
            case updates.TurnEvents(task, position, events):
                self.events.emit(task, position, events)
            case updates.EventsStored(task, position):
                self.events_stored.emit(task, position)
            case updates.TasksChanged():
                self.tasks_changed.emit(update)
            case updates.TaskCreated(task):
                self.task_created.emit(task)
            case updates.QueueChanged(task, queue):
                self.queue_changed.emit(task, queue)
            case updates.GrantsChanged():
                self.grants_changed.emit()
            case updates.MemosChanged():
                self.memos_changed.emit()
            case updates.QuotasChanged(quotas):
                self.quotas_changed.emit(quotas)
            case updates.RecordChanged():
                self.record_changed.emit()
            case updates.PolicyChanged():
                self.policy_changed.emit()
            case updates.SettingsChanged(settings):
                self.settings = settings
                self.settings_changed.emit(settings)
            case updates.Failure(message):
                self.error.emit(message)
            case SelectorStatus():
                self.selector_status.emit(update)
            case SelectorState():
                self.selector_state.emit(update)
            case Problem(message):
                self.problem_changed.emit(message)

    def _post(self, delivery: Callable[[], None]) -> None:
        if not self._is_closed:
            self._inbox.append(delivery)
            self._posted.emit()

    def _deliver(self) -> None:
        self.precedence.claim()
        if self._inbox:
            self._inbox.popleft()()
        self.collector.after_work()


async def _to_thread(work: Callable[[], T]) -> T:
    import asyncio  # the core has it by now; the window's first screen does without

    return await asyncio.to_thread(work)
