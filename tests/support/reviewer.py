"""An agent that reviews any diff with two findings."""

import json

from support.review import scripted_entry

ANSWER = "Two things.\n\na.py:2: Off by one.\n\na.py:1: Unused."


def reviewer(tmp_path, *steps):
    """It logs to its own temporary folder, since the sandbox lets it write nowhere else."""
    chunk = {"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": ANSWER}}
    says = {"method": "session/update", "params": {"sessionId": "s", "update": chunk}}
    entry = scripted_entry(tmp_path / "critic", "critic", [*steps, says])
    python, agent, folder = json.loads(entry.partition("command = ")[2])
    line = f'cd "$(mktemp -d)" && cp {folder}/script.json . && d=$PWD && cd - >&2 && exec {python} {agent} "$d"'  # noqa: E501
    return f"[providers.critic]\ncommand = {json.dumps(['sh', '-c', line])}"
