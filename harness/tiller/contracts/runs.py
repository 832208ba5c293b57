"""Starts and resumes runs. A run is an ordinary task, and each start or resume is a turn."""

from pathlib import Path

import msgspec

from tiller.base.redaction import mask
from tiller.base.untrusted import decode_json
from tiller.contracts import catalog
from tiller.contracts.messages import Finding
from tiller.contracts.record import Assignment, RunRecord, digest_of
from tiller.errors import UsageError
from tiller.host.host import Host
from tiller.model.events import Result
from tiller.model.task import Task
from tiller.model.terms import GO_ON, Access, Mode

#: Authored: A run's `--inputs`, in characters.
MAX_INPUTS = 1_000_000


class BadInputs(UsageError):
    reason = "bad_inputs"


async def create_run(
    host: Host,
    file: Path,
    workspace: Path,
    goal: str,
    inputs: str = "",
    *,
    access: Access | None = None,
    shares_excerpts: bool = False,
) -> Task:
    """`host.turns.send(task.id, goal)` then runs it. `inputs` is a JSON object."""
    inputs = _checked(inputs)
    digest = None if file.parent == catalog.SHIPPED else digest_of(file)
    task = await host.turns.create_task(workspace, goal, access=access)
    RunRecord(host.stores.tasks.database, task.id).assign(
        Assignment(goal, inputs, digest, shares_excerpts)
    )
    host.stores.tasks.update(task, contract=catalog.contract_of(file))
    return task


async def resume(
    host: Host,
    id: str,
    *,
    finding: Finding | None = None,
    access: Access | None = None,
    mode: Mode | None = None,
) -> Result:
    """Resume a run. `mode="hosted"` also consents to sending excerpts to that selector."""
    with host.ownership.hold(id) as task:
        if not task.contract:
            raise UsageError(f"{id} is no authored task. Go on with `tiller run --task {id}`.")
        record = RunRecord(host.stores.tasks.database, id)
        if finding and not record.progress.intent:
            raise UsageError(f"No effect of {id} is in doubt. Leave out --effect.")
        record.progress.finding = finding
        record.save_progress()
        if mode == "hosted":
            record.assign(msgspec.structs.replace(record.assignment, shares_excerpts=True))
    return await host.turns.send(id, GO_ON, access=access, mode=mode)


def _checked(inputs: str) -> str:
    inputs = inputs.removeprefix("\ufeff").strip() or "{}"
    if len(inputs) > MAX_INPUTS:
        raise BadInputs(f"The inputs are over {MAX_INPUTS:,} characters. Name a file in them.")
    if mask(inputs) != inputs:
        raise BadInputs("The inputs hold a key, and would be stored. Give its variable's name.")
    try:
        msgspec.convert(decode_json(inputs), dict)
    except ValueError as error:
        raise BadInputs(
            f'The inputs must be a JSON object, such as {{"target": 3}}: {error}.'
        ) from error
    return inputs
