"""What crosses the bridge: a widget's calls to the core, and the core's updates."""

from collections.abc import Callable
from functools import reduce
from typing import Any, Generic, Self, TypeVar

from msgspec import Struct
from PySide6.QtCore import QObject
from shiboken6 import isValid

from tiller.errors import TillerError
from tiller.host.updates import Update
from tiller.model.selector import SelectorStatus

T = TypeVar("T")


class SelectorState(Struct, frozen=True):
    """How the selector of the chosen mode stands."""

    mode: str
    status: SelectorStatus
    paused_seconds: int = 0  # while its breaker is open


class Problem(Struct):
    message: str  # what stands in the way of all work; empty once it is cured


CoreUpdate = Update | SelectorStatus | SelectorState | Problem


class MethodPath:
    """Notes the attributes that are read from it, so naming a method loads and runs nothing."""

    def __init__(self, *names: str) -> None:
        self.__names = names

    def __getattr__(self, name: str) -> "MethodPath":
        return MethodPath(*self.__names, name)

    def __call__(self, *_: object, **__: object) -> None:
        raise TypeError(f"Pass {'.'.join(self.__names)} to Bridge.call: it runs on the core.")

    def method_of(self, core: object) -> Any:
        return reduce(getattr, self.__names, core)


class Call(Generic[T]):
    """The answer always arrives later, on Qt's thread, so `then` is never too late."""

    def __init__(self, show_error: Callable[[str], object]) -> None:
        self._show_error = show_error
        self.cancel: Callable[[], None] = lambda: None  # `done` then gets None
        self._done: Callable[[T], object] | None = None
        self._failed: Callable[[TillerError], object] | None = None
        self._owner: QObject | None = None

    def then(
        self,
        done: Callable[[T], object] | None,
        failed: Callable[[TillerError], object] | None = None,
        *,
        owner: QObject | None = None,
    ) -> Self:
        """A failure is shown to the user unless `failed` takes it.

        The answer is dropped once `owner`, or the object whose method was given, is gone.
        """
        self._done, self._failed, self._owner = done, failed, owner
        return self

    def answer(self, value: Any, error: TillerError | None) -> None:
        receiver: Callable[[Any], object] | None = self._failed if error else self._done
        if receiver is None:
            if error:
                self._show_error(str(error))
        elif isValid(self._owner) and isValid(getattr(receiver, "__self__", None)):
            receiver(error or value)
