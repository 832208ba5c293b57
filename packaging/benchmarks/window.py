"""The window: its first screen beside Toad, floods, eight tasks, and a long task."""

import json
import os
import shlex
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from measure import KIT, MODELS, PEERS, Row, offline, report, three_routes
from place import QT_PLATFORM, ended_task

from tiller.base.ids import now
from tiller.model.events import Event, Prompt, Result, Text, ToolCall
from tiller.store.tasks import TaskStore

TOAD = PEERS / "toad/bin/toad"
ROUNDS = 5
FLOODS = {
    "20,000 chunks": ["-n", "20000"],
    "one chunk of 4 MB": ["-n", "1", "--huge-line", "4"],
    "5,000 tool calls with diffs": ["-n", "5000", "--tool-every", "1"],
    "a code fence of 100,000 lines": ["-n", "100000", "--fence"],
}
EARLIER_TASKS = 500  # in the sidebar, beside the eight
CROWDS = {
    "200 chunks a second each": ["-n", "2000", "--delay", "5"],
    "20,000 chunks each at full speed": ["-n", "20000"],
}
# The flood agent, which also notes when it has sent its last chunk.
AGENT = """
import glob, itertools, os, sys, time
sys.path.insert(0, {kit!r})
import flood_agent

if "--fence" in sys.argv:
    sys.argv.remove("--fence")
    lines = (f"x{{n:06}} = f({{n:06}})\\n" for n in itertools.count())
    flood_agent.markdown = lambda seed: itertools.chain(["```python\\n"], lines)
turn = flood_agent.Agent.turn

def timed(self):
    if os.environ.get("SCENE") == "crowd":  # they begin together
        open({ended!r} + f"-{{os.getpid()}}", "w").close()
        while len(glob.glob({ended!r} + "-*")) < 7:
            time.sleep(0.01)
    answer = turn(self)
    open({ended!r}, "w").write(str(time.time()))
    return answer

flood_agent.Agent.turn = timed
flood_agent.main()
"""


def run() -> Iterator[Row]:
    return offline(__file__, display=True)


