"""Deny rules in every spelling, other tools' rules, and what "always allow" keeps."""

import shlex
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.folders import plant
from tiller.model.events import ToolCall
from tiller.permissions.access import rule_on
from tiller.permissions.denials import command_denial, managed_denial
from tiller.permissions.grants import narrowed
from tiller.permissions.rules import Unusable, denied_prefixes, read_rule
from tiller.permissions.verdicts import scope_of


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project").resolve()
    plant(folder, {"private/a.txt": "", "src/b.py": "", "gen/c.py": "", ".env": ""})
    (folder / "link").symlink_to("private")
    return folder


@pytest.fixture(scope="module")
def rule(project):
    def rule(call, access="ask", allow=(), deny=(), grants=()):
        if isinstance(call, str):
            call = ToolCall("1", "Run", "execute", command=call)
        rules = {"allow": allow, "deny": deny, "grants": grants}
        return rule_on(call, access=access, workspace=project, sandboxed=True, **rules)

    return rule


def verdict(command, deny):
    found = command_denial(command, [deny])
    return found.verdict if found else "allow"


# A rule, then the commands that it denies, those that it asks about, and those that it leaves.
SPELLINGS = [
    (
        "rm -rf",
        "rm -Rf a, rm -r -f a, rm --recursive --force a, rm a --rec --f, grm -vfR a, "
        "f() { rm -Rf a; }",
        "rm $FLAGS a",
        "rm -r a, rm -f a, rm -- -rf, rm -f ./*.o",
    ),
    ("rm --recursive", "rm -R a, rm -fr a", "", "rm -f a"),
    ("rm -rf /", "rm -fR a /, rm -rf //", "rm -rf /*", "rm -rf /tmp/a, rm -rf *.o"),
    ("rm -rf data", "rm -rf a ./data/", "rm -rf /p/data, rm -rf d*", "rm -rf src/data"),
    ("sudo rm -rf", "sudo -u me /bin/rm -Rf a", "", "rm -rf a, sudo ls"),
    (
        "git push --force",
        "git push -f, git -C x push -uf o b, git push origin +main, git push --mirror, "
        "git push o b --force, rtk git push -f, git push o +HEAD:main",
        "git push --force-with-lease, git pf, git -c remote.o.push=+a:a push",
        "git push, git push -u o fix, git push --follow-tags, git fetch -f, git push -of",
    ),
    ("git push -d", "git push o :old, git push --del o old", "", "git push o a:b"),
    (
        "git push origin main",
        "git push -u origin HEAD:refs/heads/main, git push origin a +main",
        "git push, git push origin HEAD",
        "git push origin fix, git push origin main:fix, git push fork main",
    ),
    (
        "git commit --no-verify",
        "git commit -anm x, git commit --no-veri",
        "git -c core.hooksPath=x commit, git commit -m $M",
        'git commit -m "$(cat m)", git commit -mnew, git commit -m -n, git commit --no-edit',
    ),
    ("git branch -D", "git branch --delete --force a, git branch -df a", "", "git branch -d a"),
    ("git clean -fdx", "git clean -x --force -d", "", "git clean -ndx"),
    ("git checkout -- .", "git checkout ., git checkout HEAD -- ./", "", "git checkout a"),
    (
        "npm install -g",
        "npm i --global a, npm -g add a, npm install --location=global",
        "",
        "npm i",
    ),
    ("npm publish", "npm pub, npm -w a publish", "", "npm run publish-docs, npm pack"),
    ("yarn deploy", "yarn run deploy", "", "yarn run test"),
    ("vercel", "npx vercel@latest", "", "echo vercel"),
    ("pip install", "pip3 install a, uv pip install a, python -m pip install a", "", "pip list"),
    ("docker rm -f", "docker container remove a --force", "", "docker rm a"),
    ("docker compose down -v", "docker-compose -f a down --volumes", "", "docker compose down"),
    ("kubectl delete namespace", "kubectl -n a delete ns/b", "", "kubectl get ns"),
    ("terraform destroy", "terraform -chdir=a apply -destroy", "", "terraform apply"),
    ("curl -X POST", "curl --request=POST a, curl -sXPOST a, curl a -d b", "", "curl -s a"),
    ("chmod -R 777", "chmod a+rwx --recursive a, chmod -R 0777 a", "", "chmod -R 755 a"),
    ("kill -9", "kill -KILL 1, kill -s SIGKILL 1", "", "kill 1"),
    ("tool wipe --force", "tool wipe a --forc", "tool wipe -f", "tool wipe -v, tool list -f"),
    ("tool --env prod", "tool up --env=prod", "", "tool up --env dev"),
    ("curl * | sh", "curl -s a | sh", "", "curl -s a"),
    ("Bash(git tag:*)", "git tag, git tag v1", "", "git log"),
    ("Bash(git * main)", "git push origin main", "", "git checkout fix"),
    ("Bash(git push --force*)", "git push -f, git push --force-with-lease", "", "git push"),
    ("Bash(npm run db:*)", "npm run db, npm run db:drop", "", "npm run dbg"),
    ("run_shell_command(rm)", "rm a", "", "rmdir a"),
    ("python manage.py flush", "./manage.py flush, python3 a/manage.py flush", "", "./manage.py a"),
    ("./deploy.sh", "bash deploy.sh, source ./deploy.sh", "", "cat deploy.sh"),
    ("Bash(./scripts/*)", "scripts/a.sh b", "", "ls scripts/a.sh"),
    ("Bash(*prod*)", "kubectl --context prod get pods", "", "kubectl get pods"),
    ("Bash", "ls, make", "", ""),
]


