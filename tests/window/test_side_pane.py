"""The frame of the side pane, and icons."""

from PySide6.QtGui import QColor

from support.window import wait_for
from tiller_app.window.icons import icon
from tiller_app.window.theme import colors, theme
from tiller_app.window.widgets.buttons import Button


def test_an_icon_follows_the_theme(qapp):
    square = icon("check-circle", "good")  # an older name
    for choice in ("dark", "light"):
        theme().choose(choice)
        image = square.pixmap(48, 48).toImage()
        assert QColor(colors().good) in [image.pixelColor(x, 24) for x in range(8)]


def test_the_pane_fills_the_window_and_its_buttons_find_room(flooded):
    ui = flooded()
    ui.run("go")
    pane, button = ui.page.conversation.pane, Button("A button with a long label " * 2)
    pane.add_button(button)
    top = lambda widget: widget.mapTo(pane, widget.rect().topLeft()).y()  # noqa: E731
    wait_for(lambda: button.isVisible() and top(button) > top(pane.tabs) + 30)
    ui.click("Fill the window")
    wait_for(lambda: pane.width() >= ui.window.width() - 1 and top(button) < top(pane.tabs) + 9)
    ui.window.run("prompt")
    assert ui.window.sidebar.isVisible() and ui.composer.isVisible()
