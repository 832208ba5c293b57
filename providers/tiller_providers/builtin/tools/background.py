"""Commands that keep running after their call, and the tool that reads and stops them."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Annotated, Any

from msgspec.structs import replace
from pydantic import Field

from tiller.base import redaction
from tiller.base.ids import new_id, now
from tiller.errors import TillerError
from tiller.model.events import BackgroundProcess, ToolCall
from tiller.permissions.shell import Ending, Output
from tiller.system.jobs import TAIL_BYTES
from tiller_providers.builtin.masks import masked
from tiller_providers.builtin.tools.tool import Done, Tool, ToolError, Workbench

#: Built-in: Background processes of one task. The next is refused.
MAX_PROCESSES = 8
KEPT_ENDED = 32
FIRST_LOOK_SECONDS = 1.0  # most commands that cannot start have said so by then
POLL_SECONDS = 0.1

Start = Callable[[Callable[[Output], None]], Coroutine[Any, Any, Ending]]


class Job:
    """One background command. Its event, `shown`, is what the user was last told of it."""

    def __init__(self, command: str, start: Start, advice: Callable[[Ending], str]) -> None:
        self.shown = BackgroundProcess(new_id("p"), redaction.mask_secrets(command), now())
        self._command = command
        self._advice = advice
        self._output = Output(0)
        self._read_bytes = self._read_lines = 0
        self._task = asyncio.create_task(self._run(start))

    @property
    def state(self) -> BackgroundProcess:
        if not self._task.done():
            return self.shown
        status = None if self._task.cancelled() else self._task.result().status
        return replace(
            self.shown, status="stopped" if status is None else "exited", exit_status=status
        )

    @property
    def summary(self) -> str:
        state = self.state
        how = {"running": "is running", "stopped": "was stopped"}.get(state.status)
        return f"Process {state.id} {how or f'ended with exit status {state.exit_status}'}."

    @property
    def printed(self) -> str:
        return self._output.text()[-TAIL_BYTES:]

    async def wait(self, seconds: float, until: str = "") -> None:
        """Returns early when it ends, or when its unread output holds `until`."""
        clock, looked_at = asyncio.get_running_loop().time, -1
        deadline = clock() + seconds
        while not self._task.done() and (left := deadline - clock()) > 0:
            if until and looked_at != (looked_at := self._output.size) and until in self._unread():
                return
            await asyncio.wait([self._task], timeout=min(left, POLL_SECONDS) if until else left)

    def read(self) -> Done:
        text = self._unread() or "[No new output]"
        self._read_bytes, self._read_lines = self._output.size, self._output.lines
        text, state = f"{text}\n[{self.summary}]", self.state
        if self._task.done() and not self._task.cancelled():
            ending = self._task.result()
            reason = f"\n{ending.text.splitlines()[-1]}" if ending.status is None else ""
            text += reason or self._advice(ending)
        return Done(text, ok=not state.exit_status)

    async def stop(self) -> None:
        if not self._task.cancelling():
            self._task.cancel()
        await asyncio.wait([self._task])

    async def _run(self, start: Start) -> Ending:
        def follow(output: Output) -> None:
            self._output = output

        try:
            return await start(follow)
        except (TillerError, OSError, ValueError) as error:
            return Ending(None, f"[It could not start: {error}]")

    def _unread(self) -> str:
        """Masked as a whole and then cut, so that no secret is split between two reads."""
        output = self._output
        if output.size == self._read_bytes:
            return ""
        text = output.text()
        if not (self._task.done() or output.ends_a_line):
            text = text[: len(text) - redaction.unfinished_secret(text)]
        lines = masked(text, self._command).split("\n")
        count = output.lines - self._read_lines + (0 if output.ends_a_line else 1)
        return "\n".join(lines[-count:])


class Jobs:
    def __init__(self) -> None:
        self._jobs: dict[str, Job] = {}

    def running(self) -> list[BackgroundProcess]:
        return [job.shown for job in self._jobs.values() if job.state.status == "running"]

    async def start(
        self, command: str, start: Start, advice: Callable[[Ending], str], bench: Workbench
    ) -> Done:
        if len(self.running()) >= MAX_PROCESSES:
            raise ToolError(f"{MAX_PROCESSES} processes are running. Stop one. {self._listing()}")
        ended = [id for id, job in self._jobs.items() if job.shown.status != "running"]
        for id in ended[:-KEPT_ENDED]:
            del self._jobs[id]
        job = Job(command, start, advice)
        self._jobs[job.shown.id] = job
        bench.host.emit(job.shown)
        await job.wait(FIRST_LOOK_SECONDS)
        return self.read(job, bench)

    def output(self, id: str) -> str | None:
        return self._jobs[id].printed if id in self._jobs else None

    def get(self, id: str) -> Job:
        if id not in self._jobs:
            raise ToolError(
                f"There is no process {id!r}. Those of an earlier session have ended. "
                f"{self._listing()}"
            )
        return self._jobs[id]

    def read(self, job: Job, bench: Workbench) -> Done:
        self._announce(job, bench)
        return job.read()

    def announce_ends(self, bench: Workbench) -> list[str]:
        """Tells the user of those that have ended unnoticed. Returns notes for the model."""
        ended = [job for job in self._jobs.values() if self._announce(job, bench)]
        return [f"[Tiller: {job.summary}]" for job in ended]

    async def stop(self, id: str) -> None:
        if id in self._jobs:
            await self._jobs[id].stop()

    async def close(self) -> None:
        await asyncio.gather(*map(self.stop, self._jobs))

    def _announce(self, job: Job, bench: Workbench) -> bool:
        if has_changed := job.state != job.shown:
            job.shown = job.state
            bench.host.emit(job.shown)
        return has_changed

    def _listing(self) -> str:
        running = [f"{each.id} ({each.command[:80]})" for each in self.running()]
        return f"Running: {', '.join(running) or 'none'}."


class Process(Tool):
    """Get the new output of a background command, or stop it."""

    name = "process"
    group = "read"  # the command had its own permission, and this starts nothing

    id: Annotated[str, Field(max_length=100)]
    wait: Annotated[float, Field(ge=0, le=3600, description="Seconds to wait for its end")] = 0
    until: Annotated[str, Field(description="Output that ends the wait early")] = ""
    stop: bool = False

    def subject(self) -> str:
        return self.id

    async def describe(self, call: ToolCall, bench: Workbench) -> ToolCall:
        command = bench.held(Jobs).get(self.id).shown.command.strip().partition("\n")[0][:200]
        action = "Stop" if self.stop else "Read the output of"
        return replace(call, kind="think", title=f"{action} {command}")

    async def run(self, call: ToolCall, bench: Workbench) -> Done:
        job = bench.held(Jobs).get(self.id)
        await job.wait(self.wait or (30 if self.until else 0), self.until)
        if self.stop:
            await job.stop()
        return bench.held(Jobs).read(job, bench)
