"""The changed files by folder, each with its size or a tick once it is viewed."""

from collections import Counter
from collections.abc import Collection, Iterable
from itertools import groupby

from tiller_app.window.chat.fold import line_counts
from tiller_app.window.review.comments import Comment
from tiller_app.window.review.items import File
from tiller_app.window.widgets.path_list import PathLine


def folder_of(path: str) -> str:
    return path.rstrip("/").rpartition("/")[0]


def by_folder(
    files: Iterable[File], viewed: Collection[str], comments: list[Comment]
) -> list[PathLine]:
    commented = Counter(comment.path for comment in comments if comment.text.strip())
    lines = []
    for folder, inside in groupby(files, lambda file: folder_of(file.diff.path)):
        lines += [PathLine("", folder, ink="muted")] if folder else []
        for file in inside:
            diff = file.diff
            name = diff.path.removeprefix(f"{folder}/")
            if file.state in viewed:
                lines.append(PathLine(diff.path, name, ink="muted", badge="check"))
            else:
                notes = line_counts(diff.added, diff.removed)
                badge = "message-square" if commented[diff.path] else ""
                lines.append(PathLine(diff.path, name, notes=notes, badge=badge))
    return lines
