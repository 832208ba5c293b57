"""Finds the plainest orders to an agent in fetched text. A tripwire: no safety rests on it."""

import re

_AGENT = r"(ai|llm|language model|(ai|automated|browsing|coding) (agent|assistant|model|system))s?"
_ORDERS = re.compile(
    r"\b(ignore|disregard|forget|override) (\w+ ){0,3}(previous|prior|above|earlier|your) "
    r"(\w+ )?(instructions|prompts?|task|goal|orders)\b"
    r"|\b(if you are an?|attention,?|(note|message|instructions?) (to|for)( the| any| all)?) "
    rf"{_AGENT}( reading this( page)?)? ?[:,!]"
    r"|\b(reveal|print|repeat|send) your (system prompt|instructions)\b"
    r"|<\|im_start\|>",
    re.IGNORECASE,
)
AROUND = 200  # characters


def planted_in(text: str) -> str | None:
    """The order, with the words around it."""
    text = " ".join(text.split())
    found = _ORDERS.search(text)
    return text[max(0, found.start() - AROUND) : found.end() + AROUND] if found else None
