"""Stands in for `gh`. Its pull requests are in the JSON file that $GH_STATE names."""

import json
import os
import subprocess
import sys
from itertools import pairwise
from pathlib import Path


def install(folder, monkeypatch=None):
    """With `monkeypatch`, it is put on the PATH. Returns its file."""
    folder.mkdir()
    (folder / "gh").write_text(f'#!/bin/sh\nexec "{sys.executable}" -IS "{__file__}" "$@"\n')
    (folder / "gh").chmod(0o755)
    (state := folder / "state.json").write_text('{"pulls": [], "lines": []}')
    if monkeypatch:
        for name, value in environment(state).items():
            monkeypatch.setenv(name, value)
    return state


def environment(file):
    return {"PATH": f"{file.parent}{os.pathsep}{os.environ['PATH']}", "GH_STATE": str(file)}


def pulls(file):
    return json.loads(file.read_text())["pulls"]


def change(file, pull=(), **facts):
    state = json.loads(file.read_text()) | facts
    for each in state["pulls"]:
        each.update(pull)
    file.write_text(json.dumps(state))


def main(*words):
    file = Path(os.environ["GH_STATE"])
    state, options = json.loads(file.read_text()), dict(pairwise(words))
    if state.get("signed_out"):
        print("To get started with GitHub CLI, please run:  gh auth login", file=sys.stderr)
        sys.exit(4)
    match words:
        case ("pr", "list", *_):
            print(json.dumps([p for p in state["pulls"] if p["head"] == options["--head"]]))
        case ("pr", "view", url, *_):
            print(json.dumps(next(p for p in state["pulls"] if p["url"] == url)))
        case ("api", *_):
            print(json.dumps(state["lines"]))
        case ("pr", "create", *_):
            number = len(state["pulls"]) + 212
            pull = {name: options[f"--{name}"] for name in ("head", "base", "title", "body")}
            tip = subprocess.check_output(["git", "ls-remote", "origin", pull["head"]], text=True)
            pull |= {"number": number, "state": "OPEN", "headRefOid": tip.split()[0]}
            pull["url"] = f"https://github.test/acme/app/pull/{number}"
            change(file, pulls=[*state["pulls"], pull])
            sys.exit("connection reset") if state.get("loses_answer") else print(pull["url"])


if __name__ == "__main__":
    main(*sys.argv[1:])
