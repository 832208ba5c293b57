"""Records read from a service, and the words that services use for states, links and actions."""

import re
from functools import lru_cache
from typing import Any, Literal
from urllib.parse import unquote

from msgspec import Struct

from tiller.base.formatting import words_in
from tiller.decide.state import redact_text

Health = Literal["met", "unmet", "unknown"]

JOB_WORDS = "jobs runs tasks builds pipelines workflows executions deployments operations".split()

_MET = set(
    """accepted active allowed approved available bound complete completed done enabled
    finished granted healthy issued met ok online passed published ready released resolved
    satisfied signed skipped succeeded success successful up valid verified""".split()
)
_UNMET = set(
    """aborted awaiting blocked canceled cancelled degraded denied disabled down draft error
    errored exceeded exhausted expired failed failing failure held hold inactive incomplete invalid
    locked missing not offline paused pending queued refused rejected required revoked stalled
    stopped stuck suspended timeout unapproved unavailable unhealthy unmet waiting""".split()
)
_BUSY = {"running", "progress", "processing", "started"}
_NEEDS = re.compile(
    r"\b(dep(s|ends?|endenc(y|ies))|prerequisites?|preconditions?|requires?|required|requirements?"
    r"|needs?|blocked (by|on)|blockers?|(waits?|waiting) (for|on)|awaits?|awaiting|upstreams?"
    r"|gates?|gated|must be)\b"
)
_NEEDED = re.compile(r"\b((required|needed|depended on) by|downstream|not|no|optional|reverse)\b")
_PEERS = re.compile(
    r"(depends( on)?|dep(s|endenc(y|ies))|needs|blocked by|upstream|prerequisites?"
    r"|wait(s|ing)? (for|on))( jobs?| tasks?| runs?)?( ids?)?"
)
_FOLLOWERS = re.compile(r"((required|needed|depended on) by|downstream)( \w+)?( ids?)?")
_FAILURE = re.compile(r"\b(fail|error)")
_HISTORY = re.compile(r"\b(events?|history|timeline|activity|transitions|audit)\b")
_SCHEMA = re.compile(r"\b(schema|described ?by)\b")
_REFUSED = re.compile(r"\b(refused|rejected|denied|forbidden|illegal|invalid|disallowed)\b")
_ACTIONS = set(
    """abort approve cancel delete destroy disable enable execute kill logout pause purge reject
    remove requeue rerun reset restart resume retry revoke rollback rotate signout start stop
    terminate trigger unlock unsubscribe""".split()
)

MAX_TEXT = 200
#: Authored: An address in a record of an API, in characters. It is not followed.
MAX_ADDRESS = 4000  # characters; a longer string is not treated as a link
NEXT, ITEM = "next", "item"

# Names that only wrap what they hold.
_WRAPPERS = set("links link embedded relationships related data href url uri meta".split())
_PAGING = set("pagination paging page info response metadata".split())


@lru_cache(maxsize=4096)
def as_words(name: str) -> str:
    """`ex:dependsOn` gives "ex depends on"."""
    return " ".join(words_in(re.sub("(?<=[a-z])(?=[A-Z])", " ", name)))


def health(state: str) -> Health:
    words = set(as_words(state).split())
    return "unmet" if words & (_UNMET | _BUSY) else "met" if words & _MET else "unknown"


def is_busy(state: str) -> bool:
    words = set(as_words(state).split())
    return bool(words & _BUSY) and not words & _UNMET


def has_failed(state: str) -> bool:
    return bool(_FAILURE.search(as_words(state)))


def lists_followers(relation: str) -> bool:
    return bool(_FOLLOWERS.fullmatch(relation))


def may_fail(field: str, value: Any) -> bool:
    """A switch about failure that is on, such as `allow_failure`. `has_failed` only reports."""
    words = as_words(field)
    if isinstance(value, dict):
        inner = (name for name, item in value.items() if item is True)
        return words.endswith(" on") and any(map(has_failed, inner))
    is_switch = " " in words and has_failed(words) and not re.match("(is|has) |fail ", words)
    return value is True and (is_switch or words == "optional")


