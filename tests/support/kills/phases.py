"""What Tiller is doing when it is killed, and how a user goes on from there."""

import os
import pty
import select
import threading
from contextlib import contextmanager

from measure import MODELS

from support import builtin_rig, hub, released, teams
from support.authored import SENDS, task_file
from support.builtin_server import RawModel, calls, say
from support.host import NORMAL
from support.kills.stage import LINES
from support.policy import STRICTER
from support.terminal import configure, flood_entry
from tiller_selectors.backends.encoder import WEIGHTS

NEW = LINES.replace("line 1", "LINE 1")[:3000]


class Phase:
    within = "tiller.host.turns:TurnService.send"  # a kill counts only while this function runs
    sites = ""  # a pattern for the steps to aim at
    longest_delay = 0.02
    terminal = None
    commits = False
    keeps_branch = False  # deleting the task leaves one that has unmerged commits
    passing = ()  # what a file may hold on the way
    command = ("run", "Mend it", "--access", "full", "--json")

    def __init__(self, stage, held):
        """`held` closes the phase's servers."""
        self.stage, self.held = stage, held
        self.prepare()

    def run(self, steps):
        return self.stage.run(*self.command, steps=steps, terminal=self.terminal)

    def is_unfinished(self):
        return True

    def check_kept(self, killed):
        """Before any other Tiller has started."""

    def go_on(self, task):
        """To the files that an undisturbed command leaves."""
        result = self.stage.do(*self.command[:-1], "--task", task)[-1]
        assert result["status"] == "done"

    def writing_agent(self, *options, name="flood"):
        writes = ["--write", str(self.stage.project / "a.txt"), NEW, "--ask", "make"]
        return flood_entry(name, *writes, "-n", "40", "--delay", "1", *options)


class OutsideAgent(Phase):
    name = "a turn of an outside agent"

    def prepare(self):
        orphan = ("--orphan", str(self.stage.folder / "pid"), "--tool-every", "10")
        configure(self.stage.home, NORMAL, self.writing_agent(*orphan))


class Write(OutsideAgent):
    name = "the writing of a file for an agent"
    sites = "write_text open"


class LocalSelector(Phase):
    name = "a turn that the local selector routes"

    def prepare(self):
        configure(self.stage.home, self.writing_agent(), self.writing_agent(name="other"))
        install_selector(self.stage)


class BuiltinAgent(Phase):
    name = "a turn of the built-in agent"
    script = (
        calls(("read", {"path": "a.txt"})),
        calls(("write", {"path": "a.txt", "content": NEW})),
        calls(("write", {"path": "new/c.txt", "content": "c\n"})),
        calls(("shell", {"command": "setsid sleep 600 >/dev/null 2>&1 & rm -f src/gone.txt"})),
        say("Mended."),
    )

    def prepare(self):
        model = self.held.enter_context(RawModel(self.respond))
        builtin_rig.configure(self.stage.home, model.url)

    def respond(self, request):
        if len(request.raw) < int(request.headers["content-length"]):
            return say("Its sender was killed.")
        roles = [message["role"] for message in reversed(request.body["messages"])]
        return self.script[roles[: roles.index("user")].count("tool")]


class Team(Phase):
    name = "a turn of a team with worktrees"
    command = ("run", "/multitask 2 alpha; beta", "--access", "edit", "--json")
    sites = "worktrees|teams|applying|disk|processes|tasks:(update|add)"

    def prepare(self):
        alpha = [teams.write("a.txt", NEW), teams.write("src/c.txt", "c\n")]
        plays = {teams.LEADER: [teams.say("Both are done.")]}
        agent = teams.agent(plays, alpha=alpha, beta=[teams.write("d.txt", "d\n")])
        configure(self.stage.home, NORMAL, agent)


class AuthoredTask(Phase):
    name = "an authored task with an effect"
    body = SENDS.replace('"sent"', '"../sent"') + (
        "\n    def verify(self): return Verdict(self.state.n == 2 or Path('../seen').exists(), '')"
    )

    def prepare(self):
        configure(self.stage.home, NORMAL)
        file = task_file(self.stage.folder, self.body)
        self.command = ("task", "run", file, "--goal", "Send it", "--access", "full", "--json")

    def go_on(self, task):
        sent = self.stage.project.with_name("sent")
        ran = self.stage.run("task", "resume", task, "--json")
        if ran.lines[-1]["status"] == "execution_uncertain":
            if has_happened := sent.exists() and bool(sent.read_text()):
                sent.with_name("seen").touch()
            finding = "happened" if has_happened else "did-not-happen"
            ran = self.stage.run("task", "resume", task, "--effect", finding, "--json")
        assert ran.lines[-1]["status"] == "done", ran.lines[-1]
        assert sent.read_text() == "mira\n", "the effect did not happen exactly once"


class Permission(Phase):
    name = "the approval of a command"
    within = "tiller.turn.approvals:Approvals.request"
    command = ("run", "Mend it", "--json")
    longest_delay = 0.003

    def prepare(self):
        configure(self.stage.home, NORMAL, self.writing_agent())
        self.terminal = self.held.enter_context(agreeing_terminal())

    def go_on(self, task):
        ran = self.stage.run(*self.command, "--task", task, terminal=self.terminal)
        assert ran.lines[-1]["status"] == "done", ran.lines[-1]


