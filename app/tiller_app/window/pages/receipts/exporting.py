"""The viewer's Export menu."""

from collections.abc import Callable
from datetime import date
from functools import partial
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFileDialog, QMenu

from tiller.base.files import replacing
from tiller.errors import TillerError
from tiller.model.receipt import Kind, ReceiptFilter
from tiller.record.export import Format, export
from tiller.store.chain import ChainReport
from tiller.store.receipts import ReceiptStore
from tiller_app.window.bridge import Bridge
from tiller_app.window.pages.receipts.reading import apart
from tiller_app.window.widgets.buttons import MenuButton, add_action
from tiller_app.window.widgets.dialogs import inform

FORMATS: dict[Format, str] = {
    "html": "Report in plain words (HTML)…",
    "csv": "Spreadsheet (CSV)…",
    "jsonl": "JSON lines…",
}


class ExportButton(MenuButton):
    def __init__(self, bridge: Bridge, shown: Callable[[], tuple[Kind, ReceiptFilter]]) -> None:
        super().__init__("Export", self._list)
        self._bridge, self._shown = bridge, shown

    def _list(self, menu: QMenu) -> None:
        for format, words in FORMATS.items():
            add_action(menu, words, partial(self._ask_where, format))

    def _ask_where(self, format: Format) -> None:
        dialog = QFileDialog(self, "Export", str(Path.home()), f"*.{format}")
        dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
        dialog.setDefaultSuffix(format)
        what = "record" if format == "html" else f"{self._shown()[0]}s"
        dialog.selectFile(f"tiller-{what}-{date.today()}.{format}")
        dialog.fileSelected.connect(lambda file: self.save(format, Path(file)))
        dialog.open()

    def save(self, format: Format, path: Path) -> None:
        kind, wanted = self._shown()

        def done(result: ChainReport | TillerError) -> None:
            self.setEnabled(True)
            self.setText("Export")
            if isinstance(result, TillerError):
                self._bridge.error.emit(str(result))
                return
            said = "It has only what the filters match. " if wanted.given() else ""
            said += f"The record is broken. {result.problem} " if result.problem else ""
            said += "Keep the head of the chain elsewhere, to check the record against it later:"
            inform(self, f"Exported {path.name}", f"{said}\n\n{result.head or 'none'}")

        self.setEnabled(False)
        self.setText("Exporting…")
        write = partial(_write, format, path, kind, wanted)
        self._bridge.run(lambda core: apart(write), done, done, owner=self)


def _write(
    format: Format, path: Path, kind: Kind, wanted: ReceiptFilter, store: ReceiptStore
) -> ChainReport:
    try:
        with replacing(path) as file:
            return export(store, format, file.write, wanted, kind)
    except OSError as error:
        raise TillerError(f"Cannot write {path}: {error.strerror}.") from error
