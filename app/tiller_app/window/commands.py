"""The menu bar: each command's title and keys, and the Edit menu."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

from PySide6.QtCore import QEvent, Qt
from PySide6.QtGui import QAction, QKeyEvent, QKeySequence
from PySide6.QtWidgets import QApplication, QMainWindow, QMenu


class Command(NamedTuple):
    title: str
    keys: str  # Qt makes Ctrl the Command key on a Mac


MENUS: dict[str, dict[str, Command]] = {
    "&File": {
        "new_task": Command("New Task", "Ctrl+N"),
        "new_worktree_task": Command("New Task in a Worktree", "Ctrl+Shift+N"),
        "authored_task": Command("Run an Authored Task…", "Ctrl+Shift+R"),
        "open_folder": Command("Open Folder…", "Ctrl+O"),
        "quick_open": Command("Go to File…", "Ctrl+P"),
        "close": Command("Close Window", "Ctrl+W"),
        "settings": Command("Settings…", "Ctrl+,"),
        "quit": Command("Quit", "Ctrl+Q"),
    },
    "&Edit": {},
    "&Task": {
        "stop": Command("Stop", "Ctrl+."),
        # Three keys each, so that no slip in typing answers a request.
        "allow": Command("Allow Once", "Ctrl+Alt+Y"),
        "always": Command("Always Allow Here", "Ctrl+Alt+A"),
        "deny": Command("Deny…", "Ctrl+Alt+N"),
        "copy_reply": Command("Copy Last Reply", "Ctrl+Shift+C"),
        "next_route": Command("Use the Next Agent", "Ctrl+/"),
        "attach": Command("Attach Files…", ""),
        "undo": Command("Undo or Bring Back the Turn…", "Ctrl+Alt+Z"),
        "commit": Command("Commit the Task…", ""),
        "fork": Command("Fork Task", ""),
        "apply": Command("Apply the Worktree…", ""),
        "terminal": Command("Open a Terminal Here", "Ctrl+Shift+T"),
        "run": Command("Run or Stop the Dev Command", "Ctrl+R"),
        "run_command": Command("Change the Run Command…", ""),
        "hand_back": Command("Continue in the Agent's Terminal", ""),
        "rename": Command("Rename Task…", "F2"),
        "export": Command("Export as Markdown…", "Ctrl+Shift+E"),
        "add_to_suite": Command("Add to a Suite…", ""),
        "archive": Command("Archive Task", "Ctrl+Shift+A"),
        "unarchive": Command("Unarchive Task", ""),
        "delete": Command("Delete Task…", ""),
    },
    "&View": {
        "palette": Command("Command Palette…", "Ctrl+Shift+P"),
        "decisions": Command("Decisions", "Ctrl+Shift+D"),
        "insights": Command("Insights", "Ctrl+Shift+I"),
        "policy": Command("Policy", "Ctrl+Shift+Y"),
        "sidebar": Command("Show or Hide the Sidebar", "Ctrl+B"),
        "side_pane": Command("Show or Hide the Side Pane", "Ctrl+J"),
        "wide_pane": Command("Fill the Window with the Side Pane", "Ctrl+Shift+J"),
        "show_terminal": Command("Show or Hide the Terminal", "Ctrl+T"),
        "prompt": Command("Go to the Prompt", "Ctrl+L"),
        "chat": Command("Go to the Chat", "Ctrl+Shift+L"),
        "changes": Command("Go to the Changes", "Ctrl+Shift+G"),
        "search": Command("Search Tasks", "Ctrl+K"),
        "find": Command("Find in the Chat…", "Ctrl+F"),
        "larger": Command("Larger Text", "Ctrl+="),
        "smaller": Command("Smaller Text", "Ctrl+-"),
        "actual_size": Command("Text at Its Usual Size", "Ctrl+0"),
        "full_screen": Command("Enter or Leave Full Screen", "Ctrl+Meta+F"),
    },
    "&Window": {
        "minimize": Command("Minimize", "Ctrl+M"),
        "zoom": Command("Zoom", ""),
        "next_task": Command("Next Task", "Ctrl+]"),
        "previous_task": Command("Previous Task", "Ctrl+["),
    },
    "&Help": {
        "data_folder": Command("Show the Data Folder", ""),
        "about": Command("About Tiller", ""),
    },
}
COMMANDS = {id: command for menu in MENUS.values() for id, command in menu.items()}
# A Mac moves these to the application's own menu.
_ROLES = {
    "about": QAction.MenuRole.AboutRole,
    "settings": QAction.MenuRole.PreferencesRole,
    "quit": QAction.MenuRole.QuitRole,
}
_AFTER_A_LINE = (
    "close settings allow copy_reply undo terminal archive"
    " decisions sidebar larger full_screen next_task"
).split()


def keys_of(id: str) -> str:
    """As this system writes them."""
    return QKeySequence(COMMANDS[id].keys).toString(QKeySequence.SequenceFormat.NativeText)


def install(
    window: QMainWindow, handlers: Mapping[str, Callable[[], object]]
) -> dict[str, QAction]:
    actions = {}
    for title, commands in MENUS.items():
        menu = window.menuBar().addMenu(title)
        if title == "&Edit":
            fill(menu)
        for id, command in commands.items():
            if id in _AFTER_A_LINE:
                menu.addSeparator()
            actions[id] = action = menu.addAction(command.title)
            action.setShortcut(QKeySequence(command.keys))
            action.setAutoRepeat(False)
            action.setMenuRole(_ROLES.get(id, QAction.MenuRole.NoRole))
            action.triggered.connect(lambda _=False, run=handlers[id]: run())
    return actions


_Key = QKeySequence.StandardKey
# Qt knows the last four by their titles, and so makes them work in a Mac's own file dialogs.
_GROUPS = (
    {"Undo": _Key.Undo, "Redo": _Key.Redo},
    {"Cut": _Key.Cut, "Copy": _Key.Copy, "Paste": _Key.Paste, "Select All": _Key.SelectAll},
)


def fill(menu: QMenu) -> None:
    for group in _GROUPS:
        menu.addSeparator()
        for title, keys in group.items():
            action = menu.addAction(title, partial(_press, keys))
            action.setShortcut(keys)
            action.setShortcutContext(Qt.ShortcutContext.WidgetShortcut)  # shown, not taken


def _press(keys: QKeySequence.StandardKey) -> None:
    if widget := QApplication.focusWidget():
        chord = QKeySequence(keys)[0]  # type: ignore[index]
        for kind in (QEvent.Type.KeyPress, QEvent.Type.KeyRelease):
            QApplication.sendEvent(widget, QKeyEvent(kind, chord.key(), chord.keyboardModifiers()))