class Undo(BuiltinAgent):
    name = "an undo"
    within = "tiller.changes.undo:carry_out"
    longest_delay = 0.003

    def prepare(self):
        super().prepare()
        self.command = ("tasks", "undo", self.stage.do(*self.command[:-1])[-1]["task"], "--json")
        self.before = self.stage.files()

    def go_on(self, task):
        is_undone = any(line["type"] == "undo" for line in self.stage.do("tasks", "show", task))
        assert is_undone != (self.stage.files() == self.before), "the undo is half done"
        if is_undone:
            self.stage.do(*self.command[:-1], "--redo")
            assert self.stage.files() == self.before
        self.stage.do(*self.command[:-1])


class Recovery(OutsideAgent):
    name = "the clearing up after a kill"
    within = "tiller.host.ownership:Ownership._close_interrupted_turn"
    longest_delay = 0.002

    def prepare(self):
        super().prepare()
        log = self.stage.folder / "first"
        steps = {"log": log, "within": Phase.within}
        self.stage.keep()
        self.stage.run(*self.command, steps=steps)
        self.stage.put_back()
        site = next(site for site in log.read_text().splitlines() if "text_files" in site)
        assert self.stage.run(*self.command, steps=steps | {"site": site, "count": 1}).status == -9
        self.command = ("tasks", "list", "--json")

    def go_on(self, task):
        self.stage.do("run", "Go on.", "--task", task, "--route", "flood", "--access", "full")
        self.stage.do("tasks", "undo", task)


class Migration(Phase):
    name = "the migration of a 0.1.0 data folder"
    within = "tiller.store.database:Database._migrate"
    command = ("tasks", "list", "--json")
    longest_delay = 0.002

    def prepare(self):
        home = self.stage.home
        configure(home, NORMAL, self.writing_agent())
        old = released.unpack("0.1.0", self.stage.folder)
        old(*Phase.command, "--cwd", self.stage.project, **self.stage.env)
        self.rows = {file: released.rows_of(file) for file in home.glob("*.db")}

    def go_on(self, task):
        for file, rows in self.rows.items():
            assert released.tables_that_lost_rows(file, rows) == []
        self.stage.do("tasks", "undo", task)
        self.stage.do(*Phase.command[:-1], "--task", task)


class FirstStart(Migration):
    name = "the making of a data folder"

    def prepare(self):
        configure(self.stage.home, NORMAL, flood_entry())

    def go_on(self, task):
        self.stage.do(*Phase.command[:-1])


class Download(Phase):
    name = "the download of the selector"
    within = "tiller_app.cli.selector:install"
    command = ("selector", "install")
    sites = "progress"

    def prepare(self):
        install_selector(self.stage)
        (self.stage.home / "models").unlink()
        names = [file.name for file in WEIGHTS.files]
        self.files = {name: (MODELS / WEIGHTS.label / name).read_bytes() for name in names}
        served = self.held.enter_context(hub.serving(self.files, WEIGHTS.revision))
        self.stage.env |= {"HF_ENDPOINT": served.url, "HF_HUB_OFFLINE": "0"}
        self.folder = self.stage.home / "models" / WEIGHTS.label

    def is_unfinished(self):
        return any(self.folder.glob("*.part"))

    def go_on(self, task):
        ran = self.stage.run(*self.command)
        assert ran.status == 0, ran.errors
        assert all((self.folder / name).read_bytes() == data for name, data in self.files.items())


class PolicyApproval(Phase):
    name = "the approval of a policy"
    within = "tiller_app.cli.policy:approve"
    longest_delay = 0.002

    def prepare(self):
        configure(self.stage.home, NORMAL, flood_entry())
        (file := self.stage.folder / "new.toml").write_text(STRICTER)
        id = self.stage.do("policy", "propose", file)[0]["id"]
        (self.replay,) = self.stage.do("policy", "replay", id)
        self.command = ("policy", "approve", id, "--by", "An approver", "--json")

    def go_on(self, task):
        (shown,) = self.stage.do("policy", "show")
        if shown["version"] == self.replay["old"]:
            self.stage.do(*self.command[:-1])
            (shown,) = self.stage.do("policy", "show")
        assert (shown["version"], shown["proposals"]) == (self.replay["new"], [])
        assert "0.95" in (self.stage.home / "policy.toml").read_text()


def install_selector(stage):
    MODELS.mkdir(parents=True, exist_ok=True)
    (stage.home / "models").symlink_to(MODELS)
    assert stage.run("selector", "install").status == 0


@contextmanager
def agreeing_terminal():
    """The path of a terminal at which every request is allowed."""
    ours, theirs = pty.openpty()
    closing = threading.Event()

    def answer():
        while not closing.is_set():
            if select.select([ours], [], [], 0.05)[0] and b"why not" in os.read(ours, 1 << 16):
                os.write(ours, b"y\n")

    (thread := threading.Thread(target=answer)).start()
    try:
        yield os.ttyname(theirs)
    finally:
        closing.set()
        thread.join()
        os.close(ours)
        os.close(theirs)
