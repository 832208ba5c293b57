"""The research task on Debian's manuals, served on loopback, beside the rule with no model.

TILLER_QUESTIONS narrows it to rows whose name, such as `local unseen git 5`, fits a pattern.
"""

import asyncio
import json
import os
import re
import subprocess
import sys
import time
import tomllib
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import NamedTuple

from authored_rig import Run, rig
from measure import MODELS, Row
from selector_rig import scratch_home

from support.loopback import running
from tiller.browser import installation

MANUALS = tomllib.loads(Path(__file__).with_name("research_questions.toml").read_text())
PICKS = {"local": "the readers", "hints": "words alone"}


class Played(NamedTuple):
    end: str  # right, wrong or missed
    steps: int
    seconds: float


class Files(SimpleHTTPRequestHandler):
    def log_message(self, *_) -> None:
        pass


def run() -> Iterator[Row]:
    if problem := installation.problem():
        yield Row("research", "", f"skipped: {problem}", None)
        return
    with scratch_home(), TemporaryDirectory() as workspace:
        played = asyncio.run(_play(workspace))
    for (pick, part), runs in played.items():
        ends, is_ours = [run.end for run in runs], pick == "local"
        right, wrong, seconds = ends.count("right"), ends.count("wrong"), [r.seconds for r in runs]
        yield Row(
            f"research, {part} questions, by {PICKS[pick]}",
            "75% right, none wrong" if is_ours else "",
            f"{right} of {len(runs)} right, {wrong} wrong; at most {max(r.steps for r in runs)} "
            f"steps; median {median(seconds):.0f} s, at most {max(seconds):.0f} s",
            right >= 0.75 * len(runs) and not wrong if is_ours else None,
        )


def _fetched(manual: dict) -> Path:
    folder = MODELS.parent / "tiller-manuals" / manual["package"]
    if not folder.exists():
        folder.parent.mkdir(exist_ok=True)
        with TemporaryDirectory() as scratch:
            subprocess.run(["apt-get", "download", manual["package"]], cwd=scratch, check=True)
            subprocess.run(["dpkg", "-x", next(Path(scratch).glob("*.deb")), folder], check=True)
    return folder / "usr/share/doc" / manual["folder"]


def _quote(ran: Run) -> str | None:
    """What it saved. With no model that is never `done`, and is scored as if it were."""
    saved = [Path(file) for file in ran.result.artifacts if file.endswith(".json")]
    is_answer = saved and (ran.result.status == "done" or ran.result.reason == "no_reader")
    claims = json.loads(saved[0].read_text())["claims"] if is_answer else []
    return next((f"{claim['heading']} | {claim['quote']}" for claim in claims), None)


def _end(question: dict, ran: Run) -> str:
    right = question.get("right")
    if (quote := _quote(ran)) is None:
        return "right" if not right and ran.result.status == "unresolved" else "missed"
    return "right" if right and re.search(right, quote) else "wrong"


async def _play(workspace: str) -> dict[tuple[str, str], list[Played]]:
    played = defaultdict(list)
    async with rig() as host:
        for pick, site in ((pick, site) for pick in PICKS for site in MANUALS):
            files = partial(Files, directory=_fetched(MANUALS[site]))
            with running(server := ThreadingHTTPServer(("127.0.0.1", 0), files)):
                inputs = {"url": f"http://127.0.0.1:{server.server_port}/index.html"}
                for number, question in enumerate(MANUALS[site]["questions"], 1):
                    part = "unseen" if MANUALS[site].get("unseen") else "seen"
                    name, began = f"{pick} {part} {site} {number}", time.monotonic()
                    if not re.search(os.environ.get("TILLER_QUESTIONS", ""), name):
                        continue
                    ran = await host.run(
                        "research", question["ask"], inputs, pick=pick, workspace=workspace
                    )
                    one = Played(_end(question, ran), ran.result.steps, time.monotonic() - began)
                    played[pick, part].append(one)
                    said = _quote(ran) or ran.result.error
                    print(name, *one, said, ran.trace, file=sys.stderr, flush=True)
    return played
