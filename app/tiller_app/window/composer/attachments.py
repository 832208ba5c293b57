"""The files that go with a draft: picked, pasted or dropped. All reading is off Qt's thread."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from PySide6.QtCore import QBuffer, QMimeData, QSize, Qt, Signal
from PySide6.QtGui import QIcon, QImage, QImageReader, QImageWriter, QPixmap
from PySide6.QtWidgets import QFileDialog, QWidget

from tiller.errors import TillerError
from tiller.model.events import Attachment
from tiller.turn import attachments
from tiller_app.window.bridge import Bridge
from tiller_app.window.composer.draft import Draft
from tiller_app.window.widgets.buttons import Button
from tiller_app.window.widgets.layouts import STRETCH, add, clear, row
from tiller_app.window.widgets.text import one_line, tooltip

LONGEST_SIDE = 2000  # pixels; models scale a larger image down anyway
MOST_AT_ONCE = 50
THUMBNAIL = QSize(22, 22)


def holds_attachments(data: QMimeData) -> bool:
    """Office programs offer a picture of copied text too, and there the text is meant."""
    is_picture = data.hasImage() and (data.hasUrls() or not data.hasText())
    return is_picture or any(url.isLocalFile() for url in data.urls())


class AttachmentStrip(QWidget):
    changed = Signal()

    def __init__(self, bridge: Bridge) -> None:
        super().__init__()
        self.task = self.workspace = ""
        self.pending = 0
        self._bridge, self._draft = bridge, Draft()
        self._shown: list[Attachment] = []
        self._chips = row(on=self, spacing=6)
        self.hide()

    def show_draft(self, draft: Draft) -> None:
        self._draft = draft
        self.setEnabled(not draft.is_sending)
        if draft.attachments != self._shown:
            self._shown = list(draft.attachments)
            clear(self._chips)
            add(self._chips, *map(self._chip, self._shown), STRETCH)
            self.setVisible(bool(self._shown))

    def pick(self) -> None:
        dialog = QFileDialog(self, "Attach files", self.workspace)
        dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        dialog.setFileMode(QFileDialog.FileMode.ExistingFiles)
        dialog.filesSelected.connect(self._add_files)
        dialog.open()

    def add(self, data: QMimeData) -> None:
        if files := [url.toLocalFile() for url in data.urls() if url.isLocalFile()]:
            self._add_files(files)
        else:
            self._add(
                [partial(_attach_image, self._owner, "Pasted image", QImage(data.imageData()))]
            )

    @property
    def _owner(self) -> str:
        return self.task or attachments.NEW_TASK

    def _add_files(self, files: list[str]) -> None:
        if len(files) > MOST_AT_ONCE:
            self._bridge.error.emit(
                f"That is over {MOST_AT_ONCE} files. Mention their folder with @."
            )
            return
        workspace = Path(self.workspace or attachments.NEW_TASK)
        self._add([partial(_attach_file, self._owner, workspace, Path(file)) for file in files])

    def _add(self, jobs: list[Callable[[], Attachment]]) -> None:
        """In order, and as far as the limits allow."""
        draft, held = self._draft, list(self._draft.attachments)

        def work() -> tuple[list[Attachment], str]:
            made, refusals = list[Attachment](), []
            for job in jobs:
                try:
                    made.append(attachment := job())
                except TillerError as error:
                    refusals.append(str(error))
                    continue
                try:
                    attachments.check_limits([*held, *made])
                except TillerError as error:
                    attachments.discard(attachment)
                    return made[:-1], str(error)
            return made, " ".join(refusals[:3])

        def done(outcome: tuple[list[Attachment], str]) -> None:
            made, refusal = outcome
            draft.attachments = [
                *draft.attachments,
                *(a for a in made if a not in draft.attachments),
            ]
            self.pending -= 1
            self.changed.emit()
            if refusal:
                self._bridge.error.emit(refusal)

        self.pending += 1
        self.changed.emit()
        self._bridge.in_thread(work).then(done, lambda e: done(([], str(e))), owner=self)

    def _chip(self, attachment: Attachment) -> Button:
        chip = Button(
            f"{one_line(attachment.name, 28)}  ×", partial(self._remove, attachment), "menu"
        )
        chip.setAccessibleName(f"Remove {attachment.name}")
        chip.setToolTip(tooltip(f"Remove {attachment.name}"))
        chip.setMinimumWidth(30)
        if attachment.media_type.startswith("image/"):
            self._bridge.in_thread(_thumbnail, attachment.path).then(
                lambda image: chip.setIcon(QIcon(QPixmap.fromImage(image))),
                owner=chip,
            )
        return chip

    def _remove(self, attachment: Attachment) -> None:
        self._draft.attachments = [each for each in self._draft.attachments if each != attachment]
        self._bridge.in_thread(attachments.discard, attachment)
        self.changed.emit()


def _attach_file(owner: str, workspace: Path, path: Path) -> Attachment:
    if path.is_file() and path.stat().st_size > attachments.MAX_BYTES["image"]:
        reader = QImageReader(str(path))
        reader.setAutoTransform(True)
        if (
            reader.format().data() in (b"png", b"jpeg", b"webp")
            and not (image := reader.read()).isNull()
        ):
            return _attach_image(owner, path.name, image)
    return attachments.attach_file(owner, workspace, path)


def _attach_image(owner: str, name: str, image: QImage) -> Attachment:
    if image.isNull():
        raise TillerError("That image could not be read. Save it as PNG and attach the file.")
    if max(image.width(), image.height()) > LONGEST_SIDE:
        image = _scaled(image, QSize(LONGEST_SIDE, LONGEST_SIDE))
    content = _encoded(image, "PNG")
    if len(content) > attachments.MAX_BYTES["image"]:
        content = _encoded(image, "JPEG")
    return attachments.attach_bytes(owner, name, content)


def _encoded(image: QImage, format: str) -> bytes:
    buffer = QBuffer()
    QImageWriter(buffer, format.encode()).write(image)
    return bytes(buffer.data().data())


def _thumbnail(path: str) -> QImage:
    image = QImage(path)
    return image if image.isNull() else _scaled(image, THUMBNAIL * 2)


def _scaled(image: QImage, size: QSize) -> QImage:
    return image.scaled(
        size, Qt.AspectRatioMode.KeepAspectRatio, Qt.TransformationMode.SmoothTransformation
    )
