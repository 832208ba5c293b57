"""A label in which the names of files are links. All else in it stays text."""

from PySide6.QtCore import Qt

from tiller_app.window.rows.file_links import file_links
from tiller_app.window.rows.markdown import with_file_links
from tiller_app.window.rows.mentions import Mention
from tiller_app.window.widgets.text import Label, Role


class LinkedLabel(Label):
    def __init__(self, text: str, role: Role = "") -> None:
        super().__init__(text, role, wrap=True)
        self._words = text
        self.linkActivated.connect(lambda link: file_links().opened.emit(Mention.of_link(link)))
        file_links().learned.connect(self._link)
        self._link()

    def _link(self) -> None:
        html = with_file_links(self._words, file_links().exists)
        if "<a " in html:
            html = html.replace("<a ", '<a style="text-decoration: none" ')
            self.setTextFormat(Qt.TextFormat.RichText)
            self.setText(f'<span style="white-space: pre-wrap">{html}</span>')
