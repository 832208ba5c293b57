"""The Files tab, and what a click on a file's name leads to."""

from functools import partial
from pathlib import Path

from PySide6.QtCore import QEvent, QProcess, Qt, QTimer, Signal
from PySide6.QtGui import QHideEvent, QImage, QKeyEvent, QKeySequence, QShowEvent
from PySide6.QtWidgets import QStackedWidget, QWidget

from tiller.base.formatting import counted, size_in_words
from tiller.errors import TillerError
from tiller.host.files import MAX_VIEWED_BYTES, Contents
from tiller_app.window.bridge import Bridge
from tiller_app.window.commands import keys_of
from tiller_app.window.files.colouring import Colouring
from tiller_app.window.files.find_bar import FindBar
from tiller_app.window.files.picture import Picture, decode
from tiller_app.window.files.quick_open import QuickOpen
from tiller_app.window.files.text import Text
from tiller_app.window.files.text_view import TextView
from tiller_app.window.files.tree import FileTree
from tiller_app.window.rows.documents import visible
from tiller_app.window.rows.mentions import Mention
from tiller_app.window.widgets.buttons import IconButton
from tiller_app.window.widgets.layouts import STRETCH, Divider, column, row
from tiller_app.window.widgets.list_beside import ListBeside
from tiller_app.window.widgets.text import ElidedLabel, Label

FOLLOW_MS = 1000


