"""What a failed request means: whether to try again, and what to tell the user."""

import random
import re

from pydantic_ai import exceptions as errors

from tiller.base import redaction
from tiller.system.network import diagnose
from tiller.turn.provider import Overloaded, ProviderError, UsageLimit
from tiller_providers.builtin.models.connection import Connection
from tiller_providers.rpc.fields import table_at, text_at

RETRIES = 4
FIRST_PAUSE = 1.0  # seconds; it doubles
LONGEST_PAUSE = 120.0
QUOTED_LENGTH = 400
SEARCHED_LENGTH = 4000

# Each server words an overflow in its own way, and the model layer knows only a few of them.
_TOO_LONG = re.compile(
    r"(prompt|input|conversation) (is )?too (long|large)|maximum (context|prompt|model) length"
    r"|(exceed|longer than|greater than|overflow)[^.]{0,60}"
    r"(context|token limit|number of tokens|max_model_len|max_seq_len)"
    r"|context[^.]{0,30}(exceeded|overflow)|tokens \+ `max_new_tokens`|`inputs` must have less than"
    r"|range of input length|request_too_large",
    re.IGNORECASE,
)
_BAD_ORDER = re.compile(
    r"(unexpected|expected last) role|roles? must alternate|message order|must be followed by"
    r"|(must|should) (be a response to|follow)|tool.?(call|use|result).? ?ids?\b"
    r"|function calls? (and responses|turn)",
    re.IGNORECASE,
)
_STALE_THINKING = re.compile(
    "bound to a different conversation|Invalid `signature` in `thinking`|invalid_encrypted_content"
)


class ContextFull(ProviderError):
    pass


class RefusedHistory(ProviderError):
    """The server does not accept the order or the form of earlier messages."""


class StaleThinking(ProviderError):
    """Earlier reasoning is sealed to a conversation, or to an account, that has since changed."""


def pause_before_retry(error: errors.AgentRunError, retries_done: int) -> float | None:
    """The seconds to wait, or None if another try would not help."""
    if retries_done >= _retries_for(error):
        return None
    if isinstance(error, errors.ModelAPIError) and error.retry_after is not None:
        return error.retry_after if error.retry_after <= LONGEST_PAUSE else None
    return FIRST_PAUSE * 2.0**retries_done * random.uniform(0.75, 1)


def cause(error: errors.AgentRunError, connection: Connection) -> str:
    name, status = connection.name, _status(error)
    code = f" (HTTP {status})" if status and status >= 300 else ""
    if _is_spent(error):
        return f"The quota or credit for {name} is used up{code}"
    if _is_rate_limit(error):
        return f"{name} hit a rate limit{code}"
    if status == 401:
        return f"The server of {name} did not accept the API key{code}"
    if _is_too_long(error):
        return f"The conversation does not fit the context of {name}"
    if isinstance(error, errors.ModelTimeoutError):
        return f"{name} did not answer in time{code}"
    if _is_unreachable(error):
        return f"Cannot reach {name}" + (f" at {e.url}" if (e := connection.endpoint) else "")
    if isinstance(error, errors.ModelConnectionError):
        return f"The reply of {name} stopped halfway"
    return f"The request to {name} failed{code}"


def explain(error: errors.AgentRunError, connection: Connection) -> ProviderError:
    """An error that gives the cause, the server's own message and the cure."""
    if found := diagnose(error):
        return ProviderError(f"Cannot reach {connection.name}: {found.cause}. {found.cure}.")
    quoted = text_at(_metadata(error), "raw") or _server_message(_body(error)) or error.message
    quoted = " ".join(redaction.mask(quoted).split())[:QUOTED_LENGTH]
    message = f"{cause(error, connection)}: {quoted.rstrip('.')}. {_cure(error, connection)}"
    if _is_too_long(error):
        return ContextFull(message)
    if _status(error) == 400 and _STALE_THINKING.search(str(_body(error))):
        return StaleThinking(message)
    if _is_rate_limit(error) or _is_spent(error):
        return UsageLimit(message)
    if _status(error) in (502, 503, 504, 529) or "overloaded" in quoted.lower():
        return Overloaded(message)
    if _has_bad_order(error):
        return RefusedHistory(message)
    return ProviderError(message)


