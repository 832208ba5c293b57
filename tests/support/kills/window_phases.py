"""What the window is doing when it is killed. The user goes on from the command line."""

import json
import sys

from support import gh
from support.acp_rig import END, SCRIPT_AGENT, say
from support.editing_agent import editing_agent
from support.folders import git, plant
from support.host import NORMAL
from support.kills.phases import NEW, BuiltinAgent, OutsideAgent, Phase
from support.own_sessions import CAN, typed
from support.processes import write_program
from support.terminal import configure, flood_entry, of_type

FULL = '[permissions]\naccess = "full"\n'
MESSAGE = "Mend the first line"
# It stands for a linter that still has minutes to go when Tiller dies.
SLOW_HOOK = 'sleep 0.05; kill -0 "$FORKED_TILLER" 2>/dev/null || sleep 600'


class InWindow(Phase):
    acts = ("send", "Mend it")  # a function of `user`, and its arguments

    def __init__(self, stage, held):
        (user := stage.folder / "user").mkdir()
        stage.env |= {"QT_QPA_PLATFORM": "offscreen", "HOME": str(user), "SHELL": "/bin/bash"}
        super().__init__(stage, held)
        with (stage.home / "config.toml").open("a") as settings:
            settings.write(f"\n{FULL}")

    def run(self, steps=None):
        return self.stage.run(self.stage.project, steps=steps, acts=self.acts)

    def check_kept(self, killed):
        shown = max(killed.lines, default=0)
        assert shown <= self.stage.last_position(), "an event was shown and not stored"


class Turn(InWindow, OutsideAgent):
    name = "a turn of an outside agent, in the window"


class BuiltinTurn(InWindow, BuiltinAgent):
    name = "a turn of the built-in agent, in the window"


class Ladder(InWindow):
    name = "a ladder of two rungs, in the window"
    check = "sleep 0.02; grep -q LINE a.txt || ! echo FAILED t.py::test_case"
    acts = ("send", "Mend test_case", check)
    sites = "rollback|rewrites|disk|verification|attempt|child|journal"
    passing = (b"wrong\n",)

    def prepare(self):
        def rung(name, text):
            return flood_entry(name, "--write", str(self.stage.project / "a.txt"), text)

        configure(self.stage.home, NORMAL, rung("one", "wrong\n"), rung("two", NEW))
        self.before = self.stage.files()

    def go_on(self, task):
        if self.stage.files() != self.before:
            self.stage.do("tasks", "undo", task)
            assert self.stage.files() == self.before, "the turn could not be undone"
        self.stage.do("run", "Go on.", "--task", task, "--route", "two", "--verify", self.check)


class Landing(InWindow):
    """A worktree's work lands on a base that has moved, around an edit that the user staged."""

    name = "a landing"
    within = "tiller.host.landing:LandingService.carry_out"
    sites = r"^tiller\.(store|workspace\.(rewrites|disk|git_head))|:(commit|run_hook|push|_gh) [sw]"
    commits = True
    has_worktree = True
    verb, entry, button = "land", "Land on main", "Land"

    def prepare(self):
        stage, project = self.stage, self.stage.project
        git(project, "config", "user.name", "Ada")
        git(project, "config", "user.email", "ada@example.invalid")
        configure(stage.home, NORMAL, editing_agent("1s/line/LINE/"))
        where = ["--worktree"] * self.has_worktree
        self.task = stage.do(*self.command[:-1], *where)[-1]["task"]
        plant(project, {"src/b.txt": "upstream\n"})
        git(project, "commit", "-qm", "Move on", "src/b.txt")
        lines = (project / "a.txt").read_text()
        plant(project, {"a.txt": lines.replace("line 900\n", "mine\n")})
        git(project, "add", "a.txt")
        for hook in ("pre-commit", "pre-push"):
            write_program(project / ".git/hooks" / hook, SLOW_HOOK)
        self.acts = ("land", self.task, self.entry, self.button, MESSAGE)

    def go_on(self, task):
        ran = self.stage.run("tasks", self.verb, task, "--message", MESSAGE)
        assert ran.status == 0 or "no work that is not committed" in ran.errors, ran.errors
        folder = self.stage.do("tasks", "list")[0]["workspace"]
        if self.has_worktree:
            assert not git(folder, "diff", "--cached"), "the worktree's index undoes the commit"


