"""Rules on shell commands. Nothing here is run."""

import pytest

from support.folders import plant
from tiller.model.events import ToolCall
from tiller.permissions.access import rule_on
from tiller.permissions.commands import classify


@pytest.fixture
def rule(workspace):
    plant(workspace, {"a.py": "", "src/b.py": "", ".env": "", "odd/-oout": ""})
    (workspace / "out").symlink_to(workspace.parent)

    def rule(command, access="ask", allow=(), deny=(), sandboxed=False, cwd=None):
        call = ToolCall("1", "Run", "execute", command=command, cwd=cwd)
        rules = {"allow": allow, "deny": deny, "sandboxed": sandboxed}
        return rule_on(call, access=access, workspace=workspace, **rules)

    return rule


def wrong(commands, holds):
    return [command for command in commands if not holds(command)]


def test_no_chain_rides_on_one_rule(rule):
    tails = ["&& touch x", "; touch x", "|| touch x", "& touch x", "| tee x", "\ntouch x", "> x"]
    tails += [">> x", "&> x", "2> x", ">& x", ">| x", "$(touch x)", "`touch x`", '"$(touch x)"']
    tails += ["<(touch x)", "> >(touch x)", "${a:-$(touch x)}", "<<E\n`touch x`\nE", "< ../x"]
    tails += ["<<< $(touch x)", "\n\\touch x", "$((a[$(touch x)]))", "<<E && touch x\nE", "'"]
    commands = [f"git status {tail}" for tail in tails]
    commands += [f"{head} git status" for head in ("sudo", "PATH=.", "env GIT_DIR=x", "./env")]
    commands += ["git -c core.pager=x status", "git status\0"]
    commands += ["PATH=.; git status", "git() { touch x; }; git status", "cd .. && git status"]
    commands += ["sh -c 'git status; touch x'", "for PATH in .; do git status; done"]
    for sandboxed in (False, True):
        rulings = {c: rule(c, "edit", ["git status"], sandboxed=sandboxed) for c in commands}
        assert not wrong(commands, lambda c, r=rulings: (r[c].verdict, r[c].rule) == ("ask", None))


def test_rules_allow_a_command_whose_every_part_they_cover(rule, workspace):
    commands = ["git status -s", "'git' \"status\"", "/usr/bin/git status", "pytest && git status"]
    commands += ["pytest 2>&1 >/dev/null", "CI=1 env timeout 5 nice -n 3 pytest", "(pytest) # ok"]
    commands += ["bash -lc 'pytest -q | git status'", f"cd {workspace} && pytest", "sudo make a"]
    commands += ["pytest \\\n  -q", "git status | xargs pytest", "PYTHONPATH=src tox", "npm test"]
    commands += ["git commit -m \"$(cat <<'EOF'\nFix `it` ($5)\nEOF\n)\""]
    allow = ["git status", "pytest", "sudo make", "PYTHONPATH=src tox", "git commit", "cat"]
    assert not wrong(commands, lambda c: rule(c, allow=[*allow, "npm test *"]).verdict == "allow")


def test_a_rule_does_not_stretch(rule):
    allow = ["cat", "find", "git diff", "cp", "env", "sudo", "xargs", "bash", "sed", "pytest", ""]
    commands = [
        "./cat",
        "catalog",
        "cat .env",
        "cat ../x",
        "cat out/x",
        "cat $F",
        "find . -exec touch {} +",
    ]
    commands += ["git diff --output=x", "cp a.py ../b", "env touch x", "sudo touch x"]
    commands += ["xargs touch", "bash -c 'touch x'", "sed -i s/a/b/ a.py", "pytest --env=.env"]
    assert not wrong(commands, lambda c: rule(c, allow=allow).verdict == "ask")
    assert rule("pytest", allow=allow, cwd="/").verdict == "ask"


def test_deny_wins_however_it_is_spelled(rule):
    commands = ["git push", "/usr/bin/git push", "GIT push", "g'it' pu\\sh", "git -C x push -f"]
    commands += ["git --no-pager -c a=b push", "git >/dev/null push", "ls && git push", "git-push"]
    commands += ["echo $(git push)", "echo `git push`", "sudo -u me env A=1 git push", "sudo ls"]
    commands += ["xargs -n1 git push", "sh -c \"bash -c 'git push'\"", "eval git push", "rm -fr a"]
    commands += ["find . -exec git push \\;", "uv run git push", "watch 'git push'", "rm -r a -f"]
    commands += ["f() { git push; }", "case a in a) git push;; esac", "git pu\\\nsh", "git push '"]
    commands += ["echo 'git push' | sh", "trap 'git push' EXIT", "python3 -m twine upload"]
    deny = ["git push", "rm -rf", "sudo", "twine"]
    for access in ("ask", "full"):
        assert not wrong(commands, lambda c, a=access: rule(c, a, ["git"], deny).verdict == "deny")


def test_under_full_only_a_possible_deny_asks(rule):
    hiding = ["$G push", "git $X", "git pu{s,}h", "git p*", "echo push | xargs git", "cat x | sh"]
    hiding += ['eval "$X"', "git -c alias.p=push p", "git $'\\x70ush'", "env -S 'git' x", "a ("]
    assert not wrong(hiding, lambda c: rule(c, "full", deny=["git push"]).verdict == "ask")
    assert not wrong(hiding, lambda c: rule(c, "full").verdict == "allow")
    clear = ["git stash push", "git commit -m push", "echo git push", 'git commit -m "$M"', "ls $X"]
    clear += ["git --no-pager stash push", "for f in *.py; do wc $f; done", "export A=1; make > x"]
    assert not wrong(clear, lambda c: rule(c, "full", deny=["git push"]).verdict == "allow")


