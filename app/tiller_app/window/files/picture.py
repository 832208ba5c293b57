"""Decodes an image file, and shows it no larger than it is."""

from PySide6.QtCore import QBuffer, QByteArray, QRect, Qt
from PySide6.QtGui import QColor, QImage, QImageReader, QPainter, QPaintEvent
from PySide6.QtWidgets import QWidget

from tiller_app.window.theme import colors

MOST_PIXELS = 60_000_000
_FORMATS = {  # by how a file starts, so that no other decoder sees a repository's bytes
    b"\x89PNG": b"png",
    b"\xff\xd8\xff": b"jpeg",
    b"GIF8": b"gif",
    b"RIFF": b"webp",
    b"BM": b"bmp",
    b"\0\0\1\0": b"ico",
}


def decode(data: bytes) -> QImage | None:
    """Slow, so not for Qt's thread."""
    if not (
        kind := next((kind for start, kind in _FORMATS.items() if data.startswith(start)), b"")
    ):
        return None
    buffer = QBuffer()
    buffer.setData(QByteArray(data))
    reader = QImageReader(buffer, kind)
    reader.setAutoDetectImageFormat(False)
    reader.setAutoTransform(True)
    size = reader.size()
    image = reader.read() if size.width() * size.height() <= MOST_PIXELS else QImage()
    return None if image.isNull() else image


class Picture(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self._image = self._fitted = QImage()
        self.setAccessibleName("Image")

    def show_image(self, image: QImage) -> None:
        self._image, self._fitted = image, QImage()
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        room = self._image.size().boundedTo(self.rect().adjusted(16, 16, -16, -16).size())
        size = self._image.size().scaled(room, Qt.AspectRatioMode.KeepAspectRatio)
        if size.isEmpty():
            return
        if self._fitted.size() != (pixels := size * self.devicePixelRatioF()):
            self._fitted = self._image.scaled(
                pixels, mode=Qt.TransformationMode.SmoothTransformation
            )
        box = QRect(self.rect().topLeft(), size)
        box.moveCenter(self.rect().center())
        with QPainter(self) as painter:
            painter.fillRect(box.adjusted(-1, -1, 1, 1), QColor(colors().border))
            painter.drawImage(box, self._fitted)