class FilesPane(QWidget):
    needed = Signal()  # it has something to show

    def __init__(self, bridge: Bridge) -> None:
        super().__init__()
        self.contents: Contents | None = None
        self._bridge = bridge
        self._workspace: Path | None = None
        self._wanted: Mention | None = None  # the open file
        self._is_reading = False
        self.tree, self.view, self._picture = FileTree(bridge), TextView(), Picture()
        self.finder = FindBar(bridge, self.view)
        self._message = Label(role="muted", wrap=True)
        self._message.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self._message.setMargin(24)
        self._views = QStackedWidget()
        for view in (self._message, self.view, self._picture):
            self._views.addWidget(view)
        column(self.finder, self._views, on=(content := QWidget()), spacing=0).setStretch(1, 1)
        self._beside = ListBeside("Show the folders", self.tree, content)
        self._name, self._facts = ElidedLabel(role="mono"), ElidedLabel(role="small")
        self._find = IconButton("search", "Find in the file", self.finder.begin)
        self._edit = IconButton("pencil", "Open in your editor", self._open_in_editor)
        go = IconButton("file-search", "Go to a file", self.quick_open)
        go.setToolTip(f"Go to a file ({keys_of('quick_open')})")
        parts = self._beside.button, 6, self._name, 8, self._facts, STRETCH
        bar = row(*parts, go, self._find, self._edit, spacing=2, margins=(10, 8, 10, 8))
        column(bar, Divider(), self._beside, on=self, spacing=0).setStretch(2, 1)
        self._follower = QTimer(self, interval=FOLLOW_MS)
        self._follower.timeout.connect(self._follow_file)
        self.tree.file_chosen.connect(lambda path: self.show_file(Mention(path)))

    def start_over(self, workspace: Path | None) -> None:
        if workspace != self._workspace:
            self._workspace, self._wanted = workspace, None
            self.tree.start_over(workspace)
            self._say(f"Choose a file, or press {keys_of('quick_open')}.")
            self.refresh()

    def refresh(self) -> None:
        if self.isVisible():
            self.tree.refresh()
            self._follow_file()

    def open(self, mention: Mention) -> None:
        """It may name a folder, or only the end of a path."""

        def located(found: dict[str, list[str]]) -> None:
            paths = found[mention.path] or [mention.path]
            if workspace != self._workspace:
                return
            if len(paths) > 1:
                self.quick_open(str(mention))
            elif paths[0].endswith("/"):
                self.needed.emit()
                self._beside.show_list()
                self.tree.reveal(paths[0])
            else:
                self.show_file(mention._replace(path=paths[0]))

        if workspace := self._workspace:
            locate = self._bridge.host.files.locate
            self._bridge.call(locate, workspace, [mention.path]).then(located, owner=self)

    def show_file(self, mention: Mention) -> None:
        self._wanted = mention
        self._read(mention, None)
        self.needed.emit()

    def quick_open(self, typed: str = "") -> None:
        if self._workspace:
            QuickOpen(self.window(), self._bridge, self._workspace, self.show_file).box.setText(
                typed
            )

    def showEvent(self, event: QShowEvent) -> None:
        self._follower.start()
        self.refresh()

    def hideEvent(self, event: QHideEvent) -> None:
        self._follower.stop()

    def event(self, event: QEvent) -> bool:
        if event.type() == QEvent.Type.WindowActivate:
            self.refresh()
        elif event.type() == QEvent.Type.ShortcutOverride and isinstance(event, QKeyEvent):
            event.setAccepted(event.matches(QKeySequence.StandardKey.Find))
            return event.isAccepted()
        return super().event(event)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        keys = QKeySequence.StandardKey
        if event.matches(keys.Find) and self._find.isEnabled():
            self.finder.begin()
        elif event.matches(keys.FindNext) and self.finder.isVisible():
            self.finder.step(1)
        else:
            super().keyPressEvent(event)

    def _follow_file(self) -> None:
        if self._wanted and not self._is_reading:
            self._read(self._wanted, self.contents, is_again=True)

    def _read(self, mention: Mention, known: Contents | None, *, is_again: bool = False) -> None:
        def got(contents: Contents) -> None:
            if contents is known:
                self._is_reading = False
            else:
                prepare = self._bridge.in_thread(_prepared, contents.data)
                prepare.then(partial(show, contents), failed, owner=self)

        def show(contents: Contents, shown: Text | QImage | None) -> None:
            self._is_reading = False
            if mention is self._wanted:
                self._show(contents, shown, keep_place=is_again)
                if not is_again:
                    self._arrive(contents.path, mention)

        def failed(error: TillerError) -> None:
            self._is_reading = False
            if mention is self._wanted:
                self._say(str(error))

        assert self._workspace
        self._is_reading = True
        read = self._bridge.host.files.read
        self._bridge.call(read, self._workspace, mention.path, known).then(got, failed, owner=self)

    def _show(self, contents: Contents, shown: Text | QImage | None, *, keep_place: bool) -> None:
        facts = size_in_words(contents.size)
        if isinstance(shown, Text):
            self.view.colours = Colouring(self._bridge, contents.path, shown, self.view).of
            self.view.show_text(shown, keep_place=keep_place)
            self._turn_to(self.view)
            self.finder.search(goes_there=False)
            facts = counted(shown.line_count, "line") if shown.text else "empty"
        elif shown is not None:
            self._picture.show_image(shown)
            self._turn_to(self._picture)
            facts = f"{shown.width()} × {shown.height()} · {facts}"
        elif contents.data is None:
            self._say(f"This file is over {MAX_VIEWED_BYTES >> 20} MB. Open it in your editor.")
        else:
            self._say("This is a binary file, so it is not shown.")
        self.contents = contents
        self._name.setText(visible(contents.path))
        self._facts.setText(facts)
        self._edit.setEnabled(True)

    def _arrive(self, path: str, mention: Mention) -> None:
        if self.tree.current != mention.path:
            self.tree.reveal(path)
        if self.view.isVisible():
            if mention.first:
                self.view.mark(mention.first, mention.last)
            if not self.tree.hasFocus():
                self.view.setFocus()

    def _say(self, message: str) -> None:
        self.contents = None
        self._message.setText(visible(message))
        self._name.setText(visible(self._wanted.path) if self._wanted else "")
        self._facts.setText("")
        self._edit.setEnabled(False)
        self._turn_to(self._message)

    def _turn_to(self, view: QWidget) -> None:
        self._views.setCurrentWidget(view)
        self._beside.insist(None if self._wanted else True)
        self._find.setEnabled(view is self.view)
        if view is not self.view:
            self.finder.hide()
            self.view.colours = lambda line: []
            self.view.show_text(Text(""), keep_place=False)

    def _open_in_editor(self) -> None:
        assert self._workspace and self.contents
        view = self.view
        line = view.text.line_of(view.selection[0]) if any(view.selection) else view.marked.start
        file = self._workspace / self.contents.path
        self._bridge.call(self._bridge.core.find_editor, file, line + 1).then(
            lambda command: QProcess.startDetached(command[0], command[1:])
        )


def _prepared(data: str | bytes | None) -> Text | QImage | None:
    return Text(data) if isinstance(data, str) else decode(data) if data else None
