"""The prompt that has a plan built."""

BUILD = "Build the plan."
_BUILD_EDITED = "Build this version of the plan:\n\n"


def build_prompt(edited: str = "") -> str:
    return _BUILD_EDITED + edited if edited else BUILD


def is_build_prompt(text: str) -> bool:
    return text == BUILD or text.startswith(_BUILD_EDITED)
