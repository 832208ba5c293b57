"""Notifications that bear Tiller's name. On a Mac, a click on one opens its task.

macOS names a notification after the application that posts it, and an installed wheel is none.
So a small AppleScript applet called Tiller posts them. It is built once, in the data folder.
"""

import plistlib
import shutil
import subprocess
import sys
from html import escape
from pathlib import Path

from PySide6.QtCore import QFileSystemWatcher, QObject, Signal

from tiller.base.ids import new_id
from tiller.base.paths import data_folder
from tiller.errors import TillerError
from tiller_app.window.bridge import Bridge
from tiller_app.window.desktop import start
from tiller_app.window.widgets.text import one_line

TOOLS = Path("/usr/bin")
# A message is a file that the applet opens, so a task's text is never part of a script.
# A click on a notification starts the applet with no file.
_APPLET = """
on open messages
    repeat with message in messages
        set place to quoted form of POSIX path of (contents of message)
        set parts to paragraphs of (do shell script "/bin/cat " & place & "; /bin/rm " & place)
        display notification (item 2 of parts) with title (item 1 of parts)
    end repeat
    delay 0.5
end open

on run
    set place to POSIX path of (path to me) & "/../clicks/click"
    do shell script "/usr/bin/touch " & quoted form of place
end run
"""
_INFO = {"CFBundleIdentifier": "app.tiller.Notifier", "CFBundleName": "Tiller", "LSUIElement": True}
_PLAIN = ["on run argv", "display notification (item 2 of argv) with title (item 1 of argv)"]


class Notifier(QObject):
    clicked = Signal(str)  # with a task's id

    def __init__(self, bridge: Bridge, parent: QObject, system: str = sys.platform) -> None:
        super().__init__(parent)
        self._bridge, self._system = bridge, system
        self._announced: list[str] = []
        self._waiting: list[tuple[str, str]] = []  # for the applet
        self._clicks = QFileSystemWatcher(self)
        self._clicks.directoryChanged.connect(self._take_click)

    def notify(self, title: str, text: str, task: str) -> None:
        """`title` is Tiller's own."""
        text = one_line(text.replace("\0", " "), 200)
        if self._system != "darwin":
            markup = escape(text, quote=False).replace("\\", "\\\\")
            start(["notify-send", "--app-name=Tiller", "--", title, markup], "/")
            return
        self._announced = [*(each for each in self._announced if each != task), task]
        self._waiting.append((title, text))
        if len(self._waiting) == 1:
            self._bridge.in_thread(_applet).then(self._post, owner=self)

    def _post(self, applet: Path | None) -> None:
        waiting, self._waiting = self._waiting, []
        if applet and not self._clicks.directories():
            self._clicks.addPath(str(applet.with_name("clicks")))
        for title, text in waiting:
            if applet:
                message = applet.with_name(f"{new_id('m')}.txt")
                message.write_text(f"{title}\n{text}", "utf-8", "replace")
                start([str(TOOLS / "open"), "-g", "-a", str(applet), str(message)], "/")
            else:  # under Script Editor's name, which is better than silence
                script = [word for line in [*_PLAIN, "end run"] for word in ("-e", line)]
                start([str(TOOLS / "osascript"), *script, "--", title, text], "/")

    def _take_click(self, folder: str) -> None:
        """An applet is not told which notification was clicked, so the latest counts."""
        if (click := Path(folder, "click")).exists():
            click.unlink(missing_ok=True)
            self.clicked.emit(self._announced.pop() if self._announced else "")


def _applet() -> Path | None:
    """None where it cannot be built."""
    try:
        applet = data_folder("notifier") / "Tiller.app"
        data_folder("notifier", "clicks").joinpath("click").unlink(missing_ok=True)
        if not applet.exists():
            draft = data_folder("notifier", "draft") / applet.name
            shutil.rmtree(draft, ignore_errors=True)
            _run("osacompile", "-o", str(draft), "-e", _APPLET)
            info = draft / "Contents/Info.plist"
            info.write_bytes(plistlib.dumps(plistlib.loads(info.read_bytes()) | _INFO))
            _run("codesign", "--force", "--sign", "-", str(draft))  # the edit broke its seal
            draft.rename(applet)
    except (OSError, subprocess.SubprocessError, TillerError):
        return None
    return applet


def _run(tool: str, *arguments: str) -> None:
    subprocess.run([TOOLS / tool, *arguments], check=True, capture_output=True, timeout=30)
