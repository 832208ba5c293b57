"""Every command of the window, once. The menus, shortcuts, tooltips and palette come from here."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from PySide6.QtGui import QAction, QKeySequence
from PySide6.QtWidgets import QMainWindow

from tiller_app.window import edit_menu


class Command(NamedTuple):
    title: str
    keys: str  # Qt makes Ctrl the Command key on a Mac


MENUS: dict[str, dict[str, Command]] = {
    "&File": {
        "new_task": Command("New Task", "Ctrl+N"),
        "new_worktree_task": Command("New Task in a Worktree", "Ctrl+Shift+N"),
        "authored_task": Command("Run an Authored Task…", "Ctrl+Shift+R"),
        "open_folder": Command("Open Folder…", "Ctrl+O"),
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
        "attach": Command("Attach Files…", ""),
        "undo": Command("Undo or Bring Back the Turn…", "Ctrl+Alt+Z"),
        "commit": Command("Commit the Changes…", ""),
        "fork": Command("Fork Task", ""),
        "apply": Command("Apply the Worktree…", ""),
        "terminal": Command("Open a Terminal Here", "Ctrl+Shift+T"),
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
        "side_pane": Command("Show or Hide the Side Pane", "Ctrl+J"),
        "prompt": Command("Go to the Prompt", "Ctrl+L"),
        "chat": Command("Go to the Chat", "Ctrl+Shift+L"),
        "changes": Command("Go to the Changes", "Ctrl+Shift+G"),
        "search": Command("Search Tasks", "Ctrl+K"),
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
    " decisions side_pane full_screen next_task"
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
            edit_menu.fill(menu)
        for id, command in commands.items():
            if id in _AFTER_A_LINE:
                menu.addSeparator()
            actions[id] = action = menu.addAction(command.title)
            action.setShortcut(QKeySequence(command.keys))
            action.setAutoRepeat(False)
            action.setMenuRole(_ROLES.get(id, QAction.MenuRole.NoRole))
            action.triggered.connect(lambda _=False, run=handlers[id]: run())
    return actions
