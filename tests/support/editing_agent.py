"""An ACP agent that runs sed on a.txt, if there is one, and answers with a commit message."""

import json
import subprocess
import sys

ANSWER = "<commit>Round once\n\nEach line was rounded before the sum.</commit>"


def editing_agent(sed):
    """Its entry for config.toml."""
    command = json.dumps([sys.executable, "-IS", __file__, sed])
    return f'[providers.editor]\ncommand = {command}\ntier = "strong"\n'


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def update(kind, /, **facts):
    params = {"sessionId": "s", "update": {"sessionUpdate": kind, **facts}}
    send(method="session/update", params=params)


if __name__ == "__main__":
    for call in map(json.loads, sys.stdin):
        if call.get("method") == "session/prompt":
            update("tool_call", toolCallId="1", title="Edit", kind="edit", status="in_progress")
            edit = 'test -f a.txt && sed "$0" a.txt >a.new && mv a.new a.txt'
            subprocess.run(["sh", "-c", edit, sys.argv[1]])
            update("tool_call_update", toolCallId="1", status="completed")
            update("agent_message_chunk", content={"type": "text", "text": ANSWER})
        if "id" in call:
            result = {"protocolVersion": 1, "sessionId": "s", "stopReason": "end_turn"}
            send(id=call["id"], result=result)
