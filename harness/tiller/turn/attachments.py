"""Files that go with a prompt: a link to one in the workspace, or Tiller's own copy."""

import os
import re
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path

from msgspec.structs import replace

from tiller.base.formatting import is_showable
from tiller.base.ids import new_id
from tiller.base.paths import data_folder
from tiller.errors import StoreError, UsageError
from tiller.model.enums import Media
from tiller.model.events import Attachment

MB = 1_000_000
#: Prompts: Attachments of one prompt that Tiller has to copy.
MAX_COPIES = 10
#: Prompts: Attachments of one prompt together, in bytes.
MAX_TOTAL = 20 * MB
# An image grows by a third on its way, and Anthropic's API takes 5 MB.
#: Prompts: An attachment, in bytes.
MAX_BYTES: dict[Media, int] = {"image": 3_750_000, "pdf": 10 * MB, "text": 1 * MB}
NEW_TASK = "new"  # holds the copies of a task that is not made yet

_NOUNS: dict[Media, str] = {"image": "images", "pdf": "PDF files", "text": "text files"}
_SIGNATURES = {
    rb"\x89PNG\r\n": "image/png",
    rb"\xff\xd8\xff": "image/jpeg",
    rb"GIF8[79]a": "image/gif",
    rb"RIFF....WEBP": "image/webp",
    rb"%PDF-": "application/pdf",
}
_MENTION_IT = "Put it in the project and mention it with @."


def attach_file(task: str, workspace: Path, path: Path) -> Attachment:
    """A file of the workspace is linked, unless it is an image or the agent may not read it."""
    path = Path(os.path.expanduser(path)).absolute()
    linked = link(workspace, path)
    if not os.path.isfile(path):
        if linked:
            return linked
        raise UsageError(f"There is no file {path} to attach.")
    try:
        with path.open("rb") as file:
            content = file.read(max(MAX_BYTES.values()) + 1)
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from error
    if linked and _media(media_type_of(content)) != "image":
        return linked
    return attach_bytes(task, path.name, content)


def attach_bytes(task: str, name: str, content: bytes) -> Attachment:
    name = _printable(Path(name).name)
    media = _media(media_type := media_type_of(content))
    if len(content) > (most := MAX_BYTES[media]):
        raise UsageError(
            f"{name} is too large: the limit for {_NOUNS[media]} is {most / MB:g} MB. {_MENTION_IT}"
        )
    if media == "text" and not _is_text(content):
        raise UsageError(
            f"{name} is not a PNG, JPEG, GIF or WebP image, a PDF or UTF-8 text. {_MENTION_IT}"
        )
    copy = data_folder("attachments", task) / new_id("a")
    try:
        copy.write_bytes(content)
    except OSError as error:
        copy.unlink(missing_ok=True)
        raise StoreError(f"Cannot keep a copy of {name}: {error.strerror}.") from error
    return Attachment(name, media_type, str(copy))


def link(workspace: Path, path: Path | str) -> Attachment | None:
    """None unless it is a file or a folder of the workspace that an agent may read."""
    from tiller.permissions.paths import inside, is_protected

    target = inside(workspace, path)
    if not (target and os.path.exists(target)) or is_protected(workspace, path):
        return None
    if not is_showable(str(target)):
        return None
    return Attachment(os.path.relpath(target, os.path.realpath(workspace)), "", str(target))


def relinked(attachment: Attachment, project: str, workspace: str) -> Attachment:
    """The attachment, with a link into the project moved to the task's worktree."""
    path = Path(attachment.path)
    if _owner(attachment) or path.is_relative_to(workspace) or not path.is_relative_to(project):
        return attachment
    return link(Path(workspace), path.relative_to(project)) or attachment


def media_of(attachment: Attachment) -> Media | None:
    """The kind of content, or None for a link, which the agent reads for itself."""
    return _media(attachment.media_type) if _owner(attachment) else None


def content_of(attachment: Attachment) -> bytes:
    try:
        return Path(attachment.path).read_bytes()
    except OSError as error:
        raise UsageError(f"The copy of {attachment.name} is gone. Attach it again.") from error


def as_text(attachment: Attachment) -> str:
    """The attachment written out, for a provider that takes nothing but text."""
    if not media_of(attachment):
        return f"(Attached: {attachment.name})"
    text = content_of(attachment).decode("utf-8-sig")
    return f"<attached_file name={attachment.name!r}>\n{text}\n</attached_file>"


def check_limits(attachments: Sequence[Attachment]) -> None:
    copies = list(filter(_owner, attachments))
    if len(copies) > MAX_COPIES:
        raise UsageError(f"A prompt takes at most {MAX_COPIES} attachments. Remove some.")
    if sum(len(content_of(copy)) for copy in copies) > MAX_TOTAL:
        raise UsageError(
            f"A prompt takes at most {MAX_TOTAL // MB} MB of attachments. Remove some."
        )


def check_taken(attachments: Iterable[Attachment], taken: Sequence[Media], label: str) -> None:
    for attachment in attachments:
        if (media := media_of(attachment)) and media not in ("text", *taken):
            raise UsageError(
                f"{label} cannot take {_NOUNS[media]}, so nothing was sent. "
                f"Remove {attachment.name}, or choose another route."
            )


def adopt(task: str, attachments: Iterable[Attachment]) -> list[Attachment]:
    """The same files, with each copy in this task's folder."""
    adopted = []
    for attachment in attachments:
        if (owner := _owner(attachment)) and owner != task:
            target = data_folder("attachments", task) / Path(attachment.path).name
            try:
                (shutil.move if owner == NEW_TASK else shutil.copy)(attachment.path, target)
            except FileNotFoundError:
                pass  # moved already, or missed by whoever reads it
            except OSError as error:
                raise StoreError(f"Cannot keep {attachment.name}: {error.strerror}.") from error
            attachment = replace(attachment, path=str(target))
        adopted.append(attachment)
    return adopted


def discard(attachment: Attachment) -> None:
    """Delete a draft's copies. A task's copies stay, since an earlier prompt may name them."""
    if _owner(attachment) == NEW_TASK:
        Path(attachment.path).unlink(missing_ok=True)


def delete_copies(task: str) -> None:
    shutil.rmtree(data_folder() / "attachments" / task, ignore_errors=True)


def _owner(attachment: Attachment) -> str | None:
    folder = Path(attachment.path).parent
    return folder.name if folder.parent == data_folder() / "attachments" else None


def media_type_of(content: bytes) -> str:
    """Detect the type from the first bytes, since servers refuse a wrongly labelled image."""
    found = (kind for start, kind in _SIGNATURES.items() if re.match(start, content, re.DOTALL))
    return next(found, "text/plain")


def _media(media_type: str) -> Media:
    if media_type == "application/pdf":
        return "pdf"
    return "image" if media_type.startswith("image/") else "text"


def _is_text(content: bytes) -> bool:
    try:
        return "\0" not in content.decode()
    except UnicodeDecodeError:
        return False


def _printable(name: str) -> str:
    return "".join(letter if is_showable(letter) else "?" for letter in name) or "file"
