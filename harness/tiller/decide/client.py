"""Calls a selector, with a deadline, retries, a cache and a circuit breaker."""

import asyncio
import math
import time
from collections import defaultdict

import msgspec

from tiller.decide.gate import flaw_in
from tiller.decide.policy import Bounds
from tiller.model.selector import Answer, NotReady, Query, Selector, SelectorError, Transient


class Breaker:
    """Opens after a run of failures, or once a run of them has used up one whole deadline."""

    def __init__(self) -> None:
        self._failures = 0
        self._lost_seconds = 0.0
        self._open_until = 0.0

    @property
    def seconds_open(self) -> float:
        return max(0.0, self._open_until - time.monotonic())

    def deadline(self, bounds: Bounds) -> float:
        """The deadline less the time lost to recent failures, but at least a third of it."""
        return max(bounds.deadline_seconds - self._lost_seconds, bounds.deadline_seconds / 3)

    def succeeded(self) -> None:
        self._failures, self._lost_seconds = 0, 0.0

    def failed(self, seconds: float, bounds: Bounds) -> None:
        self._failures += 1
        self._lost_seconds += seconds
        if (
            self._failures >= bounds.breaker_failures
            or self._lost_seconds >= bounds.deadline_seconds * 2 / 3
        ):
            self.open_for(bounds.breaker_seconds)
            self._lost_seconds = 0.0

    def open_for(self, seconds: float) -> None:
        self._open_until = max(self._open_until, time.monotonic() + seconds)


CACHE_ENTRIES = 100
FIRST_RETRY_SECONDS = 0.05


class SelectorClient:
    def __init__(self) -> None:
        self.breakers: defaultdict[str, Breaker] = defaultdict(Breaker)  # by backend
        self._slots: dict[tuple[str, str], asyncio.Semaphore] = {}  # by backend and family
        self._cache: dict[tuple[Selector, bytes], tuple[float, Answer]] = {}

    def cached(self, selector: Selector, query: Query) -> Answer | None:
        """A recent answer to the same query, which costs nothing this time."""
        expiry, answer = self._cache.get((selector, msgspec.json.encode(query)), (0, None))
        if answer is None or time.monotonic() >= expiry:
            return None
        return Answer(
            answer.choice, answer.probabilities, answer.model, 0, None, 0, 0, answer.readings
        )

    def keep(self, selector: Selector, query: Query, answer: Answer, bounds: Bounds) -> None:
        expiry = time.monotonic() + bounds.cache_seconds
        self._cache[selector, msgspec.json.encode(query)] = (expiry, answer)
        if len(self._cache) > CACHE_ENTRIES:
            del self._cache[next(iter(self._cache))]

    async def ask(self, selector: Selector, query: Query, bounds: Bounds) -> Answer:
        """Raises SelectorError, and nothing else but a cancellation."""
        breaker = self.breakers[selector.backend]
        if seconds := math.ceil(breaker.seconds_open):
            raise NotReady(f"The breaker is open after failures, for {seconds} s more.")
        started, deadline = time.monotonic(), breaker.deadline(bounds)
        slots = self._slots.setdefault(
            (selector.backend, query.family), asyncio.Semaphore(bounds.concurrency)
        )
        try:
            async with asyncio.timeout(deadline), slots:
                answer = await _with_retries(selector, query, bounds.retries, started + deadline)
            flaw = flaw_in(answer, [candidate.id for candidate in query.candidates])
        except NotReady:
            raise
        except Exception as error:
            breaker.failed(time.monotonic() - started, bounds)
            if isinstance(error, Transient) and error.retry_after:
                breaker.open_for(min(error.retry_after, bounds.breaker_seconds))
            if isinstance(error, SelectorError):
                raise
            if isinstance(error, TimeoutError):
                raise SelectorError(f"The selector gave no answer in {deadline:.2g} s.") from error
            # A bug in a backend must not end the task, and its message must stay out of receipts.
            raise SelectorError(f"The selector failed with {type(error).__name__}.") from error
        if flaw:  # still returned, so that its usage is recorded and the gate rejects it
            breaker.failed(time.monotonic() - started, bounds)
        else:
            breaker.succeeded()
        return answer


async def _with_retries(selector: Selector, query: Query, retries: int, end: float) -> Answer:
    for attempt in range(retries):
        try:
            return await selector.choose(query)
        except Transient as error:
            pause = error.retry_after or FIRST_RETRY_SECONDS * 2**attempt
            if time.monotonic() + pause >= end:
                raise
            await asyncio.sleep(pause)
    return await selector.choose(query)
