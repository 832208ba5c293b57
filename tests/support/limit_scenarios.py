"""What a scripted model does to a real agent to reach a limit, an overload or a budget."""

from model_server import Fail, Run, Say

SPENT = {
    "error": {"type": "insufficient_quota", "code": "insufficient_quota", "message": "No quota"}
}


def limit():
    """The turn ends with a `limit` event. OpenCode and Qwen retry for minutes first."""
    return [Fail(429, SPENT, 999)]


def overload(status=529):
    """The turn ends with a `limit` event that is `overloaded`, once the agent stops retrying."""
    return [Fail(status, "Overloaded", 999)]


def spending(steps=14):
    """Far more than ten cents of work. Each step is another command, so that none is a loop."""
    return [*(Run(f"echo {step} > {step}.txt") for step in range(steps)), Say("Spent.")]