@pytest.mark.parametrize(("deny", "denied", "asked", "left"), SPELLINGS)
def test_a_deny_rule_holds_for_other_spellings(deny, denied, asked, left):
    groups = {"deny": denied, "ask": asked, "allow": left}
    expected = {c: name for name, text in groups.items() for c in text.split(", ") if c}
    assert {command: verdict(command, deny) for command in expected} == expected


RM_WORDS = ["-r", "-R", "-f", "-v", "-rf", "-fR", "-vR", "--recursive", "--force", "--rec", "--"]


@settings(max_examples=60)
@given(st.lists(st.sampled_from(RM_WORDS), max_size=3))
def test_rm_is_denied_whenever_the_real_one_recurses_and_forces(tmp_path_factory, options):
    folder = tmp_path_factory.mktemp("rm")
    plant(folder, {"tree/a": ""})
    words = ["rm", *options, "tree", "missing"]
    ran = subprocess.run(words, cwd=folder, capture_output=True, stdin=subprocess.DEVNULL)
    if ran.returncode == 0 and not (folder / "tree").exists():
        assert verdict(shlex.join(words), "rm -rf") == "deny"
    elif "--" not in options and not any(each.startswith("--") for each in options):
        assert verdict(shlex.join(words), "rm -rf") == "allow"


@pytest.mark.parametrize(
    ("allow", "allowed", "asked"),
    [
        ("Bash(git tag:*)", "git tag v1", "git merge a"),
        ("git tag:*", "git tag v1", "git tags"),
        ("Bash(git *)", "git merge a", "gitk"),
        ("Bash(npm run test:*)", "npm run test:unit -- a", "npm run testing"),
        ("Bash(npm run build)", "npm run build", "npm run build --prod"),
        ("npm run test*", "npm run tests a", "npm run deploy"),
        ("Bash(./scripts/*)", "./scripts/a.sh b", "./scripts/../a.sh"),
        ("Bash(docker compose * web)", "docker compose logs web", "docker compose -v web"),
        ("run_shell_command(make)", "make a", "cmake"),
        ("ShellTool(npm test)", "npm test a", "npm ci"),
        ("bash: make *", "make a", "bash a.sh"),
        ("only: make test", "make test", "make test clean"),
    ],
)
def test_other_tools_allow_rules_are_read(rule, allow, allowed, asked):
    assert rule(allowed, allow=[allow]).verdict == "allow"
    assert rule(asked, allow=[allow]).verdict == "ask"


