"""The Changes tab: a scope, its diffs, and what can be done with them."""

import os
from functools import partial

from PySide6.QtCore import QEvent, Qt, Signal
from PySide6.QtWidgets import QFrame, QMenu, QStackedWidget, QWidget

from tiller.base.formatting import counted
from tiller.host.review import FileDiff, Hunk, LoadedReview, Review, Scope
from tiller.model.events import Event, Opinion, Prompt, Result, Undone
from tiller.model.task import Task
from tiller_app import wording
from tiller_app.window.bridge import Bridge
from tiller_app.window.memory import Memory
from tiller_app.window.review.comments import OPENING, Comment, KeptNotes, as_prompt
from tiller_app.window.review.diff_list import DiffList
from tiller_app.window.review.file_list import by_folder
from tiller_app.window.review.source import ReviewClock, ReviewSource
from tiller_app.window.rows.documents import visible
from tiller_app.window.widgets.buttons import Button, IconButton, MenuButton, add_action
from tiller_app.window.widgets.layouts import STRETCH, Divider, add, column, row
from tiller_app.window.widgets.list_beside import ListBeside
from tiller_app.window.widgets.path_list import PathList
from tiller_app.window.widgets.text import ElidedLabel, Label, Pill

LISTED_TURNS = 30
_SCOPES: dict[Scope, tuple[str, str]] = {  # each one's name, and what it says when empty
    "turn": ("This turn", "Files appear here as the agent changes them."),
    "task": ("This task", "This task has left no file changed."),
    "uncommitted": ("All uncommitted", "Everything is committed."),
    "base": ("Against the base branch", "Nothing differs from the base branch."),
}
_SEEN_OR_NOT = (
    QEvent.Type.Show,
    QEvent.Type.Hide,
    QEvent.Type.WindowActivate,
    QEvent.Type.WindowDeactivate,
)


