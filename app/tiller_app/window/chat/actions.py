"""What the rows of a chat can ask of the window."""

from collections.abc import Callable
from pathlib import PurePath

from PySide6.QtCore import QObject, Signal

from tiller.model.route import Offer
from tiller_app.window.bridge import Bridge
from tiller_app.window.chat.stopwatch import Stopwatch


class ChatActions(QObject):
    show_receipt = Signal(str)
    show_changes = Signal(object, str)  # a turn's Result, and the file to show first
    allow_edits = Signal(str)  # a request's id
    reply = Signal(str, bool, bool, str)  # a request's id, then the fields of a Reply
    overrule = Signal(str)  # a route's id
    fill = Signal(str, object)  # a form's id, and its values or None
    answer_plan = Signal(
        object, object, object
    )  # a ProposedPlan, a Reply, and another route or None
    hand_over = Signal(str)  # a route's id
    edit = Signal(int, object)  # a turn, and its Prompt
    fork = Signal(int)  # the last turn to take along
    open_task = Signal(str)
    stop_lane = Signal(str)
    undo = Signal(int)  # a turn
    toggle_steps = Signal(object)  # Steps
    fix = Signal(str)  # an authored run's id
    go_on = Signal()
    go_on_at_reset = Signal()
    go_back = Signal(int, int)  # a turn, and one of its failed attempts
    show_findings = Signal(str)  # the file to show first
    set_up_routes = Signal()
    hold_still = Signal()  # a row is about to grow under the user's pointer

    def __init__(self, bridge: Bridge, parent: QObject) -> None:
        super().__init__(parent)
        self.bridge = bridge
        self.stopwatch = Stopwatch(bridge, self)
        self.workspace = ""
        self.offers: Callable[[], list[Offer]] = list  # the routes that could take the task
        self.knows_turns = False  # not while only the end of a long task is shown
        self.is_authored = False  # it takes no messages
        self.is_read_only = False  # while another process runs the task

    def short_path(self, path: str, workspace: str | None = None) -> str:
        whole, root = PurePath(path), workspace or self.workspace
        return str(whole.relative_to(root)) if root and whole.is_relative_to(root) else path
