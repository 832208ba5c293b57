"""A turn's tokens, model and cost, from the several ways in which agents report them."""

from msgspec.structs import replace

from tiller.base.formatting import clipped
from tiller.model.events import Usage
from tiller_providers import prices
from tiller_providers.rpc.fields import Json, amount_at, count_at, tables_at, text_at

_FIRST_CONTEXT = 8000  # tokens: the smallest opening request among the known agents
_CHARACTERS_A_TOKEN = 4
_NAME_LENGTH = 100


class RunningCost:
    """Agents report the cost of the whole session so far. It also holds what estimates rest on."""

    def __init__(self, total: float | None) -> None:
        self.total = total
        self.model: str | None = None  # the one that the session is set to
        self.context = _FIRST_CONTEXT
        self.is_cached = True  # whether each request reads the one before it from a cache

    def read(self, update: Json) -> float | None:
        """Returns what it adds, if that is known."""
        total = amount_at(update, "cost.amount")
        if total is None or text_at(update, "cost.currency").upper() != "USD":
            return None
        before, self.total = self.total, total
        if before is None:
            return None
        return total - before if total >= before else total  # it has started counting again


class Meter:
    """One turn's usage. While the agent has named no cost, it is estimated from tokens."""

    def __init__(self, cost: RunningCost) -> None:
        self.usage = Usage()
        self.model: str | None = None  # as the agent names it in this turn
        self._cost = cost
        self._is_priced = cost.total is not None
        self._reported: float | None = None
        self._relayed = self._of_subagents = 0.0  # by request, for an agent that reports late
        self._requests: list[int] = []  # the size of each, for agents that count only at the end
        self._sums = [(0, 0)]  # after each of them: all tokens, and those that a cache could hold
        self._is_between_requests = True
        self._hears_of_requests = False

    def read_update(self, update: Json) -> None:
        used, size = count_at(update, "used"), count_at(update, "size")
        # An agent reports zero for a model whose price it does not know.
        if (added := self._cost.read(update)) and self._is_priced:
            self._reported = round((self._reported or 0) + added, 9)
        if used:
            if self._requests and not self._is_between_requests:  # the same one again
                del self._requests[-1], self._sums[-1]
            self._note_request(used)
            self._is_between_requests, self._hears_of_requests = False, True
            self._cost.context = used
        self._change(context_used=used, context_size=size)

    def add_cost(self, dollars: float, is_a_subagents: bool) -> None:
        """Of one request. The agent's own report will hold it too, unless it is a subagent's."""
        if is_a_subagents:
            self._of_subagents += dollars
        else:
            self._relayed += dollars
        self._change()

    def end_step(self, characters: int) -> None:
        """The calls of one reply have ended, and added that much to the context."""
        if self._hears_of_requests:
            self._is_between_requests = True
            return
        self._note_request(self._cost.context)
        self._cost.context += characters // _CHARACTERS_A_TOKEN
        self._is_between_requests = False  # a report that follows is of this request
        self._change()

    def add_request(self, tokens: Json) -> None:
        if tokens:
            given, made, cached = _counts(tokens)
            self._change(
                input_tokens=_plus(self.usage.input_tokens, given),
                output_tokens=_plus(self.usage.output_tokens, made),
                cached_tokens=_plus(self.usage.cached_tokens, cached),
            )

    def set_turn(self, tokens: Json) -> None:
        given, made, cached = _counts(tokens)
        self._change(input_tokens=given, output_tokens=made, cached_tokens=cached)

    def name_model(self, model: str) -> None:
        if model:
            self.model = clipped(model, _NAME_LENGTH)
            self._change()

    def read_models(self, result: Json) -> None:
        """Several agents list the models that a turn used. Helpers' models are among them."""
        used = tables_at(result, "_meta.quota.model_usage")
        if used and not self.model:
            self.name_model(text_at(max(used, key=_input_of), "model"))

    @property
    def shows_a_cache(self) -> bool | None:
        """None unless the turn had several requests, and the agent has counted their tokens."""
        if len(self._requests) < 2 or self.usage.input_tokens is None:
            return None
        return bool(self.usage.cached_tokens)

    def _change(self, **changes: int | None) -> None:
        usage = replace(self.usage, **changes)
        model = self.model or self._cost.model
        known = max(self._reported or 0, self._relayed)
        guess = None if known else prices.estimate(model, *self._tokens(usage))
        usage.cost = round((known or guess or 0) + self._of_subagents, 9) or None
        usage.estimated = bool(guess)
        if usage != Usage():
            usage.model = model
        self.usage = usage

    def _tokens(self, usage: Usage) -> tuple[int, int, int]:
        if usage.input_tokens is not None:
            return usage.input_tokens, usage.output_tokens or 0, usage.cached_tokens or 0
        tokens, repeated = self._sums[-1]
        return tokens, 0, repeated if self._cost.is_cached else 0

    def _note_request(self, size: int) -> None:
        tokens, repeated = self._sums[-1]
        repeated += min(size, self._requests[-1]) if self._requests else 0
        self._sums.append((tokens + size, repeated))
        self._requests.append(size)


def _input_of(model: Json) -> int:
    tokens = model.get("token_count")
    return count_at(tokens, "totalTokens") or count_at(tokens, "input_tokens") or 0


def _counts(tokens: Json) -> tuple[int | None, int | None, int | None]:
    """Input, with the cached part, which some agents count apart; output; cached."""
    given, made = count_at(tokens, "inputTokens"), count_at(tokens, "outputTokens")
    cached = count_at(tokens, "cachedReadTokens")
    apart = (cached or 0) + (count_at(tokens, "cachedWriteTokens") or 0)
    if given is not None and (count_at(tokens, "totalTokens") or 0) >= given + apart + (made or 0):
        given += apart
    return given, made, cached


def _plus(total: int | None, more: int | None) -> int | None:
    return total if more is None else (total or 0) + more
