"""Text cut to a size, with the cut marked."""


def clip(text: str, limit: int) -> str:
    """Keeps both ends. Mask secrets first, since a cut could leave half of one unrecognised."""
    if len(text) <= limit:
        return text
    head, tail = text[: limit // 3], text[-(limit - limit // 3) :]
    return f"{head}\n[… {len(text) - limit:,} characters left out …]\n{tail}"
