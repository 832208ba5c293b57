"""The scenes of long_day.py, in the real window."""

import json
import os
import time
from pathlib import Path

import psutil
from window_probe import Probe, Scene, play

from tiller.model.events import Notice
from tiller.model.receipt import Receipt
from tiller.turn.sessions import MAX_IDLE
from tiller_app.window.chat.transcript import Entry

SIZE = int(os.environ["SIZE"])
LOG = Path(os.environ["LOG"])
REST_SECONDS = 10
ASKS = ("Fix the race in", "Explain", "Add tests for", "Rename the fields of", "Document")


class LongDay(Probe):
    def enter_and_rest(self) -> Scene:
        """Tasks of three turns each, with an edit by hand before each turn. Then nothing."""
        yield from self._settle()
        yield from self._turn("Say hello")  # the chat is built, and the first checkpoint is there
        self.figures |= {"first": [], "later": []}
        for task in range(SIZE):
            self.window.new_task()
            for turn in range(3):
                Path(f"src/0/{task}.py").write_text(f"turn = {turn}\n")
                yield from self._pause(0.3)
                pressed = yield from self._turn(_prompt(task * 3 + turn))
                self.figures["later" if turn else "first"].append(_last_prompt()[0] - pressed)
            route = next(r for r in self._events(Receipt) if r.family == "route")
            assert route.model and not route.cached and len(route.candidates) == 3, route
        yield from self._pause(3)
        self._heart.setInterval(REST_SECONDS * 1000)
        wall, cpu = time.perf_counter(), _cpu()
        yield lambda: time.perf_counter() - wall > REST_SECONDS / 2
        self.figures["share"] = (_cpu() - cpu) / (time.perf_counter() - wall)
        self.figures["megabytes"] = [_megabytes(process) for process in _own_processes()]
        assert any("tiller_selectors.worker" in each.cmdline() for each in _own_processes())

    def one_task(self) -> Scene:
        yield from self._turns(per_task=SIZE)

    def many_tasks(self) -> Scene:
        """Then back to the first tasks, whose agents have long been put to rest."""
        yield from self._turns(per_task=10)
        yield from self._pause(1)
        self.figures["agents"] = len(_agents())
        self.figures["allowed"] = MAX_IDLE
        self.figures["back"], self.figures["noticed"] = [], []
        sessions = [json.loads(line)[2] for line in LOG.read_text().splitlines()]
        for number, id in enumerate(list(reversed(self.window.index.tasks))[:5]):
            self.window.open_task(id)
            yield lambda: len(self.window.page.conversation.chat.transcript.results) == 10
            pressed = yield from self._turn(_prompt(number))
            arrived, _, session, _ = _last_prompt()
            self.figures["back"].append(arrived - pressed)
            self.figures["noticed"] += [notice.text for notice in self._events(Notice)]
            if session != sessions[number * 10]:
                self.figures["noticed"].append("The session was another.")

    def _turns(self, per_task: int) -> Scene:
        yield from self._settle()
        self.figures |= {"seconds": [], "cpu": [], "megabytes": []}
        for turn in range(SIZE):
            if turn % per_task == 0:
                self.window.new_task()
            cpu = time.process_time()
            pressed = yield from self._turn(_prompt(turn))
            self.figures["seconds"].append(time.time() - pressed)
            self.figures["cpu"].append(time.process_time() - cpu)
            if (turn + 1) % (SIZE // 10) == 0:
                self.figures["megabytes"].append(sum(map(_megabytes, _own_processes())))

    def _events(self, kind: type) -> list:
        items = self.window.page.conversation.chat.transcript.items
        return [i.event for i in items if isinstance(i, Entry) and isinstance(i.event, kind)]


def _prompt(number: int) -> str:
    """Every fifth turn writes a file."""
    return f"{ASKS[number % 5]} module {number}. chunks=40 files={int(number % 5 == 0)}"


def _last_prompt() -> list:
    return json.loads(LOG.read_text().splitlines()[-1])


def _agents() -> list[psutil.Process]:
    return [each for each in psutil.Process().children(True) if str(LOG) in _words(each)]


def _own_processes() -> list[psutil.Process]:
    """The window, the selector's worker and the guard."""
    children = {each: _words(each) for each in psutil.Process().children(True)}
    return [psutil.Process(), *(each for each, w in children.items() if w and str(LOG) not in w)]


def _words(process: psutil.Process) -> list[str]:
    try:
        return process.cmdline()
    except psutil.Error:
        return []


def _cpu() -> float:
    return time.process_time() + sum(sum(each.cpu_times()[:2]) for each in _own_processes()[1:])


def _megabytes(process: psutil.Process) -> float:
    try:
        return process.memory_info().rss / 1e6
    except psutil.NoSuchProcess:  # a git that has just ended
        return 0


if __name__ == "__main__":
    play(LongDay)
