"""Judges whether the page that follows a form says that the form was taken."""

from dataclasses import dataclass

from tiller.browser.labels import Check, commits
from tiller.browser.page import Page

_TAKEN = ("It was successful.", "It was saved.", "It was created.", "It was sent.", "I thank you.")
MAX_READ = 3  # texts of a reply, and buttons


@dataclass
class Reply:
    before: Page
    after: Page
    typed: list[str]  # the user's own words, which are not the page's verdict
    has_draft: bool  # a field, perhaps a hidden one, still has what was typed

    def __post_init__(self) -> None:
        old = {*_texts(self.before), *(message.text for message in self.before.messages)}
        self.messages = [message for message in self.after.messages if message.text not in old]
        self.texts = list(dict.fromkeys(t for t in _texts(self.after) if t not in old))
        self.notices = list(dict.fromkeys(message.text for message in self.messages))

    @property
    def text(self) -> str:
        """The page's new notices, or else all of its new text."""
        whole = [n for n in self.notices if not any(n != m and n in m for m in self.notices)]
        return " ".join(whole or self.texts)

    def doubt(self, expected: str, check: Check) -> str | None:
        """Why the form may not have been taken. None if it was."""
        tones = {message.tone for message in self.messages}
        if "bad" in tones:
            return "The page reports a problem."
        if self.after.is_cut:
            return "The reply is too large to read whole."
        expected = " ".join(expected.casefold().split())
        if expected not in " ".join([*self.notices, *self.texts]).casefold():
            return "The page does not show the expected text."
        said = [self._unquoted(text) for text in (self.notices or self.texts)[:MAX_READ]]
        said = [text for text in said if any(map(str.isalpha, text))]
        failures = check([("It failed.", text) for text in said])
        if any(reading.score >= 0.5 for reading in failures):
            return "The page reports a problem."
        if "good" in tones:
            return None
        hopeful = [text for text, r in zip(said, failures, strict=False) if r.against >= 0.7]
        is_taken = any(r.score >= 0.5 for t in hopeful for r in check([(c, t) for c in _TAKEN]))
        if self.notices:
            is_expected = expected and expected in self._unquoted(self.text).casefold()
            if (is_taken and hopeful == said) or is_expected:
                return None
            if hopeful != said:
                return "The page does not confirm the form."
        if self.has_draft or self._asks_for_more(check):
            return "The page still waits for something to be sent."
        has_moved = self.after.url.partition("#")[0] != self.before.url.partition("#")[0]
        is_listed = has_moved and any(value in text for value in self.typed for text in self.texts)
        is_expected = expected and expected in self._unquoted(" ".join(self.texts)).casefold()
        is_proven = is_taken or is_expected or is_listed
        return None if is_proven else "The page does not confirm the form."

    def _asks_for_more(self, check: Check) -> bool:
        """As a sign-in page does, or the next step of a wizard, or a last look before sending."""
        old = {(control.label, control.target) for control in self.before.controls}
        new = [c for c in self.after.controls if not c.in_menu and (c.label, c.target) not in old]
        buttons = [control for control in new if control.kind == "submit"][:MAX_READ]
        return any(control.kind == "secret" for control in new) or any(
            commits(button, check) is not False for button in buttons
        )

    def _unquoted(self, text: str) -> str:
        for value in self.typed:
            text = text.replace(value, "X") if " " in value or value == text else text
        return text


def _texts(page: Page) -> list[str]:
    texts = [text for passage in page.passages for text in (passage.heading, passage.text)]
    return list(filter(None, [page.heading, *page.statuses, *texts]))
