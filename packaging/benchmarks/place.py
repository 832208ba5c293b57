"""A data folder and a repository, in the default `local` mode with three routes on the menu."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

from measure import KIT, MODELS, ROOT, TILLER, three_routes

from tiller.base.ids import now
from tiller.model.events import Event, Prompt, Result, Text, ToolCall
from tiller.model.task import Task
from tiller.store.receipts import ReceiptStore
from tiller.store.tasks import TaskStore

sys.path += [str(KIT), str(ROOT / "tests")]

from flood_agent import markdown
from support.folders import repository

HERE = Path(__file__).parent
QT_PLATFORM = {"QT_QPA_PLATFORM": "xcb" if "DISPLAY" in os.environ else "offscreen"}
if sys.platform != "linux":
    QT_PLATFORM.clear()


class Place:
    def __init__(self, folder: Path, files: int = 10) -> None:
        self.home, self.work, self.log = folder / "home", folder / "work", folder / "prompts"
        self.task = ""  # the one that a feature has prepared
        self.home.mkdir(parents=True)
        (self.home / "models").symlink_to(MODELS)
        repository(self.work, {f"src/{n // 50}/{n}.py": f"a = {n}\n" * 50 for n in range(files)})
        self.agent = [sys.executable, str(HERE / "prompted_agent.py"), str(self.log)]
        (self.home / "config.toml").write_text(three_routes(self.agent))
        with self.entered():
            for store in (TaskStore(), ReceiptStore()):
                store.database.close()
        paths = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(KIT)]))
        self.env = os.environ | QT_PLATFORM | {"HOME": str(folder), "PYTHONPATH": paths}
        self.env |= {"TILLER_HOME": str(self.home), "TILLER_LOCAL_SERVERS": ""}

    def tiller(self, *words: str) -> bytes:
        return self.output([TILLER, *words])

    def output(self, command: list[str], **env: str) -> bytes:
        done = subprocess.run(
            command, env=self.env | env, cwd=self.work, input=b"", capture_output=True, timeout=900
        )
        if done.returncode:
            raise RuntimeError(f"{command} failed: {(done.stdout[-500:] + done.stderr).decode()}")
        return done.stdout

    def play(self, probe: str, scene: str, size: int, **env: str) -> dict[str, Any]:
        """The figures of one scene in the real window."""
        command = [sys.executable, str(HERE / probe), str(self.work)]
        env |= {"SCENE": scene, "SIZE": str(size), "LOG": str(self.log)}
        return dict(json.loads(self.output(command, **env)))

    @contextmanager
    def entered(self) -> Iterator[None]:
        """So that the stores opened in this process are this place's."""
        with patch.dict(os.environ, TILLER_HOME=str(self.home)):
            yield

    def store_tasks(self, tasks: int, turns: int) -> None:
        """They are t0, t1 and so on. A turn has 16 blocks of seeded Markdown and 4 tool calls."""
        blocks = markdown(tasks * turns)
        with self.entered(), TaskStore.briefly() as store:
            for id in (f"t{number}" for number in range(tasks)):
                events = list[Event]()
                for turn in range(turns):
                    events.append(Prompt(f"Go on with step {turn} of {id}", now()))
                    for n in range(4):
                        events.append(ToolCall(str(n), f"Read {n}", "read", "completed"))
                        events += [Text(next(blocks)) for _ in range(4)]
                    events += [Text("FLOOD-END\n"), Result(id, "done", "flood", str(self.work))]
                store.add(ended_task(id, self.work, turns))
                store.append(id, events)


def ended_task(id: str, workspace: Path, turns: int = 0) -> Task:
    return Task(
        id=id,
        title="Earlier",
        workspace=str(workspace),
        created=now(),
        updated=now(),
        turns=turns,
        access="ask",
        mode="local",
        status="cancelled",
    )
