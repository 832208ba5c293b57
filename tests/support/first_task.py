"""A user's first task in the window. An installed Tiller's Python runs this, with the bare
environment of Finder, no network, and a disk like APFS at /1.

Usage: first_task.py SCREENSHOT_FOLDER
"""

import shlex
import shutil
import sys
import traceback
from pathlib import Path

from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QApplication, QDialog

import tiller
from model_server import ScriptedModel
from real_agents import recipe
from support import broken_project
from support.real_agents import INSTALL, is_isolated
from support.window import Driver, wait_for
from tiller_app.cli.main import main
from tiller_app.window import launch

PROJECT = Path("/1/Café Shop")
SCREENSHOTS = Path(sys.argv[1])


def set_up_agents(model_url):
    """Node, the agents and their keys are known to the login shell alone."""
    lines = [f'export PATH="{INSTALL}/node/bin:{INSTALL}/node_modules/.bin:$PATH"']
    for agent in ("claude", "qwen"):
        _, variables = recipe(agent, INSTALL, model_url, Path.home())
        del variables["PATH"]
        lines += [f"export {name}={shlex.quote(value)}" for name, value in variables.items()]
    with (Path.home() / ".zshrc").open("a") as file:
        file.write("\n".join(lines))


def work(ui):
    before = (PROJECT / "totals.py").read_text()
    ui.window.resize(1400, 900)  # wide enough for the side pane, whatever the screen
    ui.see("Local selector ready")
    ui.send(broken_project.PROMPT)
    ui.click("Allow once", seconds=90)
    result = ui.result(seconds=90)
    assert (result.status, result.route) == ("done", "claude#high")
    assert result.changed_files == ["totals.py"]
    pane = ui.page.conversation.pane
    ui.see("(1 - discount)", pane)
    assert broken_project.passes(PROJECT)
    ui.window.grab().save(str(SCREENSHOTS / "edit.png"))

    ui.click("Undo turn", pane)
    dialog = wait_for(lambda: [d for d in ui.window.findChildren(QDialog) if d.isVisible()])[0]
    ui.click("Undo", dialog)
    ui.see("Undid turn 1 in totals.py", ui.chat)
    assert (PROJECT / "totals.py").read_text() == before

    ui.open_route_receipt()
    ui.see("Claude Code · high: the best value", ui.window.decisions)
    wait_for(lambda: ui.window.decisions.table.ids)
    ui.window.grab().save(str(SCREENSHOTS / "receipt.png"))
    assert not ui.window.banner.isVisible(), ui.words(ui.window.banner)


def open_and_work(*arguments, open_window=launch.open_window, **options):
    def run():
        try:
            work(Driver(window))
            print("All was seen.")
        except BaseException:
            traceback.print_exc()
            print(Driver(window).words(), file=sys.stderr)
        QApplication.exit()

    window = open_window(*arguments, **options)
    QTimer.singleShot(0, run)
    return window


if __name__ == "__main__":
    assert is_isolated() and tiller.__file__.startswith(sys.prefix) and not shutil.which("node")
    PROJECT.mkdir()
    broken_project.create(PROJECT)
    with ScriptedModel(broken_project.SCRIPT) as model:
        set_up_agents(model.url)
        launch.open_window, sys.argv = open_and_work, ["tiller", str(PROJECT).lower()]
        sys.exit(main())