class Commit(Landing):
    name = "a commit in the user's own folder"
    has_worktree = False
    verb, entry, button = "commit", "Commit the task", "Commit"


class PullRequest(Landing):
    name = "the opening of a pull request"
    commits, keeps_branch = False, True
    verb, entry, button = "pr", "Open pull request", "Open pull request"

    def prepare(self):
        super().prepare()
        project = self.stage.project
        self.remote = project.with_name("remote.git")
        git(project, "clone", "-q", "--bare", ".", self.remote)
        git(project, "remote", "add", "origin", self.remote)
        self.state = gh.install(project.with_name("gh"))
        self.stage.env |= gh.environment(self.state)

    def go_on(self, task):
        super().go_on(task)
        (pull,) = gh.pulls(self.state)
        pushed = git(self.remote, "log", "--format=%s", "--name-only", f"main..{pull['head']}")
        assert pushed.decode().split("\n") == [MESSAGE, "", "a.txt", ""], pushed


class Import(InWindow):
    name = "the import of a session"
    within = "tiller.host.sessions:SessionService.adopt"
    sites = "sessions|terminal_turns|child"
    longest_delay = 0.003
    exchanges = tuple((f"Question {n}", f"Answer {n}.") for n in range(20))
    acts = ("open_session", exchanges[-1][1])

    def prepare(self):
        folder = self.stage.folder
        listed = {"sessionId": "s", "cwd": str(self.stage.project), "title": "Questions"}
        replay = [step for prompt, reply in self.exchanges for step in (typed(prompt), say(reply))]
        script = {
            "initialize": [[{"result": {"protocolVersion": 1, "agentCapabilities": CAN}}]],
            "session/list": [[{"result": {"sessions": [listed]}}]],
            "session/load": [[*replay, {"result": {}}]],
            "session/prompt": [[END]],
        }
        (folder / "script.json").write_text(json.dumps(script))
        command = json.dumps([sys.executable, "-S", str(SCRIPT_AGENT), str(folder)])
        configure(self.stage.home, NORMAL, f"[providers.mine]\ncommand = {command}\n")
        self.stage.do("tasks", "import", "--route", "mine")

    def go_on(self, task):
        """The sidebar no longer offers a session that has a task, so that task must be whole."""
        task = task or self.stage.do("tasks", "import", "s", "--route", "mine")[0]["task"]
        wanted = [prompt for prompt, _ in self.exchanges]
        assert self._prompts(task) == wanted, "the import is half done"
        self.stage.do("run", "Go on.", "--task", task)
        self.stage.do("tasks", "import", "s", "--route", "mine")
        assert self._prompts(task) == [*wanted, "Go on."], "turns were imported twice"

    def _prompts(self, task):
        return [line["text"] for line in of_type(self.stage.do("tasks", "show", task), "prompt")]


class Terminal(InWindow):
    name = "a dev server and a shell with jobs"
    within = "support.kills.user:use_terminals"
    sites = "terminal|guard"

    def prepare(self):
        configure(self.stage.home, NORMAL, flood_entry())
        self.task = self.stage.do(*self.command[:-1])[-1]["task"]
        self.transcript = self.stage.do("tasks", "show", self.task)
        self.acts = ("open_terminals", self.task)

    def go_on(self, task):
        """In a new window."""
        assert self.stage.do("tasks", "show", task) == self.transcript
        ran = self.run()
        assert (ran.status, ran.survivors) == (0, []), ran
