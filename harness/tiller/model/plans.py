"""The prompt that has a plan built."""

BUILD = "Build the plan."
_BUILD_EDITED = "Build this version of the plan:\n\n"


def build_prompt(edited: str = "") -> str:
    return _BUILD_EDITED + edited if edited else BUILD


def edited_plan(prompt: str) -> str:
    """The user's own version, if this prompt builds one."""
    return prompt.removeprefix(_BUILD_EDITED) if prompt.startswith(_BUILD_EDITED) else ""


def is_build_prompt(text: str) -> bool:
    return text == BUILD or text.startswith(_BUILD_EDITED)
