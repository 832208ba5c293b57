"""An MCP server on standard I/O that is too large in the one way that its argument names."""

import json
import sys

MB = 1_000_000
SCHEMA = {"type": "object"}
way = sys.argv[1]


def listing(page):
    tool = {"name": f"t{page or ''}", "inputSchema": SCHEMA}
    more = {"nextCursor": str(page + 1)}
    match way:
        case "many":
            return {"tools": [tool | {"name": f"t{n}"} for n in range(501)]}
        case "pages":
            return {"tools": [tool | {"description": "a" * 5 * MB}], **more}
        case "schema":
            return {"tools": [tool | {"inputSchema": SCHEMA | {"title": "a" * 100_000}}]}
        case "brackets":
            return {"tools": [tool | {"inputSchema": SCHEMA | {"enum": "BRACKETS"}}]}
    return {"tools": [tool | {"description": "d" * 5000}]}


def result():
    match way:
        case "message":
            return {"content": [{"type": "text", "text": "a" * 17 * MB}]}
        case "parts":
            return {"content": [1] * 2 * MB}
    return {"content": [{"type": "text", "text": "a line\n" * 2 * MB}]}


def answer(method, params):
    if method == "initialize":
        hello = {"capabilities": {"tools": {}}, "serverInfo": {"name": way, "version": "1"}}
        hello["instructions"] = "a\n" * 5 * MB if way == "instructions" else ""
        return {"result": {"protocolVersion": params["protocolVersion"], **hello}}
    if method == "tools/list":
        return {"result": listing(int(params.get("cursor", 0)))}
    if method == "tools/call":
        return {"result": result()}
    return {"error": {"code": -32601, "message": "Method not found"}}


for message in map(json.loads, sys.stdin):
    if "id" in message:
        reply = answer(message["method"], message.get("params", {}))
        text = json.dumps({"jsonrpc": "2.0", "id": message["id"], **reply})
        print(text.replace('"BRACKETS"', f"[{'{},' * 5 * MB}1]"), flush=True)
