"""The tools that drive the installed Chrome."""

from typing import Annotated

from msgspec.structs import replace
from pydantic import Field

from tiller.browser import installation
from tiller.browser.chrome import Visit
from tiller.browser.origins import allowed_origins
from tiller.browser.page import BrowserError, Page, Proposal, Verb, outline
from tiller.model.events import ToolCall
from tiller.permissions.verdicts import READ_ONLY
from tiller.turn.provider import Answered
from tiller_providers.builtin.tools.tool import Arguments, Done, Tool, ToolError, Workbench

Address = Annotated[str, Field(max_length=4096)]


class BrowserOpen(Tool):
    """Open a web page in a browser, and get its text and numbered controls. With no url, read the
    open page again. The page reaches only its own origin and those in `also`."""

    name = "browser_open"
    group = "read"

    url: Address = ""
    also: Annotated[list[Address], Field(max_length=10)] = []
    offset: Annotated[int, Field(ge=0)] = 0

    @classmethod
    def is_offered(cls, bench: Workbench) -> bool:
        return installation.is_ready()

    def subject(self) -> str:
        return self.url

    def outgoing(self) -> list[str]:
        return [self.url]

    async def describe(self, call: ToolCall, bench: Workbench) -> ToolCall:
        if problem := installation.problem():
            raise ToolError(problem)
        if not self.url:
            return replace(call, kind="think", title="Read the open page")
        origins = allowed_origins([self.url, *self.also])
        reach = f"The page may reach: {', '.join(sorted(map(str, origins)))}"
        reach += f"\n{self.url}" if self.url[200:] else ""  # the title has only its start
        return replace(call, kind="fetch", title=f"Open {self.url[:200]}", input=reach)

    async def run(self, call: ToolCall, bench: Workbench) -> Done:
        if self.url:
            page = await bench.held(Visit).open(self.url, allowed_origins([self.url, *self.also]))
        else:
            page = await bench.held(Visit).tab.snapshot()
        return Done(_show(page, bench, self.offset))


class PageAction(Arguments):
    verb: Verb
    ref: int
    value: str | None = None


class BrowserAct(Tool):
    """Act on the open page's controls, by their numbers and in order, and get the page after it.
    `fill` and `select` take a value. Send all that one page needs in one call."""

    name = "browser_act"
    group = "read"  # a focus is about the workspace, which this leaves alone

    actions: Annotated[list[PageAction], Field(min_length=1, max_length=20)]

    @classmethod
    def is_offered(cls, bench: Workbench) -> bool:
        return installation.is_ready() and not bench.read_only

    def outgoing(self) -> list[str]:
        return [action.value or "" for action in self.actions]

    async def describe(self, call: ToolCall, bench: Workbench) -> ToolCall:
        return replace(call, title="Act on the open page")

    async def permit(self, call: ToolCall, bench: Workbench) -> Answered:
        """The batch asks for each action, as the page stands by then."""
        return Answered(bench.host.access != "read-only", READ_ONLY.reason)

    async def run(self, call: ToolCall, bench: Workbench) -> Done:
        tab, shown, trouble = bench.held(Visit).tab, bench.held(Visit).shown, []
        from tiller.browser.batch import Batch  # with a tab, Playwright is there

        assert shown
        batch = Batch(tab, shown, bench.host, call)
        try:
            await batch.run([Proposal(each.verb, each.ref, each.value) for each in self.actions])
        except BrowserError as error:
            trouble = [f"Stopped at action {len(batch.done) + 1}. {error}"]
        lines = [*(f"Done: {words[:200]}" for words in batch.done), *trouble]
        try:
            lines.append(_show(await tab.snapshot(), bench))
        except BrowserError as error:  # the model must still learn what was done
            lines.append(str(error))
        return Done("\n".join(lines), ok=not trouble)


def _show(page: Page, bench: Workbench, offset: int = 0) -> str:
    bench.held(Visit).shown = page
    text = outline(page, offset, bench.text_limit)
    if left_out := sorted(bench.held(Visit).tab.watch.left_out):
        text += f"\n[Not loaded, since `also` lacks them: {', '.join(left_out[:5])}]"
    return text
