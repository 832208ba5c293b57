"""A backend's pinned model files, and their place in the data folder."""

from contextlib import suppress
from pathlib import Path

import msgspec

from tiller.base.files import write_atomically
from tiller.base.paths import data_folder
from tiller.errors import NetworkError
from tiller.model.selector import SelectorError
from tiller.system.downloads import File, Progress, Snapshot, download, is_intact

__all__ = ["File", "Weights", "ensure"]


class Weights(Snapshot, frozen=True):
    @property
    def label(self) -> str:
        return f"{self.repository.split('/')[-1]}@{self.revision[:8]}"

    @property
    def folder(self) -> Path:
        return data_folder("models") / self.label

    @property
    def present(self) -> bool:
        return all((self.folder / file.name).is_file() for file in self.files)

    @property
    def damaged(self) -> bool:
        """Whether a file fails its hash check. Only meaningful once the files are present."""
        with suppress(OSError):
            return not all(is_intact(self.folder, file) for file in self.files if file.digest)
        return True


def ensure(weights: Weights, progress: Progress = lambda done, total: None) -> Path:
    """The folder, with every file intact. Raises SelectorError."""
    folder = weights.folder
    before = [file.name for file in weights.files if (folder / file.name).exists()]
    try:
        folder.mkdir(exist_ok=True)
        download(_with_digests(weights), folder, progress)
    except NetworkError as error:
        gone = [name for name in before if not (folder / name).exists()]
        raise SelectorError(
            "".join(f"{name} was damaged, and is removed. " for name in gone)
            + f"Cannot download the selector's model: {error.cause}. {error.cure}, "
            "then run `tiller selector install`."
        ) from error
    except OSError as error:
        raise SelectorError(
            f"Cannot save the selector's model: {error.strerror}. It needs "
            f"{weights.size / 1e6:.0f} MB in the data folder. Then run `tiller selector install`."
        ) from error
    return folder


def _with_digests(weights: Weights) -> Snapshot:
    """Hashes that the backend does not pin are asked of the hub once, and kept."""
    if all(file.digest for file in weights.files):
        return weights
    record = weights.folder / ".published.json"
    try:
        files = msgspec.json.decode(record.read_bytes(), type=tuple[File, ...])
    except (FileNotFoundError, msgspec.DecodeError):
        from tiller.system.hub import Repository  # slow to import

        describe = Repository(weights.repository).describe
        files = tuple(
            file if file.digest else File(file.name, *describe(weights.revision, file.name))
            for file in weights.files
        )
        write_atomically(record, msgspec.json.encode(files))
    return Snapshot(weights.repository, weights.revision, files)
