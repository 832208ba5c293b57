"""Plain text from one of the built-in agent's models, with no tools, for an authored task."""

from pydantic_ai.messages import ModelRequest, UserPromptPart
from pydantic_ai.models import ModelRequestParameters

from tiller.provider import TurnHost
from tiller_providers.builtin.masks import masked
from tiller_providers.builtin.models.connection import connect
from tiller_providers.builtin.models.requests import Requests

FORM = "Reply with a few candidates alone: one on each line, with no numbers, quotes or remarks."


async def write(name: str, prompt: str, host: TurnHost) -> str:
    connection = await connect(name, host.settings.models[name], host)
    try:
        request = ModelRequest([UserPromptPart(f"{masked(prompt)}\n\n{FORM}")])
        requests = Requests(connection, host)
        return (await requests.send([request], ModelRequestParameters(), shown=False)).text or ""
    finally:
        await connection.close()
