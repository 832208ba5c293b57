"""What each command does in the window, and when it applies."""

import platform
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import Qt, qVersion
from PySide6.QtWidgets import QApplication, QFileDialog

from tiller import __version__
from tiller.model.task import Task
from tiller_app.window import commands
from tiller_app.window.bridge import Bridge
from tiller_app.window.main_window import MainWindow
from tiller_app.window.task_actions import can
from tiller_app.window.theme import theme
from tiller_app.window.widgets.dialogs import inform

if TYPE_CHECKING:
    from tiller_app.window.chat.plan_card import PlanCard
    from tiller_app.window.chat.request_cards import PermissionCard


def install(window: MainWindow) -> None:
    """Give the window its menus, and keep each command enabled only while it applies."""

    def enable() -> None:
        for id, applies in _applying(window).items():
            window.commands[id].setEnabled(applies)

    window.commands = commands.install(window, _handlers(window))
    window.page_changed.connect(enable)


def _handlers(window: MainWindow) -> dict[str, Callable[[], object]]:
    page = window.page
    return {
        "new_task": window.new_task,
        "new_worktree_task": partial(_new_worktree_task, window),
        "authored_task": partial(_start_authored_task, window),
        "open_folder": partial(_ask_for_folder, window),
        "quick_open": lambda: page.conversation.pane.files.quick_open(),
        "close": window.close,
        "settings": window.show_settings,
        "quit": window.ask_to_quit,
        "stop": page.stop,
        "allow": partial(_answer, window, lambda card: card.allow()),
        "always": partial(_answer, window, lambda card: card.allow(always=True)),
        "deny": partial(_answer, window, lambda card: card.begin_denial()),
        "copy_reply": partial(_copy_reply, window),
        "attach": page.composer.files.pick,
        "next_route": page.composer.route.choose_next,
        "undo": lambda: page.conversation.pane.changes.undo(),
        "commit": lambda: page.landing.commit(),
        "fork": page.fork,
        "run": lambda: page.terminal.run(),
        "run_command": lambda: page.terminal.edit_run_command(),
        "show_terminal": lambda: page.terminal.toggle(),
        "changes": page.go_to_changes,
        **{id: partial(_act_on_open_task, window, id) for id in window.task_actions.by_id},
        "palette": partial(_show_palette, window),
        "decisions": lambda: window.turn_to(window.decisions),
        "insights": lambda: window.turn_to(window.insights),
        "policy": lambda: window.turn_to(window.policy),
        "sidebar": window.toggle_sidebar,
        "side_pane": page.toggle_pane,
        "wide_pane": page.toggle_wide,
        "prompt": window.go_to_prompt,
        "chat": partial(_go_to_chat, window),
        "search": window.search_tasks,
        "find": partial(_find, window),
        "larger": lambda: window.zoom_text(theme().zoom + 10),
        "smaller": lambda: window.zoom_text(theme().zoom - 10),
        "actual_size": partial(window.zoom_text, 100),
        "full_screen": partial(_toggle, window, Qt.WindowState.WindowFullScreen),
        "minimize": window.showMinimized,
        "zoom": partial(_toggle, window, Qt.WindowState.WindowMaximized),
        "next_task": lambda: window.open_task(window.sidebar.neighbour(1)),
        "previous_task": lambda: window.open_task(window.sidebar.neighbour(-1)),
        "data_folder": partial(_show_data_folder, window.bridge),
        "about": partial(_show_about, window),
    }


def _applying(window: MainWindow) -> dict[str, bool]:
    """For each command that does not always apply, whether it does now."""
    page, is_shown = window.page, window.shown is window.page
    task = page.task if is_shown else None
    is_running = bool(task) and page.activity == "running"
    transcript = page.conversation.chat.transcript if task else None
    changes = page.conversation.pane.changes if task else None
    can_answer = bool(is_running and transcript and transcript.pending)
    return {
        "stop": is_running,
        **dict.fromkeys(("allow", "always", "deny"), can_answer),
        **dict.fromkeys(("copy_reply", "side_pane", "wide_pane", "chat", "changes"), bool(task)),
        **dict.fromkeys(("find", "quick_open", "run", "run_command", "show_terminal"), bool(task)),
        "undo": bool(changes and changes.can_undo),
        "commit": bool(task and page.landing.can_commit),
        "fork": bool(transcript and transcript.results),
        **dict.fromkeys(("attach", "next_route"), is_shown and page.composer.more.isEnabled()),
        **{id: can(id, task) for id in window.task_actions.by_id},
        "terminal": is_shown and bool(page.workspace),
    }


def _new_worktree_task(window: MainWindow) -> None:
    window.new_task()
    window.page.start.worktree.box.setChecked(True)


def _start_authored_task(window: MainWindow) -> None:
    from tiller_app.window.task.authored_form import StartForm

    def begin(task: Task, goal: str) -> None:
        window.page.begin_run(task, goal)
        window.go_to_prompt()

    window.turn_to(window.page)
    StartForm(window.bridge, window, window.page.workspace, begin)


def _ask_for_folder(window: MainWindow) -> None:
    dialog = QFileDialog(window, "Open a project", window.page.workspace or str(Path.home()))
    dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    dialog.setFileMode(QFileDialog.FileMode.Directory)
    dialog.setOption(QFileDialog.Option.ShowDirsOnly)
    dialog.fileSelected.connect(window.new_task)
    dialog.open()


def _answer(window: MainWindow, act: Callable[["PermissionCard | PlanCard"], None]) -> None:
    if (chat := window.page.conversation.chat).isVisible():
        chat.answer(act)
    else:  # nothing is answered unseen
        window.page.uncover_chat()


def _copy_reply(window: MainWindow) -> None:
    QApplication.clipboard().setText("".join(window.page.conversation.chat.transcript.last_reply))


def _act_on_open_task(window: MainWindow, action: str) -> None:
    if task := window.page.task:
        window.task_actions.by_id[action](task)
    elif action == "terminal":
        window.task_actions.open_terminal(window.page.workspace)


def _show_palette(window: MainWindow) -> None:
    from tiller_app.window.palette import Palette, entries

    Palette(window, entries(window.commands, window.index.tasks.values(), window.open_task))


def _go_to_chat(window: MainWindow) -> None:
    window.page.uncover_chat()
    window.page.conversation.chat.setFocus(Qt.FocusReason.ShortcutFocusReason)


def _find(window: MainWindow) -> None:
    window.page.uncover_chat()
    window.page.conversation.chat.finder.begin()


def _toggle(window: MainWindow, state: Qt.WindowState) -> None:
    window.setWindowState(window.windowState() ^ state)


def _show_data_folder(bridge: Bridge) -> None:
    from tiller_app.window.desktop import show_data_folder

    show_data_folder(bridge)


def _show_about(window: MainWindow) -> None:
    detail = (
        "A coding harness: a small model picks the agent, and Tiller checks the pick.\n\n"
        f"MIT licence. Made with Python {platform.python_version()}, "
        f"and Qt {qVersion()} under the LGPL 3."
    )
    inform(window, f"Tiller {__version__}", detail)