class ChangesPane(QWidget):
    counted = Signal()  # the number of files may have changed
    prompted = Signal(str)  # the comments, for the agent
    file_opened = Signal(str, int)  # a path and a line

    def __init__(self, bridge: Bridge) -> None:
        super().__init__()
        self._bridge = bridge
        self._loaded: LoadedReview | None = None
        self._wanted_path = ""
        self._is_in_view = False
        self._memory = Memory()
        self._notes = KeptNotes(bridge, self._show_comments)
        self._clock = ReviewClock(bridge)
        self.source = ReviewSource(bridge, self)
        self.list = DiffList(bridge)
        self.paths = PathList("List of changed files")
        self._layout_button = IconButton("columns-2", "", self._toggle_split)
        self.scope = MenuButton("", self._list_scopes)
        self._added, self._removed = ElidedLabel(role="good"), ElidedLabel(role="bad")
        self._undone = Pill("undone", "warning")
        self._undo = Button("Undo turn", self.undo, "quiet")
        self._taken_back, self._strip = ElidedLabel(role="small"), QFrame()
        self._nothing = Label(role="muted", wrap=True)
        self._nothing.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self._nothing.setMargin(40)
        self._middle = QStackedWidget()
        self._beside = ListBeside("List the changed files", self.paths, self._middle)
        self._hint, self._foot = ElidedLabel(role="small"), QWidget()
        self.list.removed.connect(self._judge)
        self._send = Button("", self._send_comments, "primary")
        self._lay_out()
        self.source.loaded.connect(self._show)
        self._beside.insist(False)
        self._set_split(self._memory.text("diff") == "split")
        self.list.notes_changed.connect(self._keep_notes)
        self.list.filled.connect(self._show_paths)
        self.list.bar.valueChanged.connect(self._follow_scroll)
        self.paths.chosen.connect(self._go_to)
        self.list.revert_pressed.connect(self._revert)
        self.list.open_pressed.connect(self._open_file)
        bridge.memos_changed.connect(self._follow_base)
        bridge.events.connect(self._heard)

    def choose(self, task: Task | None, scope: Scope, path: str = "") -> None:
        """`path` is the file to show first."""
        if (task, scope) != (self.source.task, self.source.scope) or not task:
            workspace, id = (task.workspace, task.id) if task else ("", "")
            self.list.start_over(workspace, self._notes.of(id))
            self._show(None)
        self._wanted_path = path
        self.source.choose(task, scope)
        self._show_bar()

    def add_comments(self, task: str, comments: list[Comment]) -> None:
        """An agent's findings, say. The user can edit, remove and send them like their own."""
        kept = self._notes.of(task).comments
        known = {(comment.path, comment.text) for comment in kept}
        for comment in (each for each in comments if (each.path, each.text) not in known):
            comment.gap = 0
            kept.append(comment)
        self._notes.save(task)
        self._show_comments()

    def add_findings(self, task: str, opinions: list[Opinion]) -> None:
        comments = [
            Comment(
                each.path,
                " ",
                each.last_line,
                "",
                each.text,
                reach=each.last_line - each.line,
                author=opinion.label,
                finding=(opinion.id, each.number),
            )
            for opinion in opinions
            for each in opinion.findings
        ]
        self.add_comments(task, comments)

    def show_result(self, result: Result, path: str) -> None:
        results = self._loaded.history.results if self._loaded else []
        is_earlier = result in results[:-1]
        self.choose(self.source.task, results.index(result) + 1 if is_earlier else "turn", path)

    def undo(self, *, redo: bool = False) -> None:
        """The turn that is shown, if there is one."""
        from tiller_app.window.review.dialogs import UndoDialog

        if task := self.source.task:
            turn = self._loaded.review.turn if self._loaded and not redo else None
            redo = redo or self._is_undone
            UndoDialog(self._bridge, self, task, turn, redo=redo).open()

    @property
    def can_undo(self) -> bool:
        return self._undo.isEnabled() and not self._undo.isHidden()

    def event(self, event: QEvent) -> bool:
        if event.type() in _SEEN_OR_NOT:
            self._is_in_view = self.isVisible() and event.type() != QEvent.Type.Hide
            self.source.set_in_view(self._is_in_view)
            self._time_it()
        return super().event(event)

    @property
    def _is_undone(self) -> bool:
        loaded = self._loaded
        return bool(loaded and loaded.review.turn and loaded.history.undos_of(loaded.review.turn))

    def _lay_out(self) -> None:
        counts = self._added, self._removed, self._undone
        bar = row(self._beside.button, self.scope, *counts, STRETCH, spacing=6)
        add(bar, self._layout_button, self._undo)
        bar.setContentsMargins(10, 7, 12, 7)
        back = Button("Bring back", partial(self.undo, redo=True), "link")
        row(self._taken_back, STRETCH, back, on=self._strip, margins=(16, 0, 14, 8))
        self._middle.addWidget(self._nothing)
        self._middle.addWidget(self.list)
        foot = row(self._hint, STRETCH, self._send, margins=(16, 8, 12, 8))
        column(Divider(), foot, on=self._foot, spacing=0)
        self._foot.hide()
        parts = bar, self._strip, Divider(), self._beside, self._foot
        column(*parts, on=self, spacing=0).setStretch(3, 1)

    def _show(self, loaded: LoadedReview | None) -> None:
        self._loaded = loaded
        review = loaded.review if loaded else Review()
        is_idle = bool(loaded and not loaded.is_running)
        self.list.show_review(review, can_revert=is_idle and not self._is_undone)
        empty = _SCOPES.get(self.source.scope, ("", ""))[1]
        empty = "All of this turn has been reverted." if review.turn else empty
        self._nothing.setText(visible(loaded.problem) or empty if loaded else "")
        added = sum(file.added or 0 for file in review.files)
        removed = sum(file.removed or 0 for file in review.files)
        self._added.setText(f"+{added:,}" if review.files else "")
        self._removed.setText(f"−{removed:,}" if review.files else "")
        if loaded and self._wanted_path:
            self.list.show_file(self._wanted_path)
            self._wanted_path = ""
        self._show_bar()
        self._show_foot()
        self._time_it()
        self.counted.emit()

    def _show_bar(self) -> None:
        loaded, scope = self._loaded, self.source.scope
        turn = loaded.review.turn if loaded else None
        is_earlier = loaded and turn and (loaded.is_running or turn < len(loaded.history.results))
        is_numbered = is_earlier or isinstance(scope, int)
        self.scope.setText(f"Turn {turn or scope}" if is_numbered else _SCOPES[scope][0])
        if loaded and loaded.base and loaded.base.branch:
            self.scope.setText(f"Against {loaded.base.branch}")
        self._undone.setVisible(self._is_undone)
        self._undo.setText("Bring back" if self._is_undone else "Undo turn")
        self._undo.setVisible(bool(loaded and (turn or loaded.history.next_to_undo)))
        self._undo.setEnabled(bool(loaded and not loaded.is_running))
        last = loaded.history.events[-1] if loaded and loaded.history.events else None
        is_fresh = isinstance(last, Undone) and last.action != "redo"
        self._strip.setVisible(is_fresh and not self._is_undone)
        self._taken_back.setText(wording.describe(last) if isinstance(last, Undone) else "")

    def _show_foot(self) -> None:
        count, has_files = len(self._written_comments()), bool(self.list.files)
        is_idle = bool(self._loaded and not self._loaded.is_running)
        self._middle.setCurrentWidget(self.list if self.list.items else self._nothing)
        files = self.list.files.values()
        viewed = sum(file.state in self.list.notes.viewed for file in files)
        advice = "Click a line to comment, or drag along the numbers" if not count else ""
        progress = f"{viewed:,} of {len(files):,} viewed" if viewed else advice
        self._hint.setText(progress if has_files else "")
        self._send.setText(f"Send {counted(count, 'comment')}")
        self._send.setVisible(bool(count))
        self._send.setEnabled(is_idle)
        self._foot.setVisible(has_files or bool(count))

    def _time_it(self) -> None:
        task = self.source.task
        is_read = self._is_in_view and self.isActiveWindow() and self.list.files
        self._clock.run_for(task.id if task and is_read else None)

    def _list_scopes(self, menu: QMenu) -> None:
        def offer(words: str, scope: Scope) -> None:
            choose = partial(self.choose, self.source.task, scope)
            add_action(menu, words, choose, checked=scope == self.source.scope)

        for scope, (name, _) in _SCOPES.items():
            offer(name, scope)
        if (base := self._loaded and self._loaded.base) and base.choices:
            branches = menu.addMenu("Base branch")
            for branch in base.choices:
                choose = partial(self._choose_base, branch)
                add_action(branches, branch, choose, checked=branch == base.branch)
        menu.addSeparator()
        if history := self._loaded and self._loaded.history:
            for turn in reversed(history.changing_turns[-LISTED_TURNS:]):
                undone = ", undone" if history.undos_of(turn) else ""
                changed = wording.files_changed(len(history.results[turn - 1].changes))
                offer(f"Turn {turn}: {changed}{undone}", turn)

    def _choose_base(self, branch: str) -> None:
        assert self.source.task
        self._bridge.call(self._bridge.host.landing.choose_base, self.source.task.id, branch)

    def _follow_base(self) -> None:
        if self.source.scope == "base":
            self.source.load()

    def _written_comments(self) -> list[Comment]:
        return [comment for comment in self.list.comments if comment.text.strip()]

    def _send_comments(self) -> None:
        self.prompted.emit(as_prompt(self._written_comments()))

    def _heard(self, task: str, position: int, events: list[Event]) -> None:
        """The comments go only once their prompt is stored."""
        if isinstance(events[0], Prompt) and events[0].text.startswith(OPENING):
            for comment in self._notes.of(task).comments:
                self._judge(comment, agrees=bool(comment.text.strip()))
            self._notes.of(task).comments.clear()
            self._notes.save(task)
            self._show_comments()

    def _judge(self, comment: Comment, agrees: bool = False) -> None:
        if comment.finding:
            bridge, (review, number) = self._bridge, comment.finding
            bridge.call(bridge.host.opinions.judge, review, [number], agrees=agrees)

    def _keep_notes(self) -> None:
        if self.source.task:
            self._notes.save(self.source.task.id)
        self._show_paths()
        self._show_foot()

    def _show_paths(self) -> None:
        files, notes = self.list.files, self.list.notes
        self.paths.show_lines(by_folder(files.values(), notes.viewed, notes.comments))
        self._beside.insist(None if files else False)
        if not self.paths.current:
            self._follow_scroll()

    def _follow_scroll(self) -> None:
        self.paths.mark(self.list.path_in_view)

    def _go_to(self, path: str) -> None:
        self.list.show_file(path)
        self.paths.mark(path)  # the last files cannot reach the top

    def _toggle_split(self) -> None:
        self._set_split(not self.list.is_split)
        self._memory.keep(diff="split" if self.list.is_split else "unified")

    def _set_split(self, is_split: bool) -> None:
        self.list.set_split(is_split)
        other = ("rows-2", "Unified diff") if is_split else ("columns-2", "Split diff")
        self._layout_button.set(*other)

    def _show_comments(self) -> None:
        self.list.fill()
        self._show_foot()

    def _revert(self, file: FileDiff, hunk: Hunk | None) -> None:
        assert self.source.task
        self._bridge.call(self._bridge.host.review.revert, self.source.task.id, file, hunk)

    def _open_file(self, file: FileDiff, line: int) -> None:
        self.file_opened.emit(os.fsdecode(file.name) or file.path, line)
