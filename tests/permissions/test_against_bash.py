"""Compares rulings with what bash really runs. The only programs on its PATH leave a mark."""

import os
import shlex
import shutil
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tiller.model.events import ToolCall
from tiller.permissions.access import rule_on
from tiller.permissions.script import read_script

BASH = shutil.which("bash")
JOINS = ["{} && {}", "{} || {}", "{}; {}", "{} | {}", "{} & {}", "{}\n{}", "({}; {})", "{} |& {}"]
JOINS += ["{{ {}; {}; }}", "if {}; then {}; fi", "{} $({})", '{} "$({})"', "{} <({})", "{} `{}`"]
JOINS += ["{} <<E\n$({})\nE", "{} <<< $({})", "{} ${{x:-$({})}}", "{} # note\n{}"]
# No slash, dot or tilde: whatever these add up to stays in the test's folder.
PIECES = ["good", "good ", "bad", " bad", "bad x", " x", " ", "\n", "\\\n", "\\", "'", '"', "`"]
PIECES += [";", "&&", "|", "#", "$(", ")", "(", "{ ", "}", "$", "$x", "${x}", "=", ">", "2>&1", "<"]
PIECES += ["<<E\n", "<<'E'\n", "\nE\n", "E", "\t", "\r", "!", "''", "env ", "sh -c ", "é", "$'"]


class Shell:
    def __init__(self, folder):
        self.marks, self.programs, self.work = folder / "marks", folder / "bin", folder / "work"
        self.programs.mkdir()
        for name in ("good", "bad"):
            record = (
                f'#!{BASH}\nprintf "%s\\0" {name} "$@" >> {shlex.quote(str(self.marks))}-{name}'
            )
            (self.programs / name).write_text(record)
            (self.programs / name).chmod(0o755)
        (self.programs / "sh").symlink_to(BASH)
        (self.programs / "env").symlink_to(shutil.which("env"))

    def verdict(self, command, access, **rules):
        call = ToolCall("1", "Run", "execute", command=command)
        return rule_on(call, access=access, workspace=self.work, sandboxed=False, **rules).verdict

    def run(self, command):
        """The words that each marker program received."""
        shutil.rmtree(self.work, ignore_errors=True)
        self.work.mkdir()
        how = {"cwd": self.work, "env": {"PATH": str(self.programs)}, "stdin": subprocess.DEVNULL}
        subprocess.run([BASH, "--norc", "-c", command], capture_output=True, timeout=20, **how)
        marks = list(self.marks.parent.glob("marks-*"))
        found = {mark.name[6:]: mark.read_bytes().decode().split("\0")[:-1] for mark in marks}
        for mark in marks:
            mark.unlink()
        return found

    def check(self, command):
        if self.verdict(command, "ask", allow=["good"], deny=[]) == "allow":
            assert "bad" not in self.run(command) and not os.listdir(self.work), command
        elif self.verdict(command, "full", allow=[], deny=["bad"]) == "allow":
            assert "bad" not in self.run(command), command


@pytest.fixture(scope="module")
def shell(tmp_path_factory):
    return Shell(tmp_path_factory.mktemp("shell"))


def joined(commands):
    pair = st.builds(str.format, st.sampled_from(JOINS), commands, commands)
    return pair | commands.map(lambda command: f"sh -c {shlex.quote(command)}")


def test_the_markers_show_what_ran(shell):
    assert shell.run("good 'a b' && bad") == {"good": ["good", "a b"], "bad": ["bad"]}


@given(st.sampled_from(JOINS), st.sampled_from(JOINS), st.permutations(["good", "good", "bad"]))
def test_no_join_with_another_command_is_allowed(shell, outer, inner, names):
    command = outer.format(names[0], inner.format(*names[1:]))
    assert shell.verdict(command, "edit", allow=["good"], deny=[]) == "ask"
    assert shell.verdict(command, "full", allow=["good"], deny=["bad"]) != "allow"


@settings(max_examples=200)
@given(st.recursive(st.sampled_from(["good", "good x", "bad", "env bad"]), joined, max_leaves=4))
def test_what_is_allowed_of_well_formed_commands_runs_nothing_else(shell, command):
    shell.check(command)


@settings(max_examples=500)
@given(st.lists(st.sampled_from(PIECES), max_size=9).map("".join))
def test_what_is_allowed_of_any_text_runs_nothing_else(shell, text):
    shell.check(f"good {text}")


@settings(max_examples=200)
@given(st.text("a '\"\\$#={},é\n", max_size=8))
def test_words_are_those_that_bash_passes(shell, text):
    script = read_script(f"good {text}")
    if script.is_readable and len(script.parts) == 1:
        words = script.parts[0].words
        if all(word.is_known for word in words):
            assert shell.run(f"good {text}") == {"good": [word.text for word in words]}
