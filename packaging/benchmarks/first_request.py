"""From Enter in the window to a real agent's request to its model, beside acpx on that agent."""

import os
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from measure import AGENTS, Row, offline, report
from place import Place
from terminal import ACPX

from model_dialects import Json, Reply, is_side_request
from model_server import Fail, Hang, ScriptedModel
from real_agents import recipe

ROUNDS = int(os.environ.get("ROUNDS", "5"))
NAMES = {"claude": "Claude Code", "codex": "Codex"}
FILES = 500
# The scene's turns, and the share of acpx's time that each may take.
TURNS = {
    "a new task": 0.25,
    "a follow-up whose agent had ended": None,
    "a new task, pasted and sent at once": None,
    "a new task in a worktree": None,
}


def run() -> Iterator[Row]:
    if sys.platform == "linux" and ACPX.exists():
        yield from offline(__file__, display=True)
    else:
        yield Row("Enter to the model's request", "", "not run: it needs Linux and acpx", None)


class TimedModel(ScriptedModel):
    def __init__(self) -> None:
        super().__init__([])
        self.asked: list[float] = []

    def answer(self, path: str, dialect: str, body: Json) -> Reply | Fail | Hang:
        if not is_side_request(body):
            self.asked.append(time.time())
        return super().answer(path, dialect, body)

    def wait_after(self, moment: float) -> float:
        return next(asked for asked in self.asked if asked > moment) - moment


def compare(name: str, folder: Path) -> Iterator[Row]:
    place = Place(folder, FILES)
    (place.home / "config.toml").write_text(f'[selector]\nallow = ["{name}"]\n')
    with TimedModel() as model:
        (program, *_), env = recipe(name, AGENTS, model.url, folder)
        (programs := folder / "bin").mkdir()
        (programs / Path(program).name).symlink_to(program)
        env["PATH"] = f"{programs}{os.pathsep}{env['PATH']}"
        kept = ("TILLER_", "QT_", "PYTHON", "DISPLAY", "XAUTHORITY", "LANG")
        place.env = {k: v for k, v in place.env.items() if k.startswith(kept)} | env
        ours, theirs = [], []
        for _ in range(ROUNDS + 1):  # the first round warms the caches of both
            began = time.time()
            place.output([str(ACPX), "--agent", program, "--format", "json", "exec", "Say hello"])
            theirs.append(model.wait_after(began))
            pressed = place.play("first_request_probe.py", "turns", 0)
            ours.append([model.wait_after(pressed[str(turn)]) for turn in range(len(TURNS))])
    peer = median(theirs[1:])
    for turn, (what, share) in enumerate(TURNS.items()):
        seconds = median(waits[turn] for waits in ours[1:])
        yield Row(
            f"window: Enter to {NAMES[name]}'s request, {what}",
            "at most a quarter of acpx's" if share else "",
            f"{seconds:.2f} s; acpx {peer:.2f} s; load {os.getloadavg()[0]:.1f}",
            seconds <= peer * share if share else None,
        )


if __name__ == "__main__":
    for name in sys.argv[2:] or NAMES:
        report(compare(name, Path(sys.argv[1]) / name))
