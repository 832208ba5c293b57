"""A task from its plan to its merged pull request, in the window, with Claude Code and Codex.

`Loop.play` yields the name of each screen on the way, which packaging/pictures saves.
"""

import json
import sys
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QCheckBox, QLineEdit, QPlainTextEdit

from model_server import Call, Run, Say, Write
from support import gh, scenarios
from support.folders import git, plant, repository
from support.real_agents import use_agents
from support.window import click_link, place_of, wait_for
from tiller_app.window.chat.plan_card import PlanCard

TOTALS = '''\
"""What an invoice comes to."""

from decimal import Decimal

CENT = Decimal("0.01")


def total(amounts, discount):
    parts = [round(a * (1 - discount), 2) for a in amounts]
    return sum(parts)


def with_tax(net, rate):
    return (net * (1 + rate)).quantize(CENT)
'''
TEST = """\
import unittest
from decimal import Decimal

from billing.totals import total


class Totals(unittest.TestCase):
    def test_discount(self):
        amounts = [Decimal("0.99")] * 3
        self.assertEqual(total(amounts, Decimal("0.5")), Decimal("1.48"))
"""


class Billing:
    """A project, and what is said and done in it."""

    file, line = "billing/totals.py", 9
    check = "python3 -B -m unittest"
    title = "Round invoice totals once"
    prompt = "Totals are a cent off when a discount applies. test_discount shows it."
    plan = (
        "1. Sum the amounts before the discount, in `billing/totals.py:9`\n"
        "2. Round once, half to even"
    )
    added_step = "3. Note it in the changelog"
    old = "    parts = [round(a * (1 - discount), 2) for a in amounts]\n    return sum(parts)\n"
    new = "    net = sum(amounts) * (1 - discount)\n    return net.quantize(CENT)\n"
    notes = "CHANGES.md", "# Changes\n\n- Totals are rounded once, after the discount.\n"
    answer = "`totals.py:9` rounded each line before the sum. It now rounds once, on the total."
    comment, mend = "An empty invoice sums to an int here.", ("(amounts)", "(amounts, Decimal(0))")
    upstream = "round(a * (1 - discount), 2)", "round(a - a * discount, 2)"
    message = "Round invoice totals once\n\nRounding each line put totals a cent off."
    remark = "Please say in the changelog that old invoices keep their totals."
    addendum = "- Invoices that were already sent keep their totals."

    def create(self, folder):
        files = {self.file: TOTALS, "billing/__init__.py": "", "README.md": "# Billing\n"}
        repository(folder, files | {"tests/__init__.py": "", "tests/test_totals.py": TEST})


def settle_in(user, model, monkeypatch):
    """A user with two agents, git, gh and a shell. Returns the file of gh's pull requests."""
    use_agents(monkeypatch, ["claude", "codex"], model.url, user)
    monkeypatch.setenv("SHELL", "/bin/bash")
    (user / "bin/python3").symlink_to(Path(sys.executable).resolve())
    identity = "[user]\nname = test\nemail = test@example.invalid\n"
    shell = f'PS1="\\[\\e[36m\\]$ \\[\\e[m\\]" PATH="{user}/bin:$PATH"\n'
    plant(user, {".gitconfig": identity, ".bashrc": shell, ".bash_profile": shell})
    return gh.install(user / "gh", monkeypatch)


def tick(ui, name):
    def box():
        boxes = (box for box in ui.window.findChildren(QCheckBox) if box.isVisible())
        return next((box for box in boxes if name in box.text() + box.accessibleName()), None)

    def is_allowed():
        listings = ui.core(lambda core: core.host.routes.catalog.listings("ask"))
        return any(row.allowed and row.offer.label == name for row in listings)

    wait_for(box).click()
    wait_for(is_allowed)


def dialog():
    return wait_for(QApplication.activeModalWidget)