def _cure(error: errors.AgentRunError, connection: Connection) -> str:
    entry, status = f"[models.{connection.name}]", _status(error)
    if _is_spent(error):
        return "Check the account's billing, or choose another route."
    if status == 403 and "reasons" in _metadata(error):  # moderation
        return "Reword it, or choose another route."
    if status in (401, 403) and connection.endpoint:
        return connection.endpoint.key_cure
    if _is_too_long(error):
        return "Shorten the prompt, or choose a model with a larger context."
    if isinstance(error, errors.ModelAPIError) and error.retry_after:
        return f"Try again in {error.retry_after:.0f} s, or choose another route."
    if status and (status == 404 or 300 <= status < 400):
        return f"Check `model` and `base_url` in {entry}."
    if _is_unreachable(error):
        return f"Check that the server runs, the network, and `base_url` in {entry}."
    return "Send a message to try again, or choose another route."


def _retries_for(error: errors.AgentRunError) -> int:
    if _is_rate_limit(error):
        return RETRIES
    if _is_too_long(error) or _has_bad_order(error):  # llama.cpp gives these a status of 500
        return 0
    if isinstance(error, errors.ModelQuotaExceededError | errors.ModelRequestRejectedError):
        return 0
    if (status := _status(error)) and status >= 300:
        return RETRIES if status in (408, 409, 429) or status >= 500 else 0
    if isinstance(error, errors.ModelTimeoutError | errors.UnexpectedModelBehavior):
        return 1
    return 2 if _is_unreachable(error) else RETRIES


def _status(error: errors.AgentRunError) -> int | None:
    """The model layer leaves a redirect's status on the error's cause."""
    return getattr(error, "status_code", getattr(error.__cause__, "status_code", None))


def _is_rate_limit(error: errors.AgentRunError) -> bool:
    """OpenRouter's 402 with Retry-After says only that too much is under way at once."""
    if _status(error) == 402:
        return isinstance(error, errors.ModelAPIError) and error.retry_after is not None
    is_limit = _status(error) == 429 or isinstance(error, errors.ModelRateLimitError)
    return is_limit and not isinstance(error, errors.ModelQuotaExceededError)


def _is_spent(error: errors.AgentRunError) -> bool:
    is_capped = _status(error) == 403 and "limit_source" in _metadata(error)
    is_spent = is_capped or isinstance(error, errors.ModelQuotaExceededError)
    return is_spent and not _is_rate_limit(error)


def _is_too_long(error: errors.AgentRunError) -> bool:
    return isinstance(error, errors.ModelContextWindowExceededError) or _says(error, _TOO_LONG)


def _has_bad_order(error: errors.AgentRunError) -> bool:
    return _says(error, _BAD_ORDER)


def _says(error: errors.AgentRunError, words: re.Pattern[str]) -> bool:
    is_limit = _is_rate_limit(error) or _is_spent(error)
    return not is_limit and bool(words.search(str(_body(error) or error.message)[:SEARCHED_LENGTH]))


def _body(error: errors.AgentRunError) -> object:
    return error.body if isinstance(error, errors.ModelAPIError) else None


def _metadata(error: errors.AgentRunError) -> dict[str, object]:
    return table_at(_body(error), "metadata") or table_at(_body(error), "error.metadata")


def _is_unreachable(error: errors.AgentRunError) -> bool:
    return isinstance(error, errors.ModelConnectionError) and error.phase == "connect"


def _server_message(body: object) -> str | None:
    if isinstance(body, dict):
        return _server_message(body.get("message") or body.get("error") or body.get("detail"))
    return body if isinstance(body, str) else None
