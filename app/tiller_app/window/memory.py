"""How the window was left: its place, its project and its task."""

from PySide6.QtCore import QByteArray, QSettings

from tiller.base.paths import data_folder
from tiller.errors import StoreError


class Memory:
    def __init__(self) -> None:
        try:
            file = str(data_folder() / "window.ini")
        except StoreError:  # the core reports it
            file = ""
        self._values = QSettings(file, QSettings.Format.IniFormat)

    def text(self, key: str) -> str:
        value = self._values.value(key)
        return value if isinstance(value, str) else ""

    def geometry(self) -> QByteArray:
        value = self._values.value("geometry")
        return value if isinstance(value, QByteArray) else QByteArray()

    def keep(self, **values: str | QByteArray) -> None:
        """Qt writes them a moment later."""
        for key, value in values.items():
            self._values.setValue(key, value)

    def write(self) -> None:
        self._values.sync()
