"""What real models have their agents do, against every real agent on a scripted model.

`TILLER_ONLY=claude,plan,cancel` narrows it to those agents, those behaviours, or both.
"""

import os
import sys
import tempfile
import traceback
from collections.abc import Iterator
from pathlib import Path

from measure import AGENTS, KIT, Row, offline, report


def run() -> Iterator[Row]:
    if sys.platform == "linux" and AGENTS.is_dir():
        yield from offline(__file__)
    else:
        yield Row("Behaviours of real agents", "", "needs Linux and the agents", None)


def _rows(folder: str) -> Iterator[Row]:
    sys.path[:0] = [str(KIT), str(KIT.parent)]
    import pytest

    import real_agents
    from support.behaviours import BEHAVIOURS, Absent, Trial

    only = os.environ.get("TILLER_ONLY", "").split(",")
    names = [name for name in real_agents.AGENTS if name in only] or sorted(real_agents.AGENTS)
    for what in [what for what in BEHAVIOURS if what in only] or BEHAVIOURS:
        for name in names:
            with (
                tempfile.TemporaryDirectory(dir=folder) as made,
                pytest.MonkeyPatch.context() as patch,
            ):
                root = Path(made).resolve()
                for part in ("project", "data"):
                    (root / part).mkdir()
                patch.setenv("TILLER_HOME", str(root / "data"))
                patch.setenv("PYTHON_KEYRING_BACKEND", "keyring.backends.fail.Keyring")
                patch.setenv("TILLER_LOCAL_SERVERS", "")
                holds: bool | None
                try:
                    BEHAVIOURS[what](Trial(name, root / "project", root / "user", patch))
                    said, holds = "yes", True
                except Absent:
                    said, holds = "the agent has none", None
                except Exception as error:
                    traceback.print_exc()
                    said, holds = " ".join(f"no: {error}".split())[:200], False
            yield Row(f"{name}: {what}", "works", said, holds)


if __name__ == "__main__":
    report(_rows(sys.argv[1]))
