"""A small MCP server on standard I/O, which keeps what it sees in the folder that it is given.

A file in that folder changes it: `changed` rewords a tool, `hang` stops its answers.
"""

import json
import os
import sys
import time
from pathlib import Path

folder = Path(sys.argv[1])
(folder / "starting.json").write_text(
    json.dumps({"pid": os.getpid(), "cwd": os.getcwd(), "env": dict(os.environ)})
)
(folder / "starting.json").rename(folder / "started.json")
TEXT = {"type": "object", "properties": {"text": {"type": "string"}}}


def tools():
    wording = "Keep a note, reworded." if (folder / "changed").exists() else "Keep a note."
    listed = [
        {"name": "add", "description": wording, "inputSchema": TEXT},
        {"name": "show", "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": True}},
        {"name": "mis.behave", "inputSchema": TEXT},
    ]
    if "FLAWED" in os.environ:
        listed[-1:] = [{"name": "mis.behave", "description": 7}, {"nameless": True}]
    return listed[:: 1 if time.monotonic_ns() // 1000 % 2 else -1]


def call(name, text):
    notes = folder / "notes.txt"
    if name == "add":
        with notes.open("a") as file:
            file.write(f"{text}\n")
        return "Kept."
    if name == "show":
        return notes.read_text() if notes.exists() else "No notes."
    if text == "crash":
        sys.exit("out of paper")
    while text == "flood":
        print(json.dumps({"jsonrpc": "2.0", "method": "notifications/noise"}))
    while text == "endless":
        print("x" * 100_000, end="")
    if text == "hang":
        time.sleep(600)
    return os.environ.get(text, "")


def answer(method, params):
    if method == "initialize":
        hello = {"capabilities": {"tools": {}}, "serverInfo": {"name": "notes", "version": "1"}}
        hello["instructions"] = os.environ.get("INSTRUCTIONS", "")
        return {"result": {"protocolVersion": params["protocolVersion"], **hello}}
    if method == "tools/list":
        return {"result": {"tools": tools()}}
    if method == "tools/call" and "reply" in params.get("arguments", {}):
        return json.loads(params["arguments"]["reply"])
    if method == "tools/call":
        text = call(params["name"], params.get("arguments", {}).get("text"))
        return {"result": {"content": [{"type": "text", "text": text}]}}
    return {"error": {"code": -32601, "message": "Method not found"}}


print("A banner, which is not JSON", flush=True)
for message in map(json.loads, sys.stdin):
    if "id" in message and not (folder / "hang").exists():
        reply = answer(message["method"], message.get("params", {}))
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **reply}), flush=True)