@pytest.mark.parametrize(
    ("text", "side", "advice"),
    [
        ('prefix_rule(pattern=["git", "push"], decision="forbidden")', "deny", "“git push”"),
        ('"git push *": "deny"', "deny", "“git push *”"),
        ("Task(Explore)", "deny", "“Task”"),
        ("WebSearch", "deny", "“WebSearch”"),
        ("mcp_github_delete", "deny", "mcp:SERVER/TOOL"),
        ("mcp:", "deny", "mcp:SERVER"),
        ("WebFetch(https://example.com/a)", "deny", "domain:"),
        ("Bash(git push", "deny", "names a command"),
        ("rm $DIR", "deny", "no variable"),
        (".env", "deny", "Read(.env)"),
        ("secrets/**", "deny", "Read(secrets/**)"),
        ("^git push.*", "deny", "regular expression"),
        ("git push, git tag", "deny", "one command"),
        ("https://example.com", "deny", "domain:"),
        ("Bash(*)", "allow", "“full”"),
        ("Edit(src/**)", "allow", "“edit”"),
        ("Read(src/**)", "allow", "without a rule"),
        ("make && make install", "allow", "one command"),
        ("Bash(git push:*)", "allow", "cannot be undone"),
    ],
)
def test_a_rule_that_cannot_work_is_refused_by_name(text, side, advice):
    read = read_rule(text, side)
    assert isinstance(read, Unusable) and text in read.message and advice in read.message


PIECES = ["Bash(", "Read(", "mcp__", "only:", ")", "git", "rm", " ", " ", "-f", "--", "*", ":"]
PIECES += ["'", "$", "|", "=", "[", "]", "/", "\\", "\n", "é", "sudo"]


@settings(max_examples=300)
@given(st.lists(st.sampled_from(PIECES), min_size=1, max_size=7).map("".join))
def test_any_text_is_a_rule_or_has_a_problem(rule, text):
    for call in ("git push -f", "sudo rm -f src/b.py", "rg a"):
        assert rule(call, allow=[text], deny=[text], grants=[text]).reason
    if denied_prefixes([text]) == [text] and text.replace(" ", "").replace("-", "").isalpha():
        assert verdict(text, text) == "deny"


def test_path_rules_hold_for_file_tools_commands_and_searches(rule, project):
    def tool(kind, path):
        return ToolCall("1", "A call", kind, paths=[str(project / path)])

    deny = ["Read(./private/**)", "Edit(gen/**)", "Read(.env)"]
    denied = [tool("read", "private/a.txt"), tool("read", "link/a.txt"), tool("search", ".")]
    denied += [tool("edit", "PRIVATE/new"), tool("edit", "gen/c.py"), "cat private/*", "rg x"]
    denied += ["cd private && cat a.txt", "grep -rn x .", "echo > gen/c.py", "rm -r gen"]
    denied += [ToolCall("1", "t", mcp="files/read", input='{"paths": ["private/a.txt"]}')]
    assert [call for call in denied if rule(call, "full", deny=deny).verdict != "deny"] == []
    left = [tool("read", "gen/c.py"), tool("search", "src"), "grep -r x src", "ls", "cat gen/c.py"]
    assert [call for call in left if rule(call, "full", deny=deny).verdict != "allow"] == []
    assert rule("rg x", deny=["Read(.env)"]).verdict == "allow"
    assert managed_denial(tool("read", "private/a.txt"), deny, project).verdict == "deny"


def test_domain_rules(rule):
    def fetch(address, **rules):
        return rule(ToolCall("1", f"Open {address}", "fetch"), **rules).verdict

    rules = ["WebFetch(domain:example.com)"]
    assert fetch("https://Example.com:8443/a", allow=rules) == "allow"
    others = ["https://example.com.test", "https://example.com@a.test", "", "http://a.example.com"]
    assert {fetch(address, allow=rules) for address in others} == {"ask"}
    assert fetch("https://example.com https://a.test", allow=rules) == "ask"
    addresses = ["https://me@www.example.com./", "https://notexample.com", "a page"]
    assert [fetch(a, access="full", deny=rules) for a in addresses] == ["deny", "allow", "ask"]


def test_mcp_rules_and_protected_arguments(rule):
    call = ToolCall("1", "t", mcp="files/read_file", input='{"path": "src/b.py"}')
    for text in ("mcp__files__read_file", "mcp__files", "mcp__files__*", "Mcp(files:read_*)"):
        assert rule(call, allow=[text]).verdict == "allow"
        assert rule(call, "full", deny=[text]).verdict == "deny"
    own = ToolCall("1", "mcp__files__read_file")
    assert rule(own, "full", deny=["mcp:files"]).verdict == "deny"
    call.input = '{"path": ".env"}'
    assert rule(call, allow=["mcp:files"]).verdict == "deny"
    call.input = '{"a": [{"attachments": [".env"]}]}'
    assert rule(call, "full").verdict == "deny"
    call.input = '{"query": ".env", "newText": ".env"}'
    assert rule(call, "full").verdict == "allow"


