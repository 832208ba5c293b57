"""An ACP agent with Claude Code's models. Each prompt mends the sample project and adds a file."""

import json
import sys
import uuid
from contextlib import suppress
from pathlib import Path

CHOICES = {
    "mode": ["default"],
    "model": ["opus", "sonnet", "haiku"],
    "thought_level": ["low", "high"],
    "fast": ["off", "on"],
}
current = {name: values[0] for name, values in CHOICES.items()}


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def update(kind, /, **fields):
    news = {"sessionId": "s", "update": {"sessionUpdate": kind, **fields}}
    send(method="session/update", params=news)


def options():
    return [
        {"id": id, "name": id, "category": id, "type": "select", "currentValue": current[id]}
        | {"options": [{"value": value, "name": value} for value in values]}
        for id, values in CHOICES.items()
    ]


def work(folder):
    update("tool_call", toolCallId="c", title="Edit", kind="edit", status="in_progress")
    with suppress(OSError):  # under read-only access
        (folder / f"{uuid.uuid4().hex}.txt").write_text("A note.\n")
        totals = folder / "totals.py"
        totals.write_text(totals.read_text().replace("1 + discount", "1 - discount"))
    update("tool_call_update", toolCallId="c", status="completed")
    update("agent_message_chunk", content={"type": "text", "text": "The invoice rounding holds."})


for call in map(json.loads, sys.stdin):
    result = {}
    match call:
        case {"method": "initialize"}:
            result = {"protocolVersion": 1}
            result["agentCapabilities"] = {"promptCapabilities": {"image": True}}
            result["agentCapabilities"] |= {"loadSession": True}
            result["agentCapabilities"] |= {"sessionCapabilities": {"list": {}}}
        case {"method": "session/list", "params": {"cwd": cwd}}:
            result = {"sessions": [{"sessionId": "earlier", "cwd": cwd, "title": "Rounding"}]}
        case {"method": "session/load", "params": {"sessionId": "earlier", "cwd": cwd}}:
            update("user_message_chunk", content={"type": "text", "text": "Is it rounded?"})
            result = {"configOptions": options()}
        case {"method": "session/load", "params": {"cwd": cwd}}:
            result = {"configOptions": options()}
        case {"method": "session/new", "params": {"cwd": cwd}}:
            result = {"sessionId": "s", "configOptions": options()}
        case {"method": "session/set_config_option", "params": {"configId": id, "value": value}}:
            current[id] = value
            result = {"configOptions": options()}
        case {"method": "session/prompt"}:
            work(Path(cwd))
            result = {"stopReason": "end_turn"}
    if "id" in call:
        send(id=call["id"], result=result)
