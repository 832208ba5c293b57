"""Running a command, in the sandbox wherever one can start."""

import asyncio
from functools import cached_property, partial
from typing import Annotated

from msgspec.structs import replace
from pydantic import Field

from tiller.model.enums import Focus
from tiller.model.events import ToolCall
from tiller.permissions import sandbox
from tiller.permissions.commands import Kind, classify
from tiller.permissions.shell import Ending, run_command
from tiller.turn.provider import Answered
from tiller_providers.builtin.tools.background import Jobs
from tiller_providers.builtin.tools.tool import Done, Tool, Workbench

SANDBOX_NOTE = (
    "It runs in a sandbox: it can write only to the workspace and $TMPDIR, cannot read secrets, "
    "and has no network unless you set `network`. A local server and its clients each need that."
)
STOPPED = "[The sandbox seems to have stopped it: {obstacle}. {way}]"
WAY_OUT = (
    "Do not change the project to get around that, and do not try to see a secret. If the command "
    "is needed, set `network` (also for a server on localhost), or else `unconfined`."
)
AT_A_LIMIT = "[If it needs longer, raise `timeout` or set `background`. Filter long output.]"
_FOCUS: dict[Kind, Focus] = {"read": "inspect", "change": "implement", "run": "verify"}


class Shell(Tool):
    """Run a bash command in the workspace. Each call is a new shell with no input, and whatever it
    leaves running is ended. Of long output you get the start and the end. To leave a server or a
    watcher running, set `background` and use no `&`."""

    name = "shell"

    command: Annotated[str, Field(min_length=1, max_length=100_000)]
    timeout: Annotated[float, Field(gt=0, le=3600, description="Seconds")] = 120
    network: Annotated[bool, Field(description="Ask for the network, as for a download")] = False
    unconfined: Annotated[bool, Field(description="Ask to leave the sandbox that stopped it")] = (
        False
    )
    background: Annotated[bool, Field(description="Keep it running, as for a server")] = False
    _is_confined: bool = True
    _has_network: bool = False

    @cached_property
    def _kind(self) -> Kind:
        return classify(self.command)

    def needs(self) -> set[str]:
        return {f"shell-{self._kind}"}

    def focus(self) -> Focus:
        return _FOCUS[self._kind]

    def subject(self) -> str:
        return self.command

    async def describe(self, call: ToolCall, bench: Workbench) -> ToolCall:
        title = self.command.strip().partition("\n")[0][:200]
        title = f"In the background: {title}" if self.background else title
        folder = str(bench.workspace)
        return replace(call, kind="execute", title=title, command=self.command, cwd=folder)

    async def permit(self, call: ToolCall, bench: Workbench) -> Answered:
        """Fixes the confinement, so that the command runs just as it was put to the user."""
        host, settings = bench.host, bench.host.settings.permissions
        self._is_confined = settings.sandbox or bench.read_only
        if self.unconfined and bench.read_only:
            return Answered(False, "The access level is read-only, so it stays in the sandbox.")
        if self._is_confined and (problem := await asyncio.to_thread(sandbox.problem)):
            is_full = host.access == "full"  # which was chosen with the sandbox in mind
            need = "your yes" if is_full else "a rule or your yes"
            bench.warn_once(f"{problem} Commands run unconfined, and each needs {need}.")
            self._is_confined = False
            return await host.permit(call, ask=is_full)
        if not self._is_confined:
            return await host.permit(call)
        if self.unconfined:  # a person decides, whatever the rules and the access level allow
            self._is_confined = False
            return await host.permit(call, sandbox="off, for this command", ask=True)
        self._has_network = settings.network or self.network
        writes = "read-only" if bench.read_only else "writes to the workspace only"
        return await host.permit(
            call,
            sandbox=f"{writes}, {'with' if self._has_network else 'no'} network",
            ask=self.network and not settings.network and host.access != "full",
        )

    async def run(self, call: ToolCall, bench: Workbench) -> Done:
        run = partial(
            run_command,
            self.command,
            workspace=bench.workspace,
            scratch=bench.scratch,
            confined=self._is_confined,
            write_workspace=not bench.read_only,
            network=self._has_network,
            limit=bench.text_limit,
            task=bench.task,
            deny=[*bench.host.settings.managed.deny, *bench.host.settings.permissions.deny],
        )
        advice = partial(_advice, read_only=bench.read_only)
        if self.background:
            return await bench.held(Jobs).start(
                self.command, lambda follow: run(seconds=None, on_start=follow), advice, bench
            )
        ending = await run(
            seconds=self.timeout, show=lambda output: bench.host.emit(replace(call, output=output))
        )
        hint = f"\n{AT_A_LIMIT}" if ending.status is None else ""
        return Done((ending.text or "[No output]") + hint + advice(ending), ok=ending.status == 0)


def _advice(ending: Ending, *, read_only: bool) -> str:
    way = "The access level is read-only." if read_only else WAY_OUT
    return "\n" + STOPPED.format(obstacle=ending.obstacle, way=way) if ending.obstacle else ""
