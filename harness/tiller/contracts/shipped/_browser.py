"""Shared by the tasks that use the browser: each browser error becomes a stop with evidence."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any

from msgspec import Meta

from tiller.browser.page import BrowserError, Page
from tiller.contracts.api import Stop, Task

Sources = Annotated[list[str], Meta(max_length=50, description="More origins that are allowed.")]
PageSeconds = Annotated[float, Meta(gt=0, le=120, description="How long to wait for a page.")]


@contextmanager
def named_stops(task: Task[Any, Any], source: str) -> Iterator[None]:
    try:
        yield
    except BrowserError as error:
        task.keep(source, str(error))
        if error.name.endswith("_refused"):
            cure = " To allow it, add it to `sources`." if "allowed source" in str(error) else ""
            raise Stop("blocked", error.name, f"{error}{cure}") from error
        raise Stop("failed", error.name, str(error)) from error


def stop_at_planted(task: Task[Any, Any], page: Page) -> None:
    """Call this before any of the page's text can reach a decision."""
    if page.planted:
        task.keep(page.url, page.planted)
        detail = "The page has text that gives orders to an agent. It is in the evidence."
        raise Stop("needs_review", "planted_instructions", detail)
