"""One turn: choose a focus, ask the model, run its calls, until it replies without any."""

import asyncio

from pydantic_ai.messages import InstructionPart, ModelResponse
from pydantic_ai.models import ModelRequestParameters

from tiller.decide.families.focus import Step
from tiller.errors import UsageError
from tiller.model.events import Notice, Steer, ToolCall
from tiller.turn.provider import ProviderError
from tiller_providers.builtin import compaction, content, subagent
from tiller_providers.builtin.dispatch import Dispatch
from tiller_providers.builtin.focus import TurnFocus
from tiller_providers.builtin.history import History
from tiller_providers.builtin.models.connection import Connection
from tiller_providers.builtin.models.failures import ContextFull, RefusedHistory, StaleThinking
from tiller_providers.builtin.models.requests import Requests
from tiller_providers.builtin.shortlists import Shortlists
from tiller_providers.builtin.tools.background import Jobs
from tiller_providers.builtin.tools.registry import definitions
from tiller_providers.builtin.tools.tool import Workbench
from tiller_providers.loop_watch import LoopWatch

MAX_OVERFLOWS = 3
MOST_CHARACTERS_A_TOKEN = 6
NEARLY_FULL = "The context is nearly full, so older messages are summarized."
REFUSED = "The server refuses the earlier messages as they are, so they are summarized."
NO_IMAGE = "[Tiller: the server refused the image, so it is left out. Go on without it.]"
EMPTY = "[Tiller: your reply was empty. Carry on with the work, or tell the user how it stands.]"
CUT_OFF = "[Tiller: your reply was cut off at its length limit. Work in smaller pieces.]"


