"""Plugs authored tasks into the host. Every turn loads this, so the runner is imported late."""

from tiller.errors import UsageError
from tiller.model.enums import GO_ON
from tiller.model.events import Prompt, Result
from tiller.model.task import Task
from tiller.store.tasks import TaskStore
from tiller.turn.context import TurnContext
from tiller.turn.lifecycle import Work


class AuthoredTasks:
    def accept(self, task: Task, prompt: Prompt, pin: str | None) -> str:
        if (
            task.contract
            and task.turns
            and (prompt.text != GO_ON or pin or prompt.replaces or prompt.plan)
        ):
            raise UsageError(
                f"An authored task takes no messages. Use `tiller task resume {task.id}`."
            )
        return prompt.text

    def work_for(self, turn: TurnContext) -> Work | None:
        if not turn.task.contract:
            return None
        from tiller.contracts.work import AuthoredWork

        return AuthoredWork(turn)

    def amend_interrupted(self, tasks: TaskStore, task: Task, result: Result) -> None:
        if task.contract:
            from tiller.contracts.work import amend_interrupted

            amend_interrupted(result, tasks.database, task.id)
