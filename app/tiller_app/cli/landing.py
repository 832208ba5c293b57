"""`tiller tasks land`, `pr`, `commit`, `update` and `checks`."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated, Literal

import msgspec
from cyclopts import Parameter

from tiller.errors import TillerError, UsageError
from tiller.host.host import Host
from tiller.host.landing import Action, Conflicts
from tiller.model.landing import Check, ReviewComment
from tiller_app.cli.asking import has_terminal
from tiller_app.cli.output import JsonFlag, say, say_json, tell
from tiller_app.wiring import build_host

Text = Annotated[str | None, Parameter(allow_leading_hyphen=True)]
Flag = Annotated[bool, Parameter(negative="")]


async def land(
    id: str,
    /,
    *,
    message: Text = None,
    base: str | None = None,
    resolve: Flag = False,
    include_edits: Flag = False,
    json: JsonFlag = False,
) -> None:
    """Commit a task's own work onto its base branch. Your uncommitted edits stay uncommitted.

    Args:
        id: The task, as `tiller tasks list` shows it.
        message: The commit message. By default, the agent drafts one.
        base: The branch to land on. By default, the one that you were on when the task began.
        resolve: On a conflict, have the agent resolve it in the worktree. Then land again.
        include_edits: Also commit those of your uncommitted edits that the work builds on.
    """
    await _do(id, "land", base, json, message, resolve=resolve, include_edits=include_edits)


async def pr(
    id: str,
    /,
    *,
    message: Text = None,
    base: str | None = None,
    include_edits: Flag = False,
    json: JsonFlag = False,
) -> None:
    """Commit a task's own work, push its branch, and open a pull request through `gh`.

    Run it again to push more work to the same pull request. It prints the address.

    Args:
        id: The task, as `tiller tasks list` shows it.
        message: The commit message, and the pull request's text. By default, the agent drafts one.
        base: The branch to merge into.
        include_edits: Also commit those of your uncommitted edits that the work builds on.
    """
    await _do(id, "pr", base, json, message, include_edits=include_edits)


async def commit(
    id: str, /, *, message: Text = None, include_edits: Flag = False, json: JsonFlag = False
) -> None:
    """Commit a task's own work on the branch that it works on.

    Args:
        id: The task, as `tiller tasks list` shows it.
        message: The commit message. By default, the agent drafts one.
        include_edits: Also commit those of your uncommitted edits that the work builds on.
    """
    await _do(id, "commit", None, json, message, include_edits=include_edits)


async def update(
    id: str, /, *, base: str | None = None, resolve: Flag = False, json: JsonFlag = False
) -> None:
    """Bring the base branch's new commits into a task's worktree. A conflict changes nothing.

    Args:
        id: The task, as `tiller tasks list` shows it.
        base: Make this the task's base branch first.
        resolve: On a conflict, have the agent resolve it in the worktree.
    """
    await _do(id, "update", base, json, resolve=resolve)


async def checks(
    id: str,
    /,
    *,
    send: Annotated[list[int] | None, Parameter(negative=())] = None,
    json: JsonFlag = False,
) -> None:
    """List the checks and review comments of a task's pull request.

    Args:
        id: The task, as `tiller tasks list` shows it.
        send: Give the one with this number to the agent. Repeat it for more.
    """
    async with _host() as host:
        feedback = await host.landing.feedback(host.tasks.get(id).id)
        items: list[Check | ReviewComment] = [*feedback.checks, *feedback.comments]
        if send:
            if unknown := [number for number in send if not 1 <= number <= len(items)]:
                raise UsageError(f"There is no number {unknown[0]}: the list has {len(items)}.")
            prompt = await host.landing.prompt_for(id, [items[number - 1] for number in send])
            await _ask_agent(host, id, prompt, json)
            return
    tell(f"{feedback.pull.summary} {feedback.pull.url}\n{feedback.problem}".strip())
    for number, item in enumerate(items, 1):
        if json:
            kind = "check" if isinstance(item, Check) else "comment"
            say_json([{"type": kind, "number": number, **msgspec.structs.asdict(item)}])
        elif isinstance(item, Check):
            say(f"{number}. {item.state}: {item.name} {item.url}".rstrip())
        else:
            say(f"{number}. {item.author} {item.place}".rstrip())
            say("\n".join(f"   {line}" for line in item.text.splitlines()))


async def resolve_apply(id: str, json: bool) -> bool:
    """Whether there was a conflict, which the agent has now been given."""
    async with _host() as host:
        if prompt := await host.review.resolve_apply(id):
            await _ask_agent(host, id, prompt, json)
            tell(f"Look at the result, and then run `tiller tasks apply {id}`.")
        return bool(prompt)


async def _do(
    id: str,
    action: Action | Literal["update"],
    base: str | None,
    json: bool,
    message: str | None = None,
    *,
    resolve: bool = False,
    include_edits: bool = False,
) -> None:
    async with _host() as host:
        landing = host.landing
        if base is not None:
            await landing.choose_base(id, base)
        try:
            if action == "update":
                done = await landing.update(id)
            else:
                done = await landing.carry_out(id, action, message, include_edits=include_edits)
        except Conflicts as conflicts:
            if not resolve:
                command = f"tiller tasks {'land' if action == 'land' else 'update'} {id} --resolve"
                raise TillerError(f"{conflicts} `{command}` has the agent resolve it.") from None
            done = await landing.resolve(id, action)
            if done.prompt:
                await _ask_agent(host, id, done.prompt, json)
            if action == "land":
                raise TillerError(
                    f"Not landed yet. Look at the result, and then run `tiller tasks land {id}`."
                ) from None
    tell(done.summary)
    url = done.pull.url if done.pull else None
    if json:
        say_json([{"task": id, "base": done.base, "commit": done.commit or None, "url": url}])
    elif action == "pr" and url:
        say(url)


async def _ask_agent(host: Host, id: str, prompt: str, json: bool) -> None:
    from tiller_app.cli.run import follow

    follow(host, id, json, [])
    if (await host.turns.send(id, prompt)).status != "done":
        raise TillerError(f'The agent did not finish. To go on: tiller run --task {id} "Go on."')


@asynccontextmanager
async def _host() -> AsyncIterator[Host]:
    host = build_host(attended=has_terminal())
    try:
        yield host
    finally:
        await host.close()
