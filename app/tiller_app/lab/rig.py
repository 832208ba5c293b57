"""The lab's apparatus: a throwaway data folder, the real host, and a small broken project."""

import os
import shlex
import sys
import tempfile
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

import msgspec
from msgspec import Struct

from tiller.base.ids import TRIAL, new_id
from tiller.base.paths import data_folder
from tiller.host.host import Host
from tiller.model.enums import Mode, TurnStatus
from tiller.model.receipt import Receipt, ReceiptFilter
from tiller.model.task import Message, NewTask
from tiller.settings.schema import BudgetSettings, Settings
from tiller_app.compare.starts import FromFolder
from tiller_app.compare.suite import SHIPPED
from tiller_app.lab.scripted_model import Call, ScriptedModel
from tiller_app.wiring import unattended_host
from tiller_selectors.registry import Selectors

PROJECT = SHIPPED / "starter/pages"
PROMPT = "The last page is missing when it is not full. Fix pages.py so that the tests pass."
CHECK = f"{shlex.quote(sys.executable)} -B -m unittest"
FIX = {"path": "pages.py", "old": "total // size", "new": "-(-total // size)"}
SCRIPT: list[Call] = [
    ("read", {"path": "test_pages.py"}),
    ("read", {"path": "pages.py"}),
    ("edit", FIX),
    ("shell", {"command": CHECK}),
]
TIERS = {"large": "strong", "small": "cheap", "spare": "cheap"}  # the first is the fallback
ROUTES = [f"builtin/{name}" for name in TIERS]
_BUDGET = BudgetSettings(minutes=0.5)


class Trial(Struct):
    """One turn, as it was seen."""

    mode: Mode
    status: TurnStatus
    error: str | None
    route: str | None
    seconds: float | None
    selector_ms: float
    changed_files: list[str]
    models_asked: list[str]  # as the scripted server saw it
    receipts: list[Receipt]  # in order


class Rig:
    def __init__(self, host: Host, model: ScriptedModel, folder: Path) -> None:
        self.host = host
        self.model = model
        self._folder = folder

    async def run(self, mode: Mode, *, pin: str | None = None, check: str | None = CHECK) -> Trial:
        """The model plays whatever it was last given, in a repository of its own."""
        root = Path(tempfile.mkdtemp(prefix="project-", dir=self._folder))
        workspace = await FromFolder.find(PROJECT).lay_out(root)
        task = NewTask(workspace, id=new_id(TRIAL))
        message = Message(PROMPT, pin, "edit", mode=mode, verify=check)
        result = await self.host.turns.send(task, message, budget=_BUDGET)
        await self.host.turns.rest(task.id)
        receipts = list(self.host.record.receipts(ReceiptFilter(task=task.id)))[::-1]
        return Trial(
            mode,
            result.status,
            result.error,
            result.route,
            result.seconds,
            round(sum(receipt.latency_ms or 0 for receipt in receipts), 2),
            result.changed_files,
            self.model.asked,
            receipts,
        )


@asynccontextmanager
async def set_up(users: Settings, selectors: Selectors) -> AsyncIterator[Rig]:
    """Of the user's settings, only the choice of selector comes along."""
    with _throwaway_home() as folder, ScriptedModel() as model:
        async with unattended_host(selectors) as host:
            hosted = msgspec.to_builtins(users.selector.hosted)
            entries: dict[tuple[str, ...], object] = {
                ("models", name): {"base_url": model.url, "model": f"scripted-{name}", "tier": tier}
                for name, tier in TIERS.items()
            }
            host.settings.update(
                {
                    **entries,
                    **{("selector", "hosted", key): value for key, value in hosted.items()},
                    ("selector", "backend"): users.selector.backend,
                    ("permissions", "allow"): [CHECK],
                }
            )
            rig = Rig(host, model, folder)
            model.play(SCRIPT)
            await rig.run("normal")  # or the first mode's time would include every import
            yield rig


@contextmanager
def _throwaway_home() -> Iterator[Path]:
    weights, before = data_folder("models"), os.environ.get("TILLER_HOME")
    with tempfile.TemporaryDirectory(prefix="tiller-lab-") as name:
        os.environ["TILLER_HOME"] = os.path.join(name, "data")
        try:
            (data_folder() / "models").symlink_to(weights)
            yield Path(name)
        finally:
            del os.environ["TILLER_HOME"]
            os.environ.update({} if before is None else {"TILLER_HOME": before})