def test_irreversible_actions_ask_despite_a_rule(rule):
    commands = ["git push", "git -C src push", "npm publish", "git clean -fdx", "git reset --hard"]
    commands += ["uv run twine upload x", "git status && git push", "find . -delete", "git $X"]
    for command in commands:
        ruling = rule(command, "edit", ["git", "npm", "uv", "find"], sandboxed=True)
        assert (ruling.verdict, ruling.rule) == ("ask", None), command
        assert rule(command, "full").verdict == "allow"


READS = ["ls -la", "cat a.py | head -5", "grep -rn '/api/' src", "sed -n '1,20p;/x/p' a.py"]
READS += ["git log --oneline -5 && git diff HEAD~1", "git -C src --no-pager show HEAD:a.py"]
READS += ["cd src && wc -l *.py", "find . -name '*.pem' -not -path './.git/*'", "cut -d/ -f1 a.py"]
READS += ["awk '{print $1}' a.py", "[ -f a.py ] && echo yes", "git branch -a", "sort < a.py"]
READS += ["rg x 2>/dev/null", "command -v git", "printf '%s\\n' a"]
WRITES = ["sort -o x a.py", "sort --outp=x a.py", "uniq a.py x", "uniq -- -a -b", "git branch new"]
WRITES += ["sed -i p a.py", "sed 'w x' a.py", "sed -n 's/a/b/e' a.py", "rg --pre sh x", "ls > x"]
WRITES += ["awk '{print > \"x\"}' a.py", "awk 'BEGIN{system(\"x\")}'", "printf -v PATH .", "pytest"]
WRITES += ["git -c core.pager=x log", "git tag v1", "./ls", "LD_PRELOAD=x ls", "find . -fprint x"]
BEYOND = ["cat ../x", "cat out/x", "cat ~/x", "cat .env", "cat .e*", "cat $F", "cat {..,a}/x"]
BEYOND += ["ls /", "cd .. && ls", "cd && ls", "git -C .. log", "git show HEAD:.env", "ls .*"]
BEYOND += ["grep -f../x a.py", "grep --file=.env a.py", "cat < .env", "cd odd && sort *", "ls o*/"]
BEYOND += ["echo ../*", "ls | xargs cat", "cat .git/config", "grep -e x .env"]


def test_a_read_needs_no_rule_in_the_sandbox(rule):
    for access in ("read-only", "ask"):
        assert not wrong(READS, lambda c, a=access: rule(c, a, sandboxed=True).verdict == "allow")
    assert rule("pytest | tail -3", allow=["pytest"], sandboxed=True).verdict == "allow"


def test_what_may_write_or_leave_is_no_read(rule):
    commands = [*WRITES, *BEYOND, "ls ("]
    assert not wrong(commands, lambda c: rule(c, sandboxed=True).verdict == "ask")
    assert not wrong(commands, lambda c: rule(c).verdict == "ask")
    assert not wrong(commands, lambda c: rule(c, "read-only", [c], (), True).verdict == "deny")


@pytest.mark.parametrize(
    ("command", "kept"),
    [
        ("pytest -q tests/a.py", "pytest"),
        ("git commit -m x", "git commit"),
        ("git status -s", "git status"),
        ("npm run build -- --watch", "npm run build"),
        ("python3 -m pytest -x", "python3 -m pytest"),
        ("uv run pytest -x", "uv run pytest"),
        ("python 'my tool.py' 1", "only: python 'my tool.py' 1"),
        ("./check", "./check"),
        *[(command, None) for command in ("python", "python -c 1", "node -e 1", "bash", "git")],
        *[(command, None) for command in ("uv run python", "npx -y x", "sudo ls", "rm x")],
        *[(command, None) for command in ("curl x", "ssh host ls", "make $X", "pytest; mypy")],
    ],
)
def test_always_allow_keeps_a_narrow_rule_that_works(rule, command, kept):
    assert (rule(command).verdict, rule(command).rule) == ("ask", kept)
    assert kept is None or rule(command, allow=[kept]).verdict == "allow"


def test_huge_and_deep_commands_are_asked(rule):
    commands = ["ls " + "a" * 300_000, "ls;" * 20_000, "echo " + "$(echo " * 500 + ")" * 500]
    commands += [("ls " + ")" * 3_000 + "\n") * 60, "ls " + "<" * 100_000, "cat " + "a/" * 90_000]
    commands += ["env " * 100 + "ls", "(" * 50_000, "ls \udc80 '", "uv run " * 1_000]
    assert not wrong(commands, lambda c: rule(c, "ask", ["ls"], ["x y"], True).verdict == "ask")


def test_a_long_command_is_read_whole(rule):
    command = "ls " + "é日本 " * 300
    assert rule(command, allow=["ls"]).verdict == "allow"
    assert rule(f"{command}; git push", "full", deny=["git push"]).verdict == "deny"


def test_classify():
    assert not wrong([*READS, "cat /etc/hosts", "ls | xargs wc"], lambda c: classify(c) == "read")
    assert not wrong(WRITES, lambda c: classify(c) != "read")
    changes = ["git add . && git commit -m x", "mkdir a; ls", "python -m pip install x", "rm -r a"]
    changes += ["cat > a <<'E'\nx\nE", "sed -i s/a/b/ a", "npm ci"]
    assert not wrong(changes, lambda c: classify(c) == "change")
    runs = ["pytest", "npm test | tail", "git stash && pytest", "python a.py > log", "ls ("]
    assert not wrong(runs, lambda c: classify(c) == "run")