def runs_anyway(field: str, value: Any) -> bool:
    """A condition for starting that asks for something else than the success of all before."""
    words = as_words(field)
    if isinstance(value, str) and re.fullmatch(r"(trigger|run) (rule|if)|when|if", words):
        return not re.fullmatch(r"(all |on )?succe\w+|none failed.*", as_words(value))
    return value is True and has_failed(words) and needs(words)


def is_job_like(text: str) -> bool:
    return any(f"{word.removesuffix('s')}s" in JOB_WORDS for word in text.split())


def names_peers(relation: str) -> bool:
    """Whether an id in this field refers to another record of the same kind."""
    return bool(_PEERS.fullmatch(relation))


def needs(relation: str) -> bool:
    return bool(_NEEDS.search(relation)) and not _NEEDED.search(relation)


def is_history(relation: str) -> bool:
    return bool(_HISTORY.search(relation))


def is_schema(relation: str) -> bool:
    return bool(_SCHEMA.search(relation))


def is_refusal(text: str) -> bool:
    return bool(_REFUSED.search(as_words(text)))


def is_action(relation: str) -> bool:
    return relation in _ACTIONS or relation.split(" ")[0] in ("action", "actions")


def acts(url: str) -> bool:
    """Some services act on a GET, so an address that ends in a verb is left alone."""
    path, _, query = unquote(url).lower().partition("?")
    verbs = re.findall(r"(?:^|&)(?:action|op|do|cmd|_method)=(\w+)", query)
    return bool(_ACTIONS.intersection([re.split("[/:]", path.rstrip("/"))[-1], *verbs]))


class Link(Struct, array_like=True):
    relation: str
    target: str  # a record's key
    title: str = ""
    by_name: bool = False  # the response gave only `title`, so the target is a guess


class Move(Struct, array_like=True):
    """A change of state that an event reports."""

    before: str
    after: str
    refused: bool


class Record(Struct, omit_defaults=True):
    key: str  # its URL, or its page's URL with a fragment
    page: str
    name: str = ""
    id: str = ""
    kind: str = ""
    state: str = ""
    state_at: str = ""  # the address of the record whose name is its state
    reason: str = ""
    time: float = 0
    move: Move | None = None
    links: list[Link] = []
    guessed: bool = False  # listed with an id only, so its address is a guess
    cut_short: bool = False  # more pages follow, but there is no link to them
    meanings: dict[str, str] = {}  # a schema's description of each field
    followers: list[str] = []  # the names or ids of the jobs that wait for it
    may_fail: bool = False  # its failure holds nothing up
    runs_anyway: bool = False  # it may start although a prerequisite has failed

    @property
    def label(self) -> str:
        return " ".join(filter(None, [self.kind, self.name or self.id])) or "the resource"

    @property
    def names(self) -> set[str]:
        return {self.name, self.id} - {""}

    @property
    def is_victim(self) -> bool:
        """Whether the service itself puts its state down to a prerequisite."""
        return needs(as_words(f"{self.state} {self.reason}").replace("not ", ""))

    @property
    def has_run(self) -> bool:
        """A job that ran and failed was not held up by what came before it."""
        return has_failed(self.state) and not self.is_victim

    def about(self, relation: str) -> str:
        """A description of one of its links."""
        return f"{self.name or self.label}: {relation}"


def collection_of(key: str) -> str:
    """The address of the list that a record belongs to."""
    path = re.split("[?#]", key)[0].rstrip("/")
    return path if "#" in key else path.rpartition("/")[0]


def relation_of(field: str) -> str:
    words = as_words(re.split("[:/#]", field)[-1][:MAX_TEXT]).split()
    return (
        "" if {*words} <= _PAGING | _WRAPPERS else " ".join(w for w in words if w not in _WRAPPERS)
    )


def plain(value: Any) -> str:
    """One short line; empty for all but text and numbers."""
    return " ".join(str(value).split())[:MAX_TEXT] if type(value) in (str, int, float) else ""


def prose(value: Any) -> str:
    """Like `plain`, with secrets removed. Not for ids and names: a long one looks like a key."""
    return plain(redact_text(value) if isinstance(value, str) else value)
