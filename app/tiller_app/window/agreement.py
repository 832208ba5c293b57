"""The destinations that the user has agreed to send the selector's questions to."""

from tiller.base.ids import now
from tiller.store.database import KeyValues


def is_agreed(memos: KeyValues, url: str) -> bool:
    return memos.get(_key(url), str) is not None


def note_agreement(memos: KeyValues, url: str) -> None:
    memos.put(_key(url), now())


def _key(url: str) -> str:
    return f"hosted-consent {url}"
