"""What an organisation sets for a whole fleet. It only ever narrows what the user may do."""

import os
import pwd
import sys
from functools import cache, lru_cache
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from msgspec import Meta, Struct

from tiller.base.formatting import counted
from tiller.errors import UsageError
from tiller.model.enums import Access, Mode
from tiller.settings.documents import convert, parse_toml, read_bytes

DOMAIN = "app.tiller.Tiller"
VARIABLE = "TILLER_MANAGED"  # names one more file; it cannot take the place of the system's
LEVELS: tuple[Access, ...] = get_args(Access)  # from the narrowest
FORBIDDEN = "forbidden by your organisation"

Words = Annotated[str, Meta(pattern=r"\S")]
RouteId = Annotated[str, Meta(pattern=r"^\s*[A-Za-z0-9][\w.-]*([/#][^*]+)?\s*\Z")]


class Managed(Struct, forbid_unknown_fields=True, kw_only=True, omit_defaults=True):
    forbid_hosted: bool = False
    forbid_routes: list[RouteId] = []
    forbid_access: list[Literal["ask", "edit", "full"]] = []  # each with all that are wider
    deny: list[Words] = []
    retention_days: Annotated[int, Meta(ge=0, le=36_500)] | None = None  # 0 keeps everything
    approver: Words | None = None

    def mode(self, wanted: Mode) -> Mode:
        return "local" if wanted == "hosted" and self.forbid_hosted else wanted

    def access(self, wanted: Access) -> Access:
        """The widest level that is allowed, up to `wanted`."""
        below = [LEVELS.index(level) - 1 for level in self.forbid_access]
        return LEVELS[min([LEVELS.index(wanted), *below])]

    def refuse(self, mode: Mode | None = None, access: Access | None = None) -> None:
        """Raise UsageError for an explicit request. A stored choice is only narrowed."""
        if mode and self.mode(mode) != mode:
            raise UsageError(f"Hosted mode is {FORBIDDEN}. Use local or normal mode.")
        if access and (widest := self.access(access)) != access:
            raise UsageError(
                f"The access level “{access}” is {FORBIDDEN}. The widest allowed is “{widest}”."
            )

    def fixed(self) -> dict[str, Any]:
        """The keys of config.toml that it overrides."""
        keys = {"approver": self.approver, "retention_days": self.retention_days}
        return {key: value or None for key, value in keys.items() if value is not None}

    def forbidden_values(self) -> list[tuple[str, str]]:
        """The values that it forbids, each with its key in config.toml."""
        levels: list[tuple[str, str]] = [
            ("permissions.access", level) for level in LEVELS if self.access(level) != level
        ]
        return [("selector.mode", "hosted"), *levels] if self.forbid_hosted else levels

    def in_words(self) -> list[str]:
        levels = [level for level in LEVELS if self.access(level) != level]
        days = self.retention_days
        kept = f"for {counted(days, 'day')}" if days else "for good"
        lines = [
            (self.forbid_hosted, "Hosted mode is forbidden."),
            (self.forbid_routes, f"Forbidden routes: {', '.join(self.forbid_routes)}."),
            (levels, f"Forbidden access levels: {', '.join(levels)}."),
            (self.deny, f"Denied commands: {', '.join(self.deny)}."),
            (days is not None, f"Receipts are kept {kept}."),
            (self.approver, f"The approver is {self.approver}."),
        ]
        return [line for is_set, line in lines if is_set]


# While a managed file is broken: nothing is sent, changed or pruned.
LOCKED = Managed(forbid_hosted=True, forbid_access=["ask"], retention_days=0)


def read_managed() -> Managed:
    """All managed files as one. Raises UsageError while one is broken."""
    files = [(path, read_bytes(path, optional=True)) for path in system_files(sys.platform)]
    if extra := os.environ.get(VARIABLE):
        files.append((Path(extra), read_bytes(Path(extra))))
    return _joined(tuple(files))


def managed_or_locked() -> Managed:
    try:
        return read_managed()
    except UsageError:
        return LOCKED


@cache
def system_files(platform: str) -> list[Path]:
    """Paths that only an administrator can write. No environment variable affects them."""
    if platform != "darwin":
        return [Path("/etc/tiller/managed.toml")]
    profiles, user = Path("/Library/Managed Preferences"), pwd.getpwuid(os.getuid()).pw_name
    return [
        profiles / f"{DOMAIN}.plist",
        profiles / user / f"{DOMAIN}.plist",
        Path("/Library/Application Support/Tiller/managed.toml"),
    ]


@lru_cache(maxsize=1)
def _joined(files: tuple[tuple[Path, bytes], ...]) -> Managed:
    """Every ban counts. Retention and the approver come from the first file that sets them."""
    each = [_parse(path, content) for path, content in files if content]
    return Managed(
        forbid_hosted=any(one.forbid_hosted for one in each),
        forbid_routes=list(dict.fromkeys(id.strip() for one in each for id in one.forbid_routes)),
        forbid_access=list(dict.fromkeys(level for one in each for level in one.forbid_access)),
        deny=list(dict.fromkeys(rule for one in each for rule in one.deny)),
        retention_days=next((d for one in each if (d := one.retention_days) is not None), None),
        approver=next((one.approver.strip() for one in each if one.approver), None),
    )


def _parse(path: Path, content: bytes) -> Managed:
    try:
        return convert((_plist if path.suffix == ".plist" else parse_toml)(content), Managed)
    except ValueError as error:
        raise UsageError(
            f"The managed file {path} has a mistake: {error}. "
            "Tiller starts no work until your administrator corrects it."
        ) from error


def _plist(content: bytes) -> dict[str, Any]:
    import plistlib

    try:
        keys = plistlib.loads(content).items()
    except Exception as error:  # plistlib lets the errors of its several parsers through
        raise ValueError("it is not a property list with a dictionary") from error
    # A profile leaves keys of its own beside the settings.
    return {key: value for key, value in keys if not str(key).startswith(("Payload", "_"))}
