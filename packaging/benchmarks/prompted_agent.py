"""An ACP agent whose prompt sets its work: `chunks=N` of seeded Markdown, `files=N` to write,
`commands=N` that print live output with a key in it.

It resumes sessions, and lists one of its own where the file `own-turns` gives a number of turns.
That file lies beside its argument, to which it appends a line for each prompt: the time, its
process id, the session and the prompt's length.
"""

import json
import os
import re
import sys
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

from flood_agent import markdown

CAN = {
    "loadSession": True,
    "sessionCapabilities": {"resume": {}, "list": {}},
    "promptCapabilities": {"embeddedContext": True},
}
OWN_TURNS = (
    int(own.read_text()) if (own := Path(sys.argv[1]).with_name("own-turns")).exists() else 0
)


def send(**message: object) -> None:
    sys.stdout.write(json.dumps({"jsonrpc": "2.0", **message}) + "\n")
    sys.stdout.flush()


def notify(session: str, kind: str, /, **fields: object) -> None:
    params = {"sessionId": session, "update": {"sessionUpdate": kind, **fields}}
    send(method="session/update", params=params)


def replay(session: str) -> None:
    blocks = markdown(OWN_TURNS)
    for turn in range(OWN_TURNS):
        notify(session, "user_message_chunk", content={"type": "text", "text": f"Step {turn}"})
        notify(session, "agent_message_chunk", content={"type": "text", "text": next(blocks)})


def work(session: str, prompt: str) -> None:
    update = partial(notify, session)

    def say(text: str) -> None:
        update("agent_message_chunk", content={"type": "text", "text": text})

    wanted = {
        name: int(count) for name, count in re.findall(r"(chunks|files|commands)=(\d+)", prompt)
    }
    blocks, pending = markdown(len(prompt)), ""
    if files := [Path(f"made/{n // 100}/{n}.md").absolute() for n in range(wanted.get("files", 0))]:
        call = {"toolCallId": "write", "title": "Write the notes", "kind": "edit"}
        update("tool_call", **call, locations=[{"path": str(file)} for file in files])
        for file in files:
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(f"{time.time()}\n" + "".join(next(blocks) for _ in range(4)))
        update("tool_call_update", **call, status="completed")
    for n in range(wanted.get("commands", 0)):
        call = {"toolCallId": f"run{n}", "title": "make", "kind": "execute"}
        update("tool_call", **call, rawInput={"command": f"make part{n}"}, status="in_progress")
        for printed in (next(blocks), f"TOKEN=ghp_{n:036}\n"):
            update("tool_call_update", **call, _meta={"terminal_output_delta": {"data": printed}})
        update("tool_call_update", **call, status="completed")
    for _ in range(wanted.get("chunks", 1)):
        while len(pending) < 20:
            pending += next(blocks)
        say(pending[:20])
        pending = pending[20:]
    say(f"{pending}FLOOD-END\n")


for line in sys.stdin.buffer:
    arrived, call = time.time(), json.loads(line)
    match call:
        case {"method": "initialize"}:
            send(id=call["id"], result={"protocolVersion": 1, "agentCapabilities": CAN})
        case {"method": "session/new"}:
            send(id=call["id"], result={"sessionId": f"s{os.getpid()}"})
        case {"method": "session/list"}:
            listed = {"sessionId": "own", "cwd": os.getcwd(), "title": "Steps"}
            send(id=call["id"], result={"sessions": [listed] * bool(OWN_TURNS)})
        case {"method": "session/load", "params": {"sessionId": session}}:
            replay(session)
            send(id=call["id"], result={})
        case {"method": "session/prompt", "params": {"sessionId": session, "prompt": parts}}:
            with suppress(OSError), open(sys.argv[1], "a") as log:  # a lane may not write
                print(json.dumps([arrived, os.getpid(), session, len(line)]), file=log)
            work(session, next(part["text"] for part in parts if "text" in part))
            send(id=call["id"], result={"stopReason": "end_turn"})
        case {"method": _, "id": id}:
            send(id=id, result={})
