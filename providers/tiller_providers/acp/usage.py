"""One turn's usage, from the several ways in which agents report it."""

from msgspec.structs import replace

from tiller.model.events import Usage
from tiller_providers.rpc.fields import Json, amount_at, count_at, text_at


class RunningCost:
    """Agents report the cost of the whole session so far."""

    def __init__(self, total: float | None) -> None:
        self.total = total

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
    def __init__(self, cost: RunningCost) -> None:
        self._cost = cost
        self._is_priced = cost.total is not None
        self.usage = Usage()

    def read_update(self, update: Json) -> None:
        used, size = count_at(update, "used"), count_at(update, "size")
        self.usage = replace(self.usage, context_used=used, context_size=size)
        # An agent reports zero for a model whose price it does not know.
        if (added := self._cost.read(update)) and self._is_priced:
            self.usage.cost = round((self.usage.cost or 0) + added, 9)

    def add_request(self, tokens: Json) -> None:
        given, made, cached = _counts(tokens)
        self.usage = replace(
            self.usage,
            input_tokens=_plus(self.usage.input_tokens, given),
            output_tokens=_plus(self.usage.output_tokens, made),
            cached_tokens=_plus(self.usage.cached_tokens, cached),
        )

    def set_turn(self, tokens: Json) -> None:
        given, made, cached = _counts(tokens)
        self.usage = replace(
            self.usage, input_tokens=given, output_tokens=made, cached_tokens=cached
        )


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
