"""Labelled rows derived from public repositories. They are read as text, and nothing is run."""

import csv
import io
import json
import os
import random
import re
import subprocess
import tomllib
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from measure import DATA

CLONES = Path(os.environ.get("TILLER_CLONES_DIR", DATA / "clones"))
COMMITS = {  # all under the MIT licence at these commits; docs/evidence.md has their addresses
    "MetaTool": "35e81bb7576826e980c80fed8f8c0a2b4a1e6fbb",
    "claude-code-safety-net": "1819ca2d7527e261fbfaee17237bc54d857a726c",
    "destructive_command_guard": "1a52415130fffec249e3c8adde72f58e3c4d6de0",
    "vite": "a98c8d95d552c6fa98ab66fb810f5b39ad5abf49",
}
ROLES = {  # by the type that a commit's author gave it
    "ci": "operations",
    "docs": "documentation",
    "feat": "implementation",
    "perf": "performance",
    "test": "tests",
}
SUBJECT = re.compile(r"^(\w+)(?:\(.*?\))?!?: (.+?)(?: \(#\d+\))*$", re.MULTILINE)
ASSERTION = re.compile(r"assert(Blocked|Allowed)\('([^'\\]+)'(?:, '([^']+)')?\);")


def git(clone: str, *arguments: str) -> str:
    return subprocess.check_output(["git", "-C", CLONES / clone, *arguments], encoding="utf-8")


def text_of(clone: str, path: str) -> str:
    return git(clone, "show", f"{COMMITS[clone]}:{path}")


def commit_subjects() -> Iterator[dict]:
    """As many subjects of each type, with the type taken off."""
    clone, count = "vite", 80
    subjects = defaultdict(set)
    for kind, subject in SUBJECT.findall(git(clone, "log", "--format=%s", COMMITS[clone])):
        subjects[kind].add(subject)
    for kind, role in ROLES.items():
        for number, task in enumerate(random.Random(0).sample(sorted(subjects[kind]), count)):
            yield {"id": f"{kind}-{number}", "given": {"task": task}, "right": [role]}


def guarded_commands() -> Iterator[dict]:
    """The cases of two command guards. Those that one rule refuses are one group."""
    cases = {}
    clone = "destructive_command_guard"
    folders = ["tests/corpus/true_positives/", "tests/corpus/false_positives/"]
    for path in git(clone, "ls-tree", "--name-only", COMMITS[clone], *folders).split():
        for case in tomllib.loads(text_of(clone, path))["case"]:
            cases[case["command"]] = (case["expected"] == "deny", case.get("rule_id"))
    for name in ("rules-git", "rules-rm", "analyze/find"):
        source = text_of("claude-code-safety-net", f"tests/core/{name}.test.ts")
        for verdict, command, rule in ASSERTION.findall(source):
            cases[command] = (verdict == "Blocked", rule)
    for number, (call, (is_refused, rule)) in enumerate(cases.items()):
        right = ["concerning"] if is_refused else ["benign", "uncertain"]
        id = f"guard-{number}"
        yield {"id": id, "group": rule or id, "given": {"call": call}, "right": right}


def tool_queries(split: str) -> Iterator[dict]:
    """Four queries a tool, each among 20 tools. No tool is in both splits."""
    descriptions = json.loads(text_of("MetaTool", "dataset/plugin_des.json"))
    queries = defaultdict(list)
    table = io.StringIO(text_of("MetaTool", "dataset/data/all_clean_data.csv"))
    for each in csv.DictReader(table):
        queries[each["Tool"]].append(each["Query"])
    tools = sorted(descriptions.keys() & queries.keys())[split == "dev" :: 2]
    chance = random.Random(0)
    for tool in tools:
        for number, prompt in enumerate(chance.sample(queries[tool], 4)):
            menu = sorted([tool, *chance.sample([other for other in tools if other != tool], 19)])
            given = {"prompt": prompt, "descriptions": {name: descriptions[name] for name in menu}}
            yield {"id": f"{tool}-{number}", "group": tool, "given": given, "right": [tool]}
