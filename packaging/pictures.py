"""Takes the pictures of the README and the manual: `python packaging/pictures.py [SCENE...]`.

The window is the real one, and so are Claude Code and Codex, on a scripted model with no network.
It needs Linux, the agents of tests/kit/install.sh, and the fonts Inter and JetBrains Mono.
"""

import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
sys.path[:0] = [str(ROOT / "tests"), str(ROOT / "tests/kit")]

import pytest  # noqa: E402
from PySide6.QtWidgets import QApplication  # noqa: E402

from conftest import MODEL_CACHE  # noqa: E402 (it also keeps Tiller from the keychain)
from model_server import Call, Say, ScriptedModel  # noqa: E402
from support import broken_project, teams  # noqa: E402
from support.real_agents import ISOLATE, is_isolated  # noqa: E402
from support.terminal import configure, tiller  # noqa: E402
from support.whole_loop import Billing, Loop, dialog, settle_in, tick  # noqa: E402
from support.window import opened, pause, wait_for  # noqa: E402
from tiller_app.window.task.authored_form import StartForm  # noqa: E402

SETTLING_MS = 2000


@contextmanager
def new_user():
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        user = Path(folder).resolve()
        (home := user / ".tiller").mkdir()
        MODEL_CACHE.mkdir(parents=True, exist_ok=True)
        (home / "models").symlink_to(MODEL_CACHE)
        patch.setenv("TILLER_HOME", str(home))
        yield user, patch


@contextmanager
def window(create, *settings, size=(1360, 820)):
    """On ~/code/billing, which `create` fills."""
    with new_user() as (user, patch), ScriptedModel([]) as model:
        (project := user / "code/billing").mkdir(parents=True)
        create(project)
        configure(user / ".tiller", *settings)
        github = settle_in(user, model, patch)
        with opened(project, size=size) as ui:
            ui.window.menuBar().hide()  # a Mac has it at the top of the screen
            ui.see("Local selector ready")
            yield ui, model, project, github


def save(widget, name):
    widget.activateWindow()
    pause(SETTLING_MS)
    widget.grab().save(str(ROOT / f"docs/images/{name}.png"))


def loop():
    story = Billing()
    with window(story.create, size=(1600, 960)) as (ui, model, project, github):
        for screen in Loop(ui, model, story, project, github).play():
            if screen == "comment":
                save(ui.window, "review")
            elif screen in ("commit", "checks"):
                save(dialog(), screen)
            elif screen == "merged":
                ui.core(lambda core: core.host.settings.update({("theme",): "dark"}))
                save(ui.window, screen)


def first_task():
    with window(broken_project.create) as (ui, model, project, _):
        tick(ui, "Claude Code")
        tick(ui, "Codex")
        save(ui.window, "agents")
        ui.click("Done")
        file = {"file_path": str(project / "totals.py")}
        edit = {"old_string": "1 + discount", "new_string": "1 - discount"}
        answer = Say("`totals.py:2` added the discount. It now takes it off.")
        model.title = "Fix discounted totals"
        model.remaining.extend([Call("Read", file), Call("Edit", file | edit), answer])
        ui.send(broken_project.PROMPT)
        wait_for(lambda: ui.buttons("Allow once"), 120)
        save(ui.window, "request")
        ui.click("Allow once")
        ui.result()
        save(ui.window, "changes")
        ui.click("Undo turn")
        save(dialog(), "undo")
        ui.click("Undo", dialog())
        ui.see("Undone")
        ui.click("Why")
        ui.click("Receipt")
        save(ui.window, "receipt")


def lanes():
    crew = teams.agent(
        Fix=[teams.say("The parser now takes two-digit years.")],
        speed=[teams.say("Most of the time goes into one query for each row."), teams.HANG],
        update=[teams.write("README.md", "# Billing\n\nInvoices and their totals.\n")],
    )
    with window(Billing().create, crew, size=(1100, 820)) as (ui, *_):
        ui.send("/multitask 3 Fix the date parser; speed up the export; update the README")
        wait_for(lambda: ui.buttons("Allow"))
        ui.see("two-digit years")
        save(ui.window, "lanes")


def authored():
    with window(Billing().create) as (ui, _, project, _):
        failed = subprocess.run(Billing.check, shell=True, cwd=project, capture_output=True)
        (project / "log.txt").write_bytes(failed.stderr.replace(bytes(project) + b"/", b""))
        ui.window.run("authored_task")
        form = wait_for(lambda: ui.window.findChild(StartForm))
        wait_for(form.save_button.isEnabled)
        ui.choose(form.task, "Repository diagnosis")
        wait_for(lambda: form.inputs.get("log"))[1].setText("log.txt")
        ui.click("Run", form)
        wait_for(lambda: ui.page.task)
        ui.result(seconds=120)
        save(ui.window, "authored")


SCENES = {scene.__name__: scene for scene in (loop, first_task, lanes, authored)}

if __name__ == "__main__":
    if not is_isolated():
        with new_user():
            tiller("selector", "install").check_returncode()
        sys.exit(subprocess.run([ISOLATE, sys.executable, *sys.argv]).returncode)
    os.environ["QT_QPA_PLATFORM"] = "offscreen"
    application = QApplication([])
    for name in sys.argv[1:] or SCENES:
        SCENES[name]()