class Loop:
    def __init__(self, ui, model, story, project, github):
        self.ui, self.model, self.story = ui, model, story
        self.project, self.github = project, github
        model.title = story.title
        self.remote = project.with_name("remote.git")

    def play(self):
        git(self.project, "clone", "-q", "--bare", ".", self.remote)
        git(self.project, "remote", "add", "origin", self.remote)
        yield from self.set_up()
        yield from self.plan()
        yield from self.build()
        yield from self.try_it()
        yield from self.review()
        yield from self.update()
        yield from self.open_pull_request()
        yield from self.answer_the_review()
        yield from self.merge()

    def set_up(self):
        ui = self.ui
        ui.see("Claude Code")
        yield "first-launch"
        tick(ui, "Claude Code")
        tick(ui, "Codex")
        ui.click("Done")
        ui.page.start.worktree.box.click()
        ui.choose(ui.composer.more, "Set a check…")
        ui.composer.check.box.setText(self.story.check)
        ui.click("Save")
        wait_for(lambda: ui.composer.check.command)
        assert ui.window.focusWidget() is ui.composer.box

    def plan(self):
        ui = self.ui
        self._script(*scenarios.plan("claude", self.story.plan, enter=False))
        ui.click("Plan first")
        ui.type(self.story.prompt)
        wait_for(lambda: ui.composer.foresight.pick)
        yield "prompt"
        ui.click("Send")
        wait_for(lambda: ui.page.task and ui.buttons("Build with"), 120)
        assert not git(self.folder, "status", "--porcelain")
        yield "plan"
        card = next(row for row in ui.chat.rows.values() if isinstance(row, PlanCard))
        ui.click("Edit", card)
        card.findChild(QPlainTextEdit).appendPlainText(self.story.added_step)
        yield "plan-edited"

    def build(self):
        ui, story, file = self.ui, self.story, str(self.folder / self.story.file)
        self._script(
            Call("Read", {"file_path": file}),
            Call("Edit", {"file_path": file, "old_string": story.old, "new_string": story.new}),
            Write(str(self.folder / story.notes[0]), story.notes[1]),
            Say(story.answer),
        )
        ui.click("Build")
        wait_for(lambda: ui.buttons("Allow edits"), 120)
        assert story.old in self.text and story.added_step in self.told
        yield "permission"
        ui.click("Allow edits")
        result = self._finish()
        assert result.route.startswith("claude")
        assert set(result.changed_files) == {story.file, story.notes[0]}
        assert "Build this version" not in ui.words(ui.chat)
        yield "built"
        click_link(ui, Path(file).name)
        files = ui.page.conversation.pane.files
        wait_for(lambda: files.view.marked == range(story.line - 1, story.line))
        yield "file"

    def review(self):
        ui, story = self.ui, self.story
        changes = ui.page.conversation.pane.changes
        changes.choose(ui.page.task, "base", story.file)
        ui.see("Against main")
        marks = [("+", str(story.line + n)) for n in (0, 1)]
        start, end = (wait_for(lambda at=at: place_of(changes.list, at)) for at in marks)
        QTest.mousePress(changes.list, Qt.MouseButton.LeftButton, pos=start)
        QTest.mouseMove(changes.list, end)
        QTest.mouseRelease(changes.list, Qt.MouseButton.LeftButton, pos=end)
        QTest.keyClicks(ui.window.focusWidget(), story.comment)
        yield "comment"
        mended = self.text.replace(*story.mend)
        self._script(Write(str(self.folder / story.file), mended), Say("That case is covered now."))
        self._pin("Codex")
        assert self._after("Send 1 comment").route.startswith("codex")
        assert self.text == mended
        wait_for(lambda: any("2 files" in line.detail for line in ui.window.sidebar.tasks.lines))
        assert f"lines {story.line}–{story.line + 1}" in self.told and story.comment in self.told

    def try_it(self):
        ui, panel = self.ui, self.ui.page.terminal
        ui.click("Changes")
        ui.click("Run")
        field = wait_for(lambda: panel.findChild(QLineEdit))
        field.setText("python3 -m http.server -b 127.0.0.1 $PORT")
        yield "run-command"
        ui.click("Save and Run")
        wait_for(lambda: panel.current and "Serving HTTP" in panel.current.view.model.text())
        server = panel.current
        yield "run"
        panel.new_shell()
        shell = panel.current.view
        wait_for(lambda: "$" in shell.model.text())
        QTest.keyClicks(shell, "git status --short")
        QTest.keyClick(shell, Qt.Key.Key_Return)
        wait_for(lambda: f"M {self.story.file}" in shell.model.text())
        assert server.is_running
        yield "terminal"

    def update(self):
        ui, story, mine = self.ui, self.story, self.text
        theirs = (self.project / story.file).read_text().replace(*story.upstream)
        plant(self.project, {story.file: theirs, "NOTICE": "Upstream's.\n"})
        git(self.project, "add", ".")
        git(self.project, "commit", "-qm", "Change the same line")
        git(self.project, "push", "-q", "origin", "main")
        ui.choose(ui.page.landing.more, "Update from main")
        ui.see(f"conflicts with main in {story.file}")
        yield "conflict"
        self._script(Write(str(self.folder / story.file), mine), Say("I kept this task's lines."))
        self._after("Have the agent resolve it")
        assert self.text == mine and (self.folder / "NOTICE").exists()
        yield "resolved"

    def open_pull_request(self):
        ui, story = self.ui, self.story
        yield from self._commit("Open pull request", story.message, "commit")
        self._in_sidebar("#212 · open")
        (pull,) = gh.pulls(self.github)
        assert (pull["title"], pull["base"]) == (story.message.partition("\n")[0], "main")
        pushed = git(self.remote, "diff", "--name-only", f"main..{pull['head']}").decode().split()
        assert set(pushed) == {story.file, story.notes[0]}
        self._report(lint="FAILURE")
        ui.click("#212")
        ui.see(story.remark, dialog())
        self._in_sidebar("#212 · checks fail")
        yield "checks"

    def answer_the_review(self):
        ui, story = self.ui, self.story
        notes = Write(str(self.folder / story.notes[0]), f"{story.notes[1]}{story.addendum}\n")
        self._script(Run("git status"), notes, Say("The changelog says so now."))
        self._after("Send all to the agent")
        assert story.remark in self.told
        yield "answered"
        ui.choose(ui.page.landing.more, "Push to #212")
        yield from self._commit("Push", "Say what becomes of earlier data", "push")
        (pull,) = gh.pulls(self.github)
        assert (
            story.addendum in git(self.remote, "show", f"{pull['head']}:{story.notes[0]}").decode()
        )

    def merge(self):
        (pull,) = gh.pulls(self.github)
        tip = git(self.remote, "rev-parse", pull["head"]).decode().strip()
        git(self.remote, "update-ref", "refs/heads/main", tip)
        self._report(lint="SUCCESS", state="MERGED", headRefOid=tip)
        self.ui.core(lambda core: core.host.landing.refresh_all())
        self._in_sidebar("#212 merged")
        git(self.project, "pull", "-q", "--ff-only", "origin", "main")
        assert (self.project / self.story.file).read_text() == self.text
        yield "merged"

    @property
    def folder(self):
        return Path(self.ui.page.task.workspace)

    @property
    def text(self):
        return (self.folder / self.story.file).read_text()

    @property
    def told(self):
        """The last request that the model got."""
        bodies = [request.body for request in self.model.requests if not request.side]
        return json.dumps(bodies[-1], ensure_ascii=False)

    def _script(self, *steps):
        assert not self.model.remaining
        self.model.remaining.extend(steps)

    def _after(self, button):
        turn = self.ui.transcript.prompts + 1
        self.ui.click(button)
        return self._finish(turn)

    def _finish(self, turn=None):
        result = self.ui.result(turn, seconds=120)
        assert result.status == "done", result
        return result

    def _commit(self, verb, message, screen):
        self._script(Say(f"<commit>{message}</commit>"))
        if not QApplication.activeModalWidget():
            self.ui.click(verb)
        wait_for(lambda: dialog().message.toPlainText() == message, 60)
        yield screen
        self.ui.click(verb, dialog())
        wait_for(lambda: not QApplication.activeModalWidget())

    def _report(self, lint, **pull):
        checks = [{"name": "tests", "conclusion": "SUCCESS"}, {"name": "lint", "conclusion": lint}]
        place = {"path": self.story.notes[0], "line": 3}
        remark = {"user": {"login": "reviewer"}, "body": self.story.remark, **place}
        gh.change(self.github, {"statusCheckRollup": checks, **pull}, lines=[remark])

    def _in_sidebar(self, words):
        wait_for(lambda: any(line.detail == words for line in self.ui.window.sidebar.tasks.lines))

    def _pin(self, agent):
        """Its entry has a submenu once its models are known."""
        actions = self.ui.menu(self.ui.composer.route)
        (actions.get(f"{agent} > Its default model") or actions[agent]).trigger()
