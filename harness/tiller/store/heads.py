"""Trained heads, kept by their hash, so that a policy names exactly the weights that it means."""

import hashlib
from contextlib import suppress
from pathlib import Path

from tiller.base.files import write_atomically
from tiller.base.paths import data_folder
from tiller.errors import StoreError
from tiller_resources import FOLDER

SHIPPED = FOLDER / "heads"


def hash_of(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest()[:32]


def keep_head(file: Path) -> str:
    """Copy it to where no upgrade touches it, and return its hash."""
    try:
        kept = data_folder("heads", digest := hash_of(file)) / file.name
        if not kept.exists() or hash_of(kept) != digest:
            write_atomically(kept, file.read_bytes())
    except OSError as error:
        raise StoreError(
            f"Cannot keep the head {file.name}: {error.strerror}. "
            "See that the data folder is writable and has free space."
        ) from error
    return digest


def head_file(name: str, digest: str | None) -> Path:
    """The head with this hash, or else the shipped one. An altered file is never returned."""
    if digest is None:
        return SHIPPED / name
    for file in (SHIPPED / name, data_folder() / "heads" / digest / name):
        with suppress(OSError):
            if hash_of(file) == digest:
                return file
    raise StoreError(  # it enters receipts, so it names no path
        f"The policy's head {name} is missing or was edited. Restore the data folder's `heads`, "
        "or roll the policy back."
    )
