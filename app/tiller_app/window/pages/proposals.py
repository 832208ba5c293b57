"""Each proposal with its diff and its replay, and the acts that close it."""

from functools import partial

from PySide6.QtWidgets import QWidget

from tiller.base.formatting import local_time, sentence_case
from tiller.host.policy import (
    Change,
    Finding,
    PolicyOverview,
    Proposal,
    Replay,
    Scenario,
    Verdict,
    finding_lines,
    value_text,
)
from tiller_app.window.bridge import Bridge
from tiller_app.window.pages.elements import Line, LongList, Note, Section
from tiller_app.window.pages.hosted_consent import confirm_hosted
from tiller_app.window.theme import Tone
from tiller_app.window.widgets.buttons import Button
from tiller_app.window.widgets.dialogs import ask_for_text
from tiller_app.window.widgets.layouts import STRETCH, Card, add, column, row
from tiller_app.window.widgets.text import Label, Pill

TONES: dict[Verdict, Tone] = {
    "regression": "bad",
    "improvement": "good",
    "changed": "accent",
    "not_replayed": "warning",
}


class ReviewTab(Section):
    def __init__(self, bridge: Bridge) -> None:
        super().__init__()
        self._bridge = bridge
        self._cards: dict[str, _ProposalCard] = {}
        self._list, self._problem = column(spacing=12), Note()
        self._nothing = Card(
            Label("Nothing waits for a review", "strong"),
            Label(
                "Change a rule under In force, and it shows here as a proposal.", "muted", wrap=True
            ),
        )
        about = "A change takes effect only once it has been replayed and someone approves it."
        self.group("Proposals", about, self._problem, self._nothing, self._list)

    def show_overview(self, overview: PolicyOverview) -> None:
        self._problem.say(overview.problem, "bad")
        self._nothing.setVisible(not overview.proposals)
        for id in self._cards.keys() - {proposal.id for proposal in overview.proposals}:
            self._cards.pop(id).deleteLater()
        for proposal in overview.proposals:
            if proposal.id not in self._cards:
                self._cards[proposal.id] = _ProposalCard(self._bridge, proposal)
                self._list.insertWidget(0, self._cards[proposal.id])
            self._cards[proposal.id].show_proposal(proposal, overview)


class _ProposalCard(Card):
    def __init__(self, bridge: Bridge, proposal: Proposal) -> None:
        super().__init__()
        self._bridge, self._id = bridge, proposal.id
        self._scenarios: dict[str, Scenario] = {}
        self._approver, self._summary = "", ""
        self._state, self._result, self._note = Pill(), Note(), Note()
        self._diff = LongList(_change_line, ("No change from the policy in force", ""))
        self._findings = LongList(self._finding_line)
        self._replay = Button("Replay", partial(self._start_replay, hosted=False))
        self._hosted = Button("Replay with the hosted service", self._ask_for_hosted)
        self._approve = Button("Approve…", self._ask_for_name, "primary")
        reject = Button("Reject", self._reject)
        origin = f"{proposal.note} By {proposal.by}, {local_time(proposal.time)}."
        self.body.setSpacing(10)
        add(
            self.body,
            row(
                Label("Proposal", "strong"),
                Label(proposal.id, "code", selectable=True),
                STRETCH,
                self._state,
            ),
            Label(origin, "small", wrap=True),
            self._diff,
            self._result,
            self._findings,
            self._note,
            row(self._replay, self._hosted, STRETCH, reject, self._approve),
        )

    def show_proposal(self, proposal: Proposal, overview: PolicyOverview) -> None:
        replay = proposal.replay
        self._scenarios = {scenario.id: scenario for scenario in overview.scenarios}
        self._approver, self._summary = overview.approver, replay.in_words() if replay else ""
        self._state.set(*_state(replay))
        self._diff.show_items(proposal.changes)
        self._result.say(self._summary, "strong")
        findings = replay.findings if replay else []
        self._findings.show_items([each for each in findings if each.scenario in self._scenarios])
        self._findings.setVisible(bool(findings))
        self._hosted.setVisible(overview.is_hosted)
        self._approve.setEnabled(replay is not None)
        self._approve.setToolTip("" if replay else "Replay it first.")

    def _finding_line(self, finding: Finding) -> QWidget:
        scenario = self._scenarios[finding.scenario]
        verdict = Pill(sentence_case(finding.verdict), TONES[finding.verdict])
        return Line(scenario.title, "\n".join(finding_lines(finding, scenario)), verdict)

    def _ask_for_hosted(self) -> None:
        start = partial(self._start_replay, hosted=True)
        confirm_hosted(self._bridge, self, "", start, failed=self._note.fail)

    def _start_replay(self, *, hosted: bool) -> None:
        self._show_busy(True)
        ended = partial(self._show_busy, False)
        replay = self._bridge.call(self._bridge.host.policy.replay, self._id, hosted=hosted)
        self._note.attempt(replay, lambda _: ended(), ended)

    def _show_busy(self, is_busy: bool) -> None:
        self._replay.setText("Replaying…" if is_busy else "Replay")
        for button in (self._replay, self._hosted):
            button.setEnabled(not is_busy)

    def _ask_for_name(self) -> None:
        def approve(name: str) -> None:
            self._note.attempt(self._bridge.call(self._bridge.host.policy.approve, self._id, name))

        detail = (
            f"{self._summary} It applies to the next decision, and is recorded under this name."
        )
        ask_for_text(self, "Approve this proposal?", detail, self._approver, "Approve", approve)

    def _reject(self) -> None:
        self._note.attempt(self._bridge.call(self._bridge.host.policy.reject, self._id))


def _state(replay: Replay | None) -> tuple[str, Tone]:
    if replay is None:
        return "Needs a replay", "warning"
    return ("Has regressions", "bad") if replay.regressions else ("Replayed", "good")


def _change_line(change: Change) -> QWidget:
    line = Line(change.name)
    line.title.set_role("mono")
    old, new = f"− {value_text(change.old)}", f"+ {value_text(change.new)}"
    add(line.body, Label(old, "bad", wrap=True), Label(new, "good", wrap=True))
    return line
