"""Sessions that were begun outside Tiller: in a real agent's own program, or in a scripted one."""

import os
import subprocess

from acp_client import AcpClient
from support.acp_rig import say, update

# Each agent's own program with one prompt, and the words that make it continue a session.
PROGRAMS = {
    "claude": (["claude-agent-acp", "--cli"], ["--resume"], ["-p"]),
    "codex": (["codex-acp", "cli", "exec", "--skip-git-repo-check"], ["resume"], []),
    "copilot": (["copilot"], ["--resume"], ["-p"]),
    "gemini": (["gemini"], ["--resume"], ["-p"]),
    "opencode": (["opencode", "run"], ["--session"], []),
    "qwen": (["qwen"], ["--resume"], ["-p"]),
}
CAN = {"loadSession": True, "sessionCapabilities": {"list": {}, "fork": {}}}


def in_its_terminal(name, folder, prompt, session=None):
    """One turn of a real agent without Tiller, after `use_agents`."""
    if name == "codex" and not session:  # it lists no session that `codex exec` began
        with AcpClient(["codex-acp"], dict(os.environ), folder, folder.parent / "stderr") as agent:
            agent.call("initialize", {"protocolVersion": 1, "clientCapabilities": {}})
            opened = agent.call("session/new", {"cwd": str(folder), "mcpServers": []})
            blocks = [{"type": "text", "text": prompt}]
            agent.call("session/prompt", {"sessionId": opened["sessionId"], "prompt": blocks})
        return
    program, resume, asking = PROGRAMS[name]
    argv = [*program, *([*resume, session] if session else []), *asking, prompt]
    env = os.environ | {"PWD": str(folder)}
    subprocess.run(argv, cwd=folder, env=env, stdin=subprocess.DEVNULL, check=True)


def typed(text):
    return update("user_message_chunk", content={"type": "text", "text": text})


def keep_session(rig, *exchanges, title="Why is the build slow?", **methods):
    """Makes the rig's scripted agent one that has a session "old" of these prompts and replies."""
    listed = {"sessionId": "old", "cwd": str(rig.workspace), "updatedAt": "2026-01-01T10:00:00Z"}
    foreign = listed | {"sessionId": "foreign", "cwd": "/"}
    replay = [step for prompt, reply in exchanges for step in (typed(prompt), say(reply))]
    rig.script(
        can=CAN,
        session_list=[{"result": {"sessions": [listed | {"title": title}, foreign]}}],
        session_load=[*replay, {"result": {}}],
        **methods,
    )
