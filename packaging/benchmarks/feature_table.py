"""Each feature's seeded input, at three sizes, and how each interface is asked to use it."""

import json
import random
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from place import HERE, Place, markdown
from receipts import fill

from support.folders import plant
from tiller.store.receipts import ReceiptStore

IDLE = HERE / "authored_tasks/idle.py"
Request = tuple[str, dict[str, object]]


@dataclass(frozen=True)
class Feature:
    what: str  # with {} for the size
    sizes: tuple[int, int, int]  # small, large, and ten times that
    prepare: Callable[[Place, int], object] = lambda place, size: None
    words: Callable[[int], list[str]] | None = None  # of the `tiller` command
    request: Callable[[int], Request] | None = None  # to `tiller acp`
    scene: str = ""  # of feature_probe.py
    uses_up: bool = False  # its input, so each run needs a new one


def prose(characters: int) -> str:
    blocks = markdown(characters)
    return "".join(next(blocks) for _ in range(characters // 80))[:characters]


def team_prompt(lanes: int) -> str:
    return f"/multitask {lanes} Review these:" + "".join(f"\n- module {n}" for n in range(lanes))


def _turn(what: str, sizes: tuple[int, int, int], prompt: str, **more: Any) -> Feature:
    return Feature(
        what,
        sizes,
        words=lambda size: ["run", prompt.format(size)],
        request=lambda size: _prompt(prompt.format(size)),
        scene=f"turn:{prompt}",
        **more,
    )


def _prompt(text: str, *parts: dict[str, object]) -> Request:
    return "session/prompt", {"prompt": [{"type": "text", "text": text}, *parts]}


def _repository(place: Place, files: int) -> None:
    """With its first checkpoint, which `checkpoint` times."""
    plant(place.work, {f"more/{n // 50}/{n}.py": f"value = {n}\n" for n in range(files)})
    place.tiller("run", "Say hello", "--route", "flood")


def _ignored(place: Place, files: int) -> None:
    plant(place.work, {".gitignore": "more/\n"})
    _repository(place, files)


def _deny_rules(place: Place, count: int) -> None:
    rules = json.dumps([f"Bash(tool{n} drop:*)" for n in range(count)])
    with (place.home / "config.toml").open("a") as settings:
        settings.write(f"[permissions]\ndeny = {rules}\n")


def _own_session(place: Place, turns: int) -> None:
    place.log.with_name("own-turns").write_text(str(turns))


def _worktree(place: Place, files: int) -> None:
    made = place.tiller("run", f"Write. files={files}", "--route", "flood", "--worktree", "--json")
    place.task = json.loads(made.splitlines()[-1])["task"]


def _long_task(place: Place, turns: int) -> None:
    place.store_tasks(1, turns)


def _many_tasks(place: Place, tasks: int) -> None:
    place.store_tasks(tasks, 1)


def _changed_files(place: Place, files: int) -> None:
    place.store_tasks(1, 1)
    place.tiller("run", f"Write notes. files={files}", "--task", "t0", "--route", "flood")


def _record(place: Place, receipts: int) -> None:
    with place.entered():
        fill(store := ReceiptStore(), receipts)
        store.database.close()


def _skills(place: Place, count: int) -> None:
    """And the built-in agent, whose they are. Its model is never called."""
    words, chance = prose(5000).split(), random.Random(count)
    for number in range(count):
        about = json.dumps(" ".join(chance.choices(words, k=20)))
        text = f"---\nname: skill-{number}\ndescription: {about}\n---\n{prose(1000)}"
        plant(place.home, {f"skills/skill-{number}/SKILL.md": text})
    (place.home / "config.toml").write_text(
        '[models.m]\nmodel = "x"\nbase_url = "http://127.0.0.1:9/v1"\n'
    )


def _notes(place: Place, kilobytes: int) -> None:
    (place.work.parent / "notes.md").write_text(prose(kilobytes * 1000))


def _embedded(kilobytes: int) -> Request:
    resource = {"uri": "file:///notes.md", "text": prose(kilobytes * 1000)}
    return _prompt("Sum it up", {"type": "resource", "resource": resource})


TURNS, TASKS, RECEIPTS = (2, 200, 2000), (5, 500, 5000), (50, 2500, 25_000)
FEATURES = {
    "reply": _turn("a turn that streams {} chunks", (10, 10_000, 100_000), "Explain. chunks={}"),
    "edits": _turn("a turn that writes {} files", (1, 200, 2000), "Write. files={}", uses_up=True),
    "repository": _turn("a turn among {} files", (10, 2000, 20_000), "Hello", prepare=_repository),
    "ignored": _turn("a turn among {} ignored files", (10, 1000, 10_000), "Hi", prepare=_ignored),
    "rules": _turn("a turn under {} deny rules", (2, 50, 500), "commands=20", prepare=_deny_rules),
    "output": _turn("a turn of {} commands that print a key", (1, 100, 1000), "Go. commands={}"),
    "plan": Feature(
        "a plan of {} chunks",
        (10, 500, 5000),
        words=lambda size: ["run", f"Plan it. chunks={size}", "--plan"],
    ),
    "import": Feature(
        "import a session of {} turns",
        TURNS,
        _own_session,
        lambda _: ["tasks", "import", "own", "--route", "flood"],
        uses_up=True,
    ),
    "apply": Feature(
        "apply a worktree with {} changed files",
        (1, 200, 2000),
        _worktree,
        lambda _: ["tasks", "apply", "{task}", "--yes"],
        uses_up=True,
    ),
    "crowd": _turn("a turn beside {} earlier tasks", TASKS, "Hello", prepare=_many_tasks),
    "history": Feature(
        "open a task of {} turns",
        TURNS,
        _long_task,
        lambda _: ["tasks", "show", "t0"],
        lambda _: ("session/load", {"sessionId": "t0"}),
        "history",
    ),
    "handover": Feature(
        "hand a task of {} turns to a new agent",
        TURNS,
        _long_task,
        lambda _: ["run", "Go on", "--task", "t0"],
        scene="handover",
        uses_up=True,
    ),
    "fork": Feature(
        "fork a task of {} turns",
        TURNS,
        _long_task,
        lambda _: ["tasks", "fork", "t0"],
        None,
        "fork",
    ),
    "markdown": Feature(
        "export a task of {} turns", TURNS, _long_task, lambda _: ["tasks", "export", "t0"]
    ),
    "list": Feature(
        "list {} tasks",
        TASKS,
        _many_tasks,
        lambda _: ["tasks", "list"],
        lambda _: ("session/list", {}),
        "listing",
    ),
    "search": Feature(
        "the first search, which indexes {} tasks",
        TASKS,
        _many_tasks,
        lambda _: ["tasks", "search", "parser"],
        scene="search",
        uses_up=True,
    ),
    "undo": Feature(
        "review and undo {} changed files",
        (1, 200, 2000),
        _changed_files,
        lambda _: ["tasks", "undo", "t0"],
        scene="undo",
        uses_up=True,
    ),
    "receipts": Feature(
        "view and export {} receipts",
        RECEIPTS,
        _record,
        lambda _: ["decisions", "export", "--format", "csv"],
        scene="receipts",
    ),
    "verify": Feature("verify {} receipts", RECEIPTS, _record, lambda _: ["decisions", "verify"]),
    "team": Feature(
        "a team of {} lanes",
        (1, 3, 12),  # twelve is the most that a team can have
        words=lambda lanes: ["run", team_prompt(lanes)],
        request=lambda lanes: _prompt(team_prompt(lanes)),
        scene="team",
    ),
    "skills": Feature(
        "offer {} skills",
        (2, 150, 1500),
        _skills,
        lambda _: ["skills"],
        lambda _: ("available_commands_update", {}),
        "skills",
    ),
    "authored": Feature(
        "an authored task of {} steps",
        (1, 15, 150),
        words=lambda steps: [
            *("task", "run", str(IDLE), "--goal", "Read each page"),
            *("--inputs", json.dumps({"steps": steps, "options": 5})),
        ],
        scene="authored",
    ),
    "attachment": Feature(
        "a turn with {} kB of attached text",
        (1, 25, 250),
        _notes,
        lambda _: ["run", "Sum it up", "--attach", "../notes.md"],
        _embedded,
        "attachment",
    ),
}