# What was approved, a command that is not asked again, and those that are.
GRANTS = [
    ("python manage.py test a", "python manage.py test b", "python manage.py flush --noinput"),
    ("python manage.py migrate", "", "python manage.py migrate app zero"),
    ("git checkout -b x", "git checkout -b y", "git checkout -- ., git checkout -b y -f"),
    ("git checkout main", "", "git checkout main -- ., git checkout ."),
    ("git commit -m a", 'git commit -am "$(cat m)"', "git commit --amend, git commit -nm a"),
    ("git stash", "", "git stash pop"),
    (
        "aws ec2 describe-instances",
        "aws ec2 describe-instances --region a",
        "aws ec2 terminate-instances",
    ),
    ("kubectl get pods", "kubectl get pods -A", "kubectl get secrets"),
    ("kubectl rollout status a", "", "kubectl rollout undo a"),
    ("docker compose down", "", "docker compose down -v"),
    (
        "docker compose exec web pytest a",
        "docker compose exec web pytest b",
        "docker compose exec web sh",
    ),
    ("gh pr view 1", "gh pr view 2", "gh pr edit 1"),
    ("npm run test -- a", "npm run test -- b", "npm run deploy"),
    ("npm run db:reset", "", "NODE_ENV=production npm run db:reset, npm run db:reset -- --prod"),
    ("npm install", "", "npm install other"),
    ("pnpm --filter api test a", "pnpm --filter api test b", "pnpm --filter api deploy"),
    ("make test", "", "make test deploy, make clean"),
    ("./gradlew test", "", "./gradlew test clean"),
    ("uv run pytest a.py", "uv run pytest b.py -x", "uv run python a.py"),
    ("npx prisma migrate status", "", "npx prisma migrate reset"),
    ("npx prettier --check a", "npx prettier --check b", "npx prettier --write ."),
    ("terraform state list", "", "terraform state rm a"),
    ("bin/rails test a.rb", "bin/rails test b.rb", "bin/rails db:drop"),
    ("rails db:migrate", "", "rails db:migrate db:drop"),
    ("./tests/runtests.py a", "./tests/runtests.py b", "./tests/wipe.py"),
    ("./deploy.sh", "", "./deploy.sh prod"),
    ("go test ./a", "go test -run X ./b", "go test -exec a ./b, go clean"),
    ("mysql test", "", "mysql test -e 'drop table a'"),
]


@pytest.mark.parametrize(("approved", "alike", "others"), GRANTS)
def test_always_allow_covers_the_same_job_and_no_other(rule, approved, alike, others):
    grants = [rule(approved).rule]
    assert grants == [narrowed(grants[0])]
    for command in filter(None, [approved, alike]):
        assert rule(command, grants=grants).verdict == "allow", command
    for command in others.split(", "):
        assert rule(command, grants=grants).verdict == "ask", command


WORDS = st.lists(st.sampled_from(["a", "db", "drop", "-f", "--all", "it's", "x y", "*", "a:*"]))


@settings(max_examples=150)
@given(st.sampled_from(["tool", "./tool", "python a.py", "make", "npx tool"]), WORDS, WORDS)
def test_a_rule_for_an_unknown_command_covers_no_other(rule, program, first, second):
    approved, other = (f"{program} {shlex.join(words)}" for words in (first, second))
    if kept := rule(approved).rule:
        assert scope_of(kept) == f"exactly “{approved.strip()}”"
        assert rule(approved, grants=[kept]).verdict == "allow"
        assert (rule(other, grants=[kept]).verdict == "allow") == (first == second)


def test_wide_rules_of_earlier_releases_cover_only_their_own_words(rule):
    stored = ["python manage.py", "git checkout", "aws ec2", "make test", "pytest", "mcp:a/b"]
    wide = ["python manage.py flush", "git checkout -- .", "aws ec2 terminate-instances"]
    assert {rule(c, grants=stored).verdict for c in [*wide, "make test clean"]} == {"ask"}
    assert {rule(c, grants=stored).verdict for c in ["make test", "pytest a.py"]} == {"allow"}
    assert [narrowed(text) for text in stored[3:]] == ["only: make test", "pytest", "mcp:a/b"]
    assert rule("git checkout -- .", allow=["git checkout"]).verdict == "allow"