class Loop:
    def __init__(
        self,
        prompt: str,
        instructions: str,
        connection: Connection,
        history: History,
        bench: Workbench,
        watch: LoopWatch,
        worker: str,
    ) -> None:
        self._prompt = prompt
        self._instructions = [InstructionPart(instructions)]
        self._connection = connection
        self._history = history
        self._bench = bench
        self._requests = Requests(connection, bench.host)
        self._focus = TurnFocus(bench, worker)
        self._watch = watch
        self._shortlists = Shortlists(prompt, bench)
        self._was_empty = False
        bench.explore = self._explore

    async def run(self, steers: list[Steer]) -> None:
        """What the user adds to `steers` meanwhile is taken before the next step."""
        context = self._connection.context
        opening = content.of(await self._shortlists.find(), self._bench.host.attachments)
        if context and len(content.text_of(opening)) > context * MOST_CHARACTERS_A_TOKEN:
            raise ProviderError(
                f"The prompt does not fit the context of {self._connection.name} ({context:,} "
                "tokens). Save the long part in a file and name that file."
            )
        self._history.add_prompt(opening)
        try:
            await self._shortlists.order()
            self._shortlists.tell(self._history)
            while await self._step() or steers:
                await asyncio.sleep(0)  # lets a stop take effect before the next decision
                self._take(steers)
        finally:
            self._take(steers)  # the chat shows them, so a later turn must know them

    def _take(self, steers: list[Steer]) -> None:
        while steers:
            steer = steers.pop(0)
            text = self._history.from_user(steer.text)
            self._history.add_prompt(content.of(text, steer.attachments))
            self._prompt += f"\n\n{steer.text}"

    async def _step(self) -> bool:
        """Runs one request and its calls. Returns whether another step follows."""
        if compaction.is_due(self._history, self._connection.room):
            await self._compact()
        compaction.take_restored(self._history, self._connection.room, self._bench.host)
        step = await self._focus.choose()
        for note in self._bench.held(Jobs).announce_ends(self._bench):
            self._history.add_note(note)
        if step.note:
            self._history.add_note(step.note)
        response = await self._ask()
        self._bench.text_limit = self._connection.text_limit
        if response.finish_reason == "content_filter":  # what came before it is incomplete
            name = self._connection.name
            raise ProviderError(f"{name} declined to answer. Reword it, or choose another route.")
        if response.finish_reason == "length" and (calls := response.tool_calls):
            calls[-1].args = calls[-1].args or "{"  # cut before its arguments: it must not run
        is_empty = not (response.tool_calls or (response.text or "").strip())
        if not is_empty:
            self._history.add_response(response)
        made = await Dispatch(self._bench, self._history, step).run(response.tool_calls)
        self._focus.conclude(step, made, is_empty)
        return self._after_empty(response) if is_empty else await self._after(response, made)

    async def _explore(self, question: str, call: ToolCall) -> str:
        requests, room = self._requests.aside(), self._connection.room
        return await subagent.explore(question, call, self._bench, requests, room)

    async def _after(self, response: ModelResponse, made: list[Step]) -> bool:
        self._was_empty = False
        if response.finish_reason == "length" and made:
            self._history.add_note(CUT_OFF)
        elif response.finish_reason == "length":
            text = "The reply was cut off at the model's length limit. Ask it to go on."
            self._bench.host.emit(Notice(text, "warning"))
        for step in made:
            self._shortlists.saw(step.tool, step.input)
        calls = [f"{call.tool_name} {call.args}" for call in response.tool_calls]
        if made and (advice := await self._watch.advice_after(calls, made)):
            self._history.add_note(advice)
        return bool(made)

    def _after_empty(self, response: ModelResponse) -> bool:
        name = self._connection.name
        if self._was_empty:
            raise ProviderError(
                f"{name} sent two empty replies. Try again, or choose another route."
            )
        self._was_empty = True
        self._history.add_note(EMPTY)
        return True

    async def _ask(self) -> ModelResponse:
        history, connection = self._history, self._connection
        parameters = ModelRequestParameters(
            function_tools=definitions(self._bench).tools, instruction_parts=self._instructions
        )
        overflows, is_refused = 0, False
        while True:
            try:
                if overflows or is_refused:
                    await self._compact(whole=is_refused)
                response = await self._requests.send(history.messages, parameters, shown=True)
                self._refuse_if_cut(response)
                return response
            except RefusedHistory:
                if is_refused or self._is_only_the_prompt:
                    raise
                is_refused = True
            except ContextFull:
                if overflows == MAX_OVERFLOWS or self._is_only_the_prompt:
                    raise
                connection.shrink_to(connection.room // 2 if overflows else history.tokens)
                overflows += 1
            except StaleThinking:
                if not history.drop_thinking():
                    raise
            except ProviderError as error:
                # Left in, they would make every later request fail too.
                is_the_users = content.has_attached_media(history.messages)
                if not (content.may_be_refused(error) and history.drop_media()):
                    raise
                if not is_the_users:
                    history.add_note(NO_IMAGE)
                    continue
                raise UsageError(
                    f"{connection.name} may not take images or PDF files, so Tiller took them out "
                    f"of its context. Go on without them, or choose another route. {error}"
                ) from error

    @property
    def _is_only_the_prompt(self) -> bool:
        return len(self._history.messages) == len(self._history.messages[0].parts) == 1

    def _refuse_if_cut(self, response: ModelResponse) -> None:
        """No call runs from a model that may not have seen the prompt."""
        connection, read = self._connection, response.usage.input_tokens
        if not (connection.endpoint and connection.endpoint.may_be_ollama):
            return
        is_full = connection.is_ollama and read == connection.context  # one long message
        if is_full or self._history.was_cut(read, is_count_exact=bool(connection.is_ollama)):
            if not connection.is_ollama:
                connection.shrink_to(read)
            text = f"The server of {connection.name} cut the conversation to {read:,} tokens"
            self._bench.host.emit(Notice(f"{text}, so that reply is set aside.", "warning"))
            raise ContextFull(f"{text}. Raise its context length, or shorten the prompt.")

    async def _compact(self, *, whole: bool = False) -> None:
        room, host = self._connection.room, self._bench.host
        host.emit(Notice(REFUSED if whole else NEARLY_FULL))
        await compaction.compact(
            self._history, self._prompt, room, self._requests, host, whole=whole
        )
        self._shortlists.tell(self._history)