class Bench:
    def __init__(self, folder: Path) -> None:
        self.folder, self.home, self.work = folder, folder / "home", folder / "work"
        self.work.mkdir()
        self.ended = folder / "ended"
        self.agent = [sys.executable, str(folder / "agent.py")]
        (folder / "agent.py").write_text(AGENT.format(kit=str(KIT), ended=str(self.ended)))
        os.environ.update(TILLER_HOME=str(self.home), TILLER_LOCAL_SERVERS="")
        self.env = os.environ | {"HOME": str(folder)} | QT_PLATFORM

    def first_screen(self) -> Iterator[Row]:
        self._reset(["-n", "1"])
        has_toad = sys.platform == "linux" and TOAD.exists() and shutil.which("tmux")
        usable, routes, toad = [], [], []
        for _ in range(ROUNDS + 1):  # the first round warms the caches of both
            began = time.time()
            figures = self._play("start")
            usable.append(figures["usable"] - began)
            routes.append(figures["routes"] - began)
            toad.append(self._toad() if has_toad else 0)
        ours, theirs = median(usable[1:]), median(toad[1:])
        beside = f"Toad {theirs:.2f} s" if has_toad else "Toad was not run"
        holds = ours <= theirs / 2 if has_toad else None
        yield Row(
            "window: first usable screen",
            "at most half of Toad's",
            f"{ours:.2f} s; {beside}",
            holds,
        )
        yield Row("window: tasks and routes listed", "", f"{median(routes[1:]):.2f} s", None)

    def floods(self) -> Iterator[Row]:
        for what, options in FLOODS.items():
            self._reset(options)
            figures = self._play("stream")
            late = figures["shown"] - float(self.ended.read_text())
            yield Row(
                f"window: {what}, shown after the agent's end",
                "within 2 s",
                f"{late:.2f} s",
                late <= 2,
            )
            yield _stall(what, figures)

    def crowd(self) -> Iterator[Row]:
        """The first is the built-in agent's, whose libraries load while the others stream."""
        sys.path.insert(0, str(KIT))
        from model_server import Say, ScriptedModel

        for what, options in CROWDS.items():
            self._reset(options)
            for mark in self.folder.glob("ended-*"):
                mark.unlink()
            with TaskStore.briefly() as store:
                for number in range(EARLIER_TASKS):
                    store.add(ended_task(f"t{number}", self.work))
            with ScriptedModel([Say("Some words. " * 2000)]) as model:
                with (self.home / "config.toml").open("a") as config:
                    config.write(
                        f'[models.m]\napi = "openai"\nbase_url = "{model.url}/v1"\nmodel = "m"\n'
                    )
                figures = self._play("crowd")
            if (figures["at_once"], figures["done"]) != (8, 8):
                raise RuntimeError(f"Not all eight tasks ran at once and to their end: {figures}")
            yield _stall(f"8 tasks at once, {what}, while typing", figures)

    def reopening(self) -> Iterator[Row]:
        self._reset(["-n", "1"])
        _store_long_task(self.work)
        figures = self._play("reopen")
        what = "reopening 100,000 events"
        measured = f"{figures['first'] * 1000:.0f} ms; all replayed in {figures['whole']:.1f} s"
        yield Row(
            f"window: {what}, first screen", "within 200 ms", measured, figures["first"] <= 0.2
        )
        yield _stall(what, figures)

    def _reset(self, options: list[str]) -> None:
        shutil.rmtree(self.home, ignore_errors=True)
        self.home.mkdir()
        if MODELS.is_dir():
            (self.home / "models").symlink_to(MODELS)
        routes = three_routes([*self.agent, *options])
        (self.home / "config.toml").write_text(
            f"max_parallel = 8\n{routes}[budget]\nsteps = 100000\n"
        )

    def _play(self, scene: str) -> dict[str, float]:
        probe = [sys.executable, str(Path(__file__).with_name("window_probe.py")), str(self.work)]
        done = subprocess.run(
            probe, env=self.env | {"SCENE": scene}, stdout=subprocess.PIPE, check=True, timeout=180
        )
        return dict(json.loads(done.stdout))

    def _toad(self) -> float:
        """Until its prompt is on the screen."""
        tmux = ["tmux", "-S", str(self.folder / f"tmux-{time.time_ns()}")]
        command = shlex.join(
            [str(TOAD), "acp", shlex.join([*self.agent, "-n", "1"]), str(self.work)]
        )
        began = time.time()
        subprocess.run(
            [*tmux, "new", "-d", "-x", "160", "-y", "48", command], env=self.env, check=True
        )
        try:
            while b"How can I help" not in subprocess.check_output([*tmux, "capture-pane", "-p"]):
                if time.time() - began > 60:
                    raise TimeoutError("Toad showed no prompt")
                time.sleep(0.02)
            return time.time() - began
        finally:
            subprocess.run([*tmux, "kill-server"])


def _stall(what: str, figures: dict[str, float]) -> Row:
    wall, cpu = figures["stall"] * 1000, figures["stall_cpu"] * 1000
    own = figures["stall_own_cpu"] * 1000
    measured = f"{wall:.0f} ms ({cpu:.0f} ms of CPU in all threads, {own:.0f} ms in Qt's)"
    most = 33 if "tool calls" in what or "full speed" in what else 50
    return Row(f"window: {what}, longest stall", f"at most {most} ms", measured, wall <= most)


def _store_long_task(workspace: Path) -> None:
    sys.path.insert(0, str(KIT))
    from flood_agent import markdown

    blocks, events = markdown(1), list[Event]()
    for turn in range(100):
        events.append(Prompt(f"Turn {turn}", now()))
        for n in range(998):
            events.append(
                Text(next(blocks)) if n % 5 else ToolCall(str(n), f"Read {n}", "read", "completed")
            )
        events.append(Result("t", "done", "flood", str(workspace)))
    events.insert(-1, Text("FLOOD-END\n"))
    store = TaskStore()
    store.add(ended_task("t", workspace))
    store.append("t", events)
    store.database.close()


if __name__ == "__main__":
    bench = Bench(Path(sys.argv[1]))
    for name in sys.argv[2:] or ("first_screen", "floods", "crowd", "reopening"):
        report(getattr(bench, name)())
