"""An ACP agent whose play depends on its prompt, so that parallel members can differ.

Its argument is JSON: for each piece of text, the steps to play if the prompt holds it. The first
piece that it holds counts, and with none the agent says its prompt back.
"""

import itertools
import json
import os
import select
import subprocess
import sys
import time
from pathlib import Path

plays, ids = json.loads(sys.argv[1]), itertools.count(1)
stdin = os.fdopen(0, "rb", buffering=0)


def receive():
    return json.loads(stdin.readline() or os._exit(0))


def send(**message):
    sys.stdout.write(json.dumps({"jsonrpc": "2.0", **message}) + "\n")
    sys.stdout.flush()


def update(kind, /, **fields):
    send(
        method="session/update",
        params={"sessionId": "s", "update": fields | {"sessionUpdate": kind}},
    )


def say(text):
    update("agent_message_chunk", content={"type": "text", "text": text})


def is_allowed(call):
    options = [{"optionId": k, "name": k, "kind": k} for k in ("allow_once", "reject_once")]
    params = {"sessionId": "s", "toolCall": call, "options": options}
    send(id=f"ask-{next(ids)}", method="session/request_permission", params=params)
    return receive().get("result", {}).get("outcome", {}).get("optionId") == "allow_once"


def write(name, text):
    file = Path(folder, name)
    call = {"toolCallId": f"c{next(ids)}", "title": f"Write {name}", "kind": "edit"}
    call["locations"] = [{"path": str(file)}]
    update("tool_call", **call)
    if allowed := is_allowed(call):
        file.write_text(text)
    update("tool_call_update", **call, status="completed" if allowed else "failed")


def perform(step, prompt):
    """True once it has been told to stop."""
    match step:
        case {"say": text}:
            say(text)
        case {"echo": _}:
            say(prompt)
        case {"show": name}:
            say(Path(folder, name).read_text())
        case {"write": name, "text": text}:
            write(name, text)
        case {"run": command}:
            call = {"toolCallId": f"c{next(ids)}", "title": command, "kind": "execute"}
            say(f"{command}: {is_allowed(call | {'rawInput': {'command': command}})}")
        case {"shell": command}:
            subprocess.run(command, shell=True, cwd=folder, capture_output=True, check=False)
        case {"calls": count}:
            for _ in range(count):
                call = {"toolCallId": f"c{next(ids)}", "title": "Read a.txt", "kind": "read"}
                update("tool_call", **call, status="completed")
        case {"cost": dollars}:
            update("usage_update", used=1, size=10, cost={"amount": dollars, "currency": "USD"})
        case {"wait": seconds}:
            return bool(select.select([stdin], [], [], seconds)[0] and receive())
        case {"clock": _}:
            say(f"{time.time()} ")
        case {"exit": status}:
            os._exit(status)
    return False


while True:
    match call := receive():
        case {"method": "initialize"}:
            send(id=call["id"], result={"protocolVersion": 1})
        case {"method": "session/new", "params": {"cwd": folder}}:
            send(id=call["id"], result={"sessionId": "s"})
        case {"method": "session/prompt", "params": {"prompt": [{"text": prompt}, *_]}}:
            steps = next((s for text, s in plays.items() if text in prompt), [{"echo": True}])
            is_stopped = any(perform(step, prompt) for step in steps)
            send(id=call["id"], result={"stopReason": "cancelled" if is_stopped else "end_turn"})
