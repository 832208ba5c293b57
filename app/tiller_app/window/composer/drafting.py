"""Which draft the composer holds, and every change to a draft that is not typed."""

from tiller.model.events import Prompt
from tiller.model.task import Message
from tiller_app.window.composer.composer import Composer
from tiller_app.window.composer.draft import Draft, Drafts


class DraftEditor:
    """Chooses the composer's draft, and makes every change to a draft that is not typed."""

    def __init__(self, composer: Composer, drafts: Drafts) -> None:
        self._composer, self._drafts = composer, drafts
        composer.draft_edited.connect(drafts.save_soon)
        composer.queue.taken.connect(self._take_in)
        drafts.loaded.connect(self.changed)

    def prepare(self, prompt: str, route: str | None) -> None:
        """Fill the composer of the new task, and spare what its draft holds."""
        draft = self._drafts[""] if prompt == self._drafts[""].text else Draft(prompt)
        draft.route = route
        self._composer.show_draft(draft)

    def keep_stray(self) -> None:
        """A prompt from the command line that did not start joins the new task's draft."""
        draft, kept = self._composer.draft, self._drafts[""]
        if not (draft is kept or draft.is_sending):
            kept.take_in(draft.message)
            self._composer.show_draft(kept)
            self._drafts.save_soon()

    def give_to(self, task: str, draft: Draft) -> None:
        """Hand a draft to the task that it has started."""
        self._drafts[task] = draft
        if self._drafts[""] is draft:
            self._drafts[""] = Draft(route=draft.route)

    def edit(self, turn: int, prompt: Prompt) -> None:
        from tiller.turn.prompts import is_mention

        if not (draft := self._composer.draft).is_sending:
            copies = [each for each in prompt.attachments if not is_mention(each, prompt.text)]
            message = Message(prompt.text, attachments=copies, collaborative=prompt.collaborative)
            draft.begin_edit(turn, message)
            self.changed(draft)
            self._composer.box.setFocus()

    def changed(self, draft: Draft) -> None:
        self._drafts.save_soon()
        if draft is self._composer.draft:
            self._composer.show_draft(draft)

    def _take_in(self, task: str, message: Message) -> None:
        self._drafts[task].take_in(message)
        self.changed(self._drafts[task])
        self._drafts.save()
        self._composer.box.setFocus()
