"""`tiller models`: what would run on this machine, and making it a route."""

import asyncio
import sys

from tiller.base.formatting import size_in_words
from tiller.errors import UsageError
from tiller.settings.file import SettingsFile
from tiller_app.cli.output import JsonFlag, say, say_json, say_table
from tiller_providers.builtin.device import catalog
from tiller_providers.builtin.device.servers import find_servers


def offer(*, json: JsonFlag = False) -> None:
    """List the coding models that fit this machine's memory, and those of Ollama or LM Studio."""
    rows = [(m.id, m.name, m.repository, m.bytes) for m in catalog.fitting()]
    rows += [(m.id, m.model, m.server, 0) for m in asyncio.run(find_servers())]
    header = ("id", "model", "source", "download_bytes")
    if json:
        say_json(dict(zip(header, row, strict=True)) for row in rows)
        return
    say_table(
        (*header[:-1], "download"),
        [(*row, size_in_words(size) if size else "none") for *row, size in rows],
        empty="No model fits this machine's memory, and no Ollama or LM Studio is running.",
    )


def add(id: str | None = None, /) -> None:
    """Download an offered model and make it the route builtin/ID.

    Args:
        id: One from `tiller models offer`. By default, the best that fits.
    """
    from rich.console import Console
    from rich.progress import DownloadColumn, Progress

    settings, id = SettingsFile(), id and id.lower()
    if model := next((m for m in catalog.fitting() if id in (None, m.id)), None):
        id, entry = model.id, catalog.entry(model)
    elif served := next((m for m in asyncio.run(find_servers()) if m.id == id), None):
        id, entry = served.id, served.entry()
    else:
        raise UsageError("No such model is on offer for this machine. See `tiller models offer`.")
    present = settings.current.models.get(id)
    if present and present.model != entry["model"]:
        raise UsageError(f"[models.{id}] is another model. Rename it in {settings.path} first.")
    if model:
        columns = (*Progress.get_default_columns(), DownloadColumn())
        with Progress(*columns, console=Console(file=sys.stderr)) as bar:
            row = bar.add_task(model.name, total=model.bytes)
            asyncio.run(
                catalog.download(
                    model, lambda done, all: bar.update(row, completed=done, total=all)
                )
            )
    if not present:
        settings.update({("models", id): entry})
    say(f"builtin/{id} is ready. Try: tiller run --route builtin/{id} 'Explain this project'")
