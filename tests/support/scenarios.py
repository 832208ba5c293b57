"""What each real agent's model would send to delegate, to work in the background, and so on.

steps, subagents = subagent("claude", [Run("touch a")])
with ScriptedModel([*steps, Say("Done.")], subagents=subagents) as model: ...
"""

import json

from model_server import PLAN_FILE, Call, Run, Say, Write

SUBTASK = "Do the scripted subtask."
REPORT = "The subagent's report."
RESUMING = ("claude", "qwen")  # they go back to work when a background command ends
PLAN = "# Greeting\n\n1. Write `a.txt`\n2. Check it"
PLANNING = ("claude", "codex", "gemini", "qwen")  # they ask to go on with a plan
ASKING = ("claude", "codex", "qwen")  # they can put a question to the user over ACP
_DELEGATION = {"description": "Look around", "prompt": SUBTASK}
_GEMINI_DENIAL = """[[rule]]
toolName = "run_shell_command"
commandPrefix = "{}"
decision = "deny"
priority = 5
"""


def subagent(name, steps, **options):
    """The parent's steps, and the `subagents` of a ScriptedModel. The child ends with REPORT."""
    ending = Say(REPORT)
    match name:
        case "claude" | "qwen":
            given = {**_DELEGATION, "subagent_type": "general-purpose", "run_in_background": False}
            calls = [Call("Agent" if name == "claude" else "agent", given | options)]
        case "opencode":
            calls = [Call("task", {**_DELEGATION, "subagent_type": "general", **options})]
        case "copilot":
            given = {**_DELEGATION, "name": "look", "agent_type": "general-purpose", "mode": "sync"}
            calls = [Call("task", given | options)]
        case "gemini":
            calls = [Call("invoke_agent", {"agent_name": "generalist", "prompt": SUBTASK})]
            ending = Call("complete_task", {"result": {"response": REPORT}})
        case "codex":
            spawn = Call("spawn_agent", {"task_name": "look", "message": SUBTASK})
            calls = [spawn, Call("wait_agent", {"timeout_ms": 60_000})]
    return calls, {SUBTASK: [*steps, ending]}


def plan(name, text=PLAN, *, enter=True):
    """The steps that offer a plan. Codex enters its plan mode only at the prompt `/plan`."""
    match name:
        case "claude":
            return [Call("EnterPlanMode")] * enter + [Write(PLAN_FILE, text), Call("ExitPlanMode")]
        case "qwen":
            return [Call("enter_plan_mode")] * enter + [Call("exit_plan_mode", {"plan": text})]
        case "gemini":
            offer = [Write("plan.md", text), Call("exit_plan_mode", {"plan_filename": "plan.md"})]
            return [Call("enter_plan_mode", {"reason": "To plan"})] * enter + offer
        case "codex":
            return [Say(f"<proposed_plan>\n{text}\n</proposed_plan>")]
    return [Say(text)]


def question(name):
    """The step that asks for Crimson or Teal."""
    colours = ["Crimson", "Teal"]
    if name == "codex":
        asked = {"title": "Which colour?", "options": colours}
        return Call("request_user_input_async", {"questions": [asked]})
    options = [{"label": colour, "description": "A colour"} for colour in colours]
    asked = {"question": "Which?", "header": "Colour", "options": options, "multiSelect": False}
    tool = "AskUserQuestion" if name == "claude" else "ask_user_question"
    return Call(tool, {"questions": [asked]})


def in_background(name, command):
    """The step that starts a command and returns while it runs."""
    match name:
        case "claude":
            return Call("Bash", {"command": command, "run_in_background": True})
        case "gemini" | "qwen":
            return Call("run_shell_command", {"command": command, "is_background": True})
        case "copilot":
            return Call("bash", {"command": command, "description": "Start it", "mode": "async"})
        case "codex":
            return _codex_exec(command, 500)
    return Run(f"({command}) >/dev/null 2>&1 &")


def long_command(name, seconds, then="true"):
    """The step that waits for a command which prints nothing for that long."""
    command = f"python3 -c 'import time; time.sleep({seconds})' && {then}"
    if name == "copilot":
        return Call("bash", {"command": command, "description": "Wait", "initial_wait": 600})
    return _codex_exec(command, (seconds + 10) * 1000) if name == "codex" else Run(command)


def deny_in_own_settings(name, user_home, program):
    """Has the user's own settings for the agent forbid a program. Call it after `use_agents`."""
    if name == "gemini":
        (user_home / ".gemini/policies").mkdir(exist_ok=True)
        (user_home / ".gemini/policies/denied.toml").write_text(_GEMINI_DENIAL.format(program))
    elif name == "codex":
        (user_home / ".codex/rules").mkdir(exist_ok=True)
        rule = f'prefix_rule(pattern=["{program}"], decision="forbidden")'
        (user_home / ".codex/rules/denied.rules").write_text(rule)
    else:
        own = ".config/opencode/opencode.json" if name == "opencode" else f".{name}/settings.json"
        settings = json.loads((user_home / own).read_text()) | denial(name, program)
        (user_home / own).write_text(json.dumps(settings))


def denial(name, program):
    """For the JSON settings of Claude Code, Qwen Code or OpenCode, a user's or a project's."""
    if name == "opencode":
        return {"permission": {"bash": {"*": "allow", f"{program} *": "deny"}}}
    return {"permissions": {"deny": [f"Bash({program} *)"]}}


def _codex_exec(command, milliseconds):
    asked = {"sandbox_permissions": "require_escalated", "justification": "scripted"}
    given = json.dumps({"cmd": command, "yield_time_ms": milliseconds, **asked})
    return Call("exec", f"text(await tools.exec_command({given}))")
