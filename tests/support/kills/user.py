"""What a user does in the window of a forked `tiller`, which quits when that is done."""

import os
import sys
import traceback

from PySide6.QtCore import Qt, QTimer
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

from support.window import Driver, wait_for
from tiller_app.window import launch

DEV_SERVER = "trap '' HUP TERM; sleep 600 & echo serving$((1+1)); wait"
TYPED = (
    "setsid sleep 600 >/dev/null 2>&1 &",
    "nohup sleep 600 >/dev/null 2>&1 & disown",
    "(env -i setsid sleep 600 >/dev/null 2>&1 &)",
    "echo typed > ../draft && mv ../draft typed.txt; seq 3000",
)


def sit_down(act, *arguments):
    """Standard output gets the position of each event that reaches the window."""
    open_window = launch.open_window

    def play(window):
        try:
            wait_for(lambda: window.bridge.settings)
            globals()[act](Driver(window), *arguments)
        except BaseException:
            traceback.print_exc()
            print(Driver(window).words(), file=sys.stderr)
            QApplication.exit(70)
        else:
            QApplication.exit()

    def watched(*given, **options):
        window = open_window(*given, **options)
        window.bridge.events.connect(lambda task, position, _: os.write(1, b"%d\n" % position))
        QTimer.singleShot(0, window, lambda: play(window))
        return window

    launch.open_window = watched


def send(ui, prompt, check=""):
    if check:
        ui.core(lambda core: core.host.projects.checks.set(os.getcwd(), check))
    result = ui.run(prompt)
    assert result.status == "done", result


def land(ui, task, entry, verb, message):
    ui.open_task(task)
    ui.page.open_pane()
    wait_for(ui.page.landing.more.isVisible)
    ui.choose(ui.page.landing.more, entry)
    dialog = wait_for(QApplication.activeModalWidget)
    dialog.message.setPlainText(message)
    ui.click(verb, dialog)
    wait_for(lambda: not QApplication.activeModalWidget())


def open_session(ui, last_reply):
    sidebar = ui.window.sidebar
    sidebar.sessions._read()  # which it does by itself after a pause
    (line,) = wait_for(lambda: [line for line in sidebar.tasks.lines if line.session])
    sidebar.tasks.chosen.emit(line)
    wait_for(lambda: ui.page.task and last_reply in ui.reply)


def open_terminals(ui, task):
    ui.open_task(task)
    use_terminals(ui.page.terminal, ui.page.task)


def use_terminals(panel, task):
    def see(text):
        wait_for(lambda: panel.current and text in panel.current.view.model.text())

    def enter(line):
        QTest.keyClicks(panel.current.view, line)
        QTest.keyClick(panel.current.view, Qt.Key.Key_Return)

    panel._run(task, DEV_SERVER)
    see("serving2")
    panel.new_shell()
    for number, line in enumerate([*TYPED, ":"]):
        enter(line)
        enter(f"echo done$(({number}+100))")
        see(f"done{number + 100}")
