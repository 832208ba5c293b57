"""The window: the sidebar, and the page in view beside it."""

from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import QEvent, QSize, Qt, Signal
from PySide6.QtGui import QAction, QCloseEvent
from PySide6.QtWidgets import QApplication, QMainWindow, QMenu, QStackedWidget, QWidget

from tiller_app.window.banner import Banner
from tiller_app.window.bridge import Bridge
from tiller_app.window.memory import Memory
from tiller_app.window.sidebar.panel import Rail, Sidebar
from tiller_app.window.sidebar.task_list import Line, project_name
from tiller_app.window.task.page import TaskPage
from tiller_app.window.task_actions import TaskActions
from tiller_app.window.task_index import Attention, TaskIndex
from tiller_app.window.theme import theme
from tiller_app.window.widgets.dialogs import confirm
from tiller_app.window.widgets.layouts import Divider, column, row

if TYPE_CHECKING:
    from tiller.model.task import Task
    from tiller.settings.schema import Settings
    from tiller_app.window.notifications import Notifier
    from tiller_app.window.pages.decisions import DecisionsPage
    from tiller_app.window.pages.insights import InsightsPage
    from tiller_app.window.pages.policy import PolicyPage
    from tiller_app.window.pages.settings import SettingsPage


class MainWindow(QMainWindow):
    page_changed = Signal()  # the page in view, or what can be done on it

    def __init__(self, bridge: Bridge, memory: Memory) -> None:
        super().__init__()
        self.bridge, self._memory = bridge, memory
        theme().set_zoom(int(zoom[:3]) if (zoom := memory.text("zoom")).isdecimal() else 100)
        self._task_to_restore = ""
        self._may_close = self.stays_in_dock = False
        self._marked: object = None
        self.index = TaskIndex(bridge, self)
        self.attention = Attention(bridge, self.index, memory, self._task_in_view)
        self.task_actions = TaskActions(bridge, self)
        self.sidebar = Sidebar(bridge, self.index, self.attention, self.run)
        self.banner = Banner()
        self.page = TaskPage(bridge, self.index)
        if (width := memory.text("pane")).isdecimal():
            self.page.restore_pane(int(width[:4]))
        self.pages = QStackedWidget()
        self.pages.addWidget(self.page)
        right = column(self.banner, self.pages, spacing=0)
        right.setStretch(1, 1)
        self.setCentralWidget(central := QWidget())
        self._rail = Rail(self.run)
        row(self.sidebar, self._rail, Divider(vertical=True), right, on=central, spacing=0)
        self._place_sidebar()
        self.commands: dict[str, QAction] = {}  # filled by command_handlers.install
        self._connect()
        self.setMinimumSize(720, 480)
        if not self.restoreGeometry(memory.geometry()):
            self.resize(self.screen().availableSize().boundedTo(QSize(1360, 880)))

    def begin(self, folder: Path | None, prompt: str | None, route: str | None) -> None:
        """On this folder, or else where the window was left."""
        task = self._memory.text("task")
        here = Path.cwd() if prompt and not folder else folder
        self.new_task(str(here.resolve()) if here else self._memory.text("project"))
        self.page.prepare(prompt or "", route)
        if prompt:
            self.page.submit()
        elif not (folder or route):
            self._task_to_restore = task

    def take_request(self, folder: Path | None, prompt: str | None, route: str | None) -> None:
        """From a second `tiller`, or a drop on the Dock icon."""
        if folder or route:
            self.new_task(str(folder) if folder else None)
        if prompt:
            self.page.start_with(prompt, route)
        elif route:
            self.page.prepare(self.page.composer.box.toPlainText(), route)
        self.come_forward()

    def run(self, command: str) -> None:
        self.commands[command].trigger()

    def new_task(self, workspace: str | None = None) -> None:
        self._task_to_restore = ""
        self.page.show_new_task(self.page.workspace if workspace is None else workspace)
        self.go_to_prompt()

    def open_task(self, id: str | None) -> None:
        if task := self.index.tasks.get(id or ""):
            self.page.show_task(task)
            self.go_to_prompt()
        elif id:
            self.bridge.error.emit("That task has been deleted. Only its receipts remain.")

    def turn_to(self, page: QWidget) -> None:
        if page is not self.page:
            self.page.uncover_chat()  # which brings the sidebar back
        self.pages.setCurrentWidget(page)
        self._marked = None
        self._follow_page()

    def go_to_prompt(self) -> None:
        self.turn_to(self.page)
        self.page.uncover_chat()
        is_authored = self.page.task and self.page.task.contract  # and so has no prompt
        (self.page.conversation.chat if is_authored else self.page.composer.box).setFocus()

    def show_receipt(self, id: str) -> None:
        self.turn_to(self.decisions)
        self.decisions.show_receipt(id)

    def show_settings(self, section: str = "") -> None:
        self.turn_to(self.settings)
        if section:
            self.settings.show_section(section)

    def zoom_text(self, percent: int) -> None:
        theme().set_zoom(percent)
        self._memory.keep(zoom=str(theme().zoom))

    def remember(self) -> None:
        self.page.keep_stray_draft()
        self.page.drafts.save()
        self._memory.keep(geometry=self.saveGeometry(), pane=str(self.page.pane_width))
        self._memory.write()

    @property
    def shown(self) -> QWidget:
        return self.pages.currentWidget() or self.page

    @cached_property
    def decisions(self) -> "DecisionsPage":
        from tiller_app.window.pages.decisions import DecisionsPage

        self.pages.addWidget(page := DecisionsPage(self.bridge))
        page.setObjectName("decisions")
        page.task_requested.connect(self.open_task)
        return page

    @cached_property
    def policy(self) -> "PolicyPage":
        from tiller_app.window.pages.policy import PolicyPage

        self.pages.addWidget(page := PolicyPage(self.bridge))
        page.setObjectName("policy")
        return page

    @cached_property
    def insights(self) -> "InsightsPage":
        from tiller_app.window.pages.insights import InsightsPage

        self.pages.addWidget(page := InsightsPage(self.bridge))
        page.setObjectName("insights")
        page.figure_opened.connect(lambda behind: self.decisions.show_behind(behind))
        page.figure_opened.connect(lambda: self.run("decisions"))
        return page

    @cached_property
    def settings(self) -> "SettingsPage":
        from tiller_app.window.pages.settings import SettingsPage

        self.pages.addWidget(page := SettingsPage(self.bridge))
        page.setObjectName("settings")
        return page

    @cached_property
    def notifier(self) -> "Notifier":
        from tiller_app.window.notifications import Notifier

        notifier = Notifier(self.bridge, self)
        notifier.clicked.connect(self.open_task)
        notifier.clicked.connect(self.come_forward)
        return notifier

    def closeEvent(self, event: QCloseEvent) -> None:
        if self.stays_in_dock:
            self.remember()
        elif not self.may_quit():
            event.ignore()

    def may_quit(self) -> bool:
        """If tasks run it asks, and quits by itself on a yes."""
        if self._may_close or not self.index.running_here:
            return True
        self.come_forward()  # Quit in the Dock reaches a closed or minimised window too
        detail = "Quitting stops the work. What was done so far stays, and you can go on later."
        confirm(self, "Quit while a task is running?", detail, "Stop and quit", self.quit)
        return False

    def ask_to_quit(self) -> None:
        if self.may_quit():
            self.quit()

    def changeEvent(self, event: QEvent) -> None:
        if event.type() == QEvent.Type.ActivationChange and self.isActiveWindow():
            self.page.header.look_up_branch()
            self.page.composer.refresh_routes()
            self._look_for_sessions()
            self.attention.look()

    def quit(self) -> None:
        self._may_close = True
        self.close()
        if self.stays_in_dock:
            QApplication.quit()

    def come_forward(self) -> None:
        self.setWindowState(self.windowState() & ~Qt.WindowState.WindowMinimized)
        self.show()
        self.raise_()
        self.activateWindow()

    def toggle_sidebar(self) -> None:
        self._memory.keep(sidebar="" if self.sidebar.isHidden() else "hidden")
        self.page.uncover_chat()
        self._place_sidebar()

    def search_tasks(self) -> None:
        if self.sidebar.isHidden():
            self.toggle_sidebar()
        self.sidebar.begin_search()

    def _place_sidebar(self, is_covered: bool = False) -> None:
        is_put_away = self._memory.text("sidebar") == "hidden"
        self.sidebar.setHidden(is_covered or is_put_away)
        self._rail.setVisible(is_put_away and not is_covered)

    def _connect(self) -> None:
        bridge, page = self.bridge, self.page
        bridge.error.connect(self.banner.show_error)
        bridge.problem_changed.connect(self.banner.show_problem)
        bridge.settings_changed.connect(self._follow_settings)
        self.index.changed.connect(self._restore_task)
        self.sidebar.tasks.chosen.connect(self._open_line)
        self.sidebar.sessions.imported.connect(self._show_imported)
        self.sidebar.tasks.deletion_asked.connect(self._delete_task)
        self.sidebar.menu_asked.connect(
            lambda id, menu: self.task_actions.fill_menu(menu, self.index.tasks.get(id))
        )
        page.header.apply.clicked.connect(lambda: self.run("apply"))
        page.header.more.clicked.connect(self._show_task_menu)
        page.changed.connect(self._follow_page)
        page.widened.connect(self._place_sidebar)
        page.receipt_requested.connect(self.show_receipt)
        page.start.project_chosen.connect(self.new_task)
        page.start.folder_requested.connect(partial(self.run, "open_folder"))
        page.start.authored_task_requested.connect(partial(self.run, "authored_task"))
        page.start.settings_requested.connect(self.show_settings)
        page.composer.submitted.connect(self.banner.dismiss)
        page.composer.routes_named.connect(self.sidebar.name_routes)
        page.composer.route.option_chosen.connect(
            partial(bridge.call, bridge.core.setup.agents.set_option)
        )
        page.composer.route.setup_requested.connect(partial(self.show_settings, "agents"))

    def _follow_page(self) -> None:
        page, shown = self.page, self.shown
        task = page.task if shown is page else None
        self.page_changed.emit()
        if (marked := (shown, page.workspace, task and task.id)) != self._marked:
            self._marked = marked
            self.attention.look()
            self._look_for_sessions()
            self.sidebar.mark(shown.objectName(), (task.parent or task.id) if task else "")
            self.setWindowTitle(
                f"{project_name(page.workspace)} – Tiller" if page.workspace else "Tiller"
            )
            self.setWindowFilePath(page.workspace)  # the folder's icon in a Mac's title bar
            self._memory.keep(
                project=page.workspace, task=page.task.id if page.task else self._task_to_restore
            )

    def _follow_settings(self, settings: "Settings") -> None:
        theme().choose(settings.theme)
        self._memory.keep(theme=settings.theme)  # so that the next start does not flash
        if self.page.start.setup is None:
            self.page.start.add_setup()

    def _restore_task(self) -> None:
        id, self._task_to_restore = self._task_to_restore, ""
        is_untouched = not self.page.task and not self.page.composer.box.document().isModified()
        if id in self.index.tasks and is_untouched:
            self.page.show_task(self.index.tasks[id])

    def _open_line(self, line: Line) -> None:
        if line.task:
            self.open_task(line.task)
            self.page.conversation.go_to_match(self.sidebar.search.text().strip())
        elif line.session:
            self.sidebar.sessions.open(line.project, *line.session)
        else:
            self.new_task(line.project)

    def _show_imported(self, task: "Task") -> None:
        self.page.show_task(task)
        self.go_to_prompt()

    def _look_for_sessions(self) -> None:
        task = self.page.task
        folder = task.project if task else self.page.workspace
        self.sidebar.sessions.look(folder, task.id if task else None)

    def _task_in_view(self) -> str:
        is_seen = self.isActiveWindow() and self.shown is self.page
        return self.page.task.id if is_seen and self.page.task else ""

    def _delete_task(self, id: str) -> None:
        if task := self.index.tasks.get(id):
            self.task_actions.by_id["delete"](task)

    def _show_task_menu(self) -> None:
        menu, button = QMenu(self), self.page.header.more
        menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.task_actions.fill_menu(menu, self.page.task)
        menu.popup(button.mapToGlobal(button.rect().bottomLeft()))
