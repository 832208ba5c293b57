"""Takes the literal secrets out of a server's entry, for the Keychain to hold."""

import re

from msgspec.structs import replace

from tiller.base.redaction import is_secret_name, replace_spans
from tiller.base.secret_patterns import Span, find_secrets, merged
from tiller.settings.schema import McpSettings
from tiller_providers.mcp.variables import REFERENCE, VARIABLE

_SCHEME = re.compile(r"(?i)\s*(?:(?:bearer|basic|token) +)?")
_ASSIGNMENT = re.compile(
    r"""(?i)(?<![\w-])([\w-]+)(?:=|"?: ?"?)(?:(?:bearer|basic) +)?([^\s&"]+)"""
)
_PASSWORD = re.compile(r"://[^/:@\s]*:([^/\s]+)@")
_OPAQUE_PART = re.compile(r"(?<=/)(?=[\w=-]*\d)[\w=-]{32,}")  # some services put the key there


def split_secrets(server: str, entry: McpSettings) -> tuple[McpSettings, dict[str, str]]:
    """The entry with `${keychain:ITEM}` in place of each secret, and the secrets by item."""
    secrets: dict[str, str] = {}

    def cleared(text: str, label: str) -> str:
        def reference(secret: str) -> str:
            item = re.sub(r"[^\w.-]", "-", f"{server}.{label.lstrip('-') or 'argument'}")
            while item in secrets or any(f":{item}}}" in each for each in texts):
                item += "-2"
            secrets[item] = secret.replace("$${", "${")
            return f"${{keychain:{item}}}"

        return replace_spans(text, _spans(text, label), reference)

    words = entry.command or []
    texts = [*words, entry.url or "", *(entry.env | entry.headers).values()]
    options = ["", *(word if re.fullmatch(r"-[\w-]+", word) else "" for word in words)]
    clean = replace(
        entry,
        command=entry.command and list(map(cleared, words, options)),
        url=entry.url and cleared(entry.url, "url"),
        env={name: cleared(value, name) for name, value in entry.env.items()},
        headers={name: cleared(value, name) for name, value in entry.headers.items()},
    )
    return clean, secrets


def _spans(text: str, label: str) -> list[Span]:
    """`label` is the variable, header or option that the text is the value of."""
    references = [found.span() for found in (*REFERENCE.finditer(text), *VARIABLE.finditer(text))]
    references = [(start, end) for start, end in references if text[start:end] != "$${"]
    if not references and _is_secret(label, text):
        scheme = _SCHEME.match(text)
        return [(scheme.end() if scheme else 0, len(text))]
    spans = [found.span(2) for found in _ASSIGNMENT.finditer(text) if _is_secret(*found.groups())]
    spans += [found.span(1) for found in _PASSWORD.finditer(text)]
    if "://" in text:
        spans += [found.span() for found in _OPAQUE_PART.finditer(text)]
        for query in re.finditer(r"[?&]([\w-]+)=([^&#\s]+)", text):
            spans += [query.span(2)] if _is_secret(*query.groups()) else []
    spans += find_secrets(text, typed=True)
    return merged([(a, b) for a, b in spans if all(b <= c or d <= a for c, d in references)])


def _is_secret(label: str, value: str) -> bool:
    name = label.replace("-", "_").lower()
    if not value or value.startswith(("/", "~/", "--", "http://", "https://")):
        return bool(value) and "passw" in name and is_secret_name(name)
    if re.search(r"(passw(or)?d|(^|_)pass|(^|_)pwd|cookie|authorization)$", name):
        return True
    return is_secret_name(name) and len(value) >= 8
