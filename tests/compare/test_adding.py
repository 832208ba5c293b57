import pytest
from PySide6.QtWidgets import QFileDialog, QLineEdit

from support.host import NORMAL, finish
from support.suites import commit, entry, git, write_suite
from support.terminal import configure, flood_entry, json_lines, tiller
from support.window import DIALOGS, opened, wait_for
from tiller.errors import UsageError
from tiller.model.task import Message, NewTask
from tiller_app.compare.from_task import add_task
from tiller_app.compare.suite import read_entries, read_suite

PROMPT = 'Fix """this""" \\ and\nthat \x1b.'


@pytest.fixture(autouse=True)
def agent(home):
    configure(home, NORMAL, flood_entry())


async def replayed(suite, tmp_path):
    """The suite's last task, and the files of a workspace for it."""
    task = (await read_suite(suite)).tasks[-1]
    (root := tmp_path / "run").mkdir()
    folder = await task.start.lay_out(root)
    return task, {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


async def test_a_task_keeps_its_commit_when_head_has_moved(host, workspace, tmp_path):
    suite, start = write_suite(workspace), git(workspace, "rev-parse", "HEAD")
    saved = f"# mine\n{entry('fix-this-and', commit=start)}".replace("tasks", "Tasks")
    suite.write_bytes(saved.replace("\n", "\r\n").encode("utf-8-sig"))
    id = (await finish(host, workspace, PROMPT, verify="true")).task
    commit(workspace, state="fixed")

    await add_task(host, id, suite, held_out=True)

    task, files = await replayed(suite, tmp_path)
    assert (task.name, task.prompt, task.check, task.held_out) == (
        "fix-this-and-2",
        PROMPT,
        "true",
        True,
    )
    assert (task.start.commit, task.start.patch, files) == (start, b"", {"state": b"broken"})
    assert suite.read_text().startswith(saved)
    with pytest.raises(UsageError, match="already"):
        await add_task(host, id, suite)


@pytest.mark.parametrize(("inner", "worktree"), [("", False), ("part", False), ("", True)])
async def test_uncommitted_work_comes_along_without_secrets(
    host, workspace, tmp_path, inner, worktree
):
    (project := workspace / inner).mkdir(exist_ok=True)
    for name in ("state", "gone"):
        (project / name).write_text("committed")
    commit(workspace)
    wanted = {"state": b"edited\r\n", "new file": b"\0\xff"}
    for name, content in (wanted | {".env": b"TOKEN=hunter2"}).items():
        (project / name).write_bytes(content)
    (project / "gone").unlink()
    id = (await host.turns.create_task(NewTask(project, worktree=worktree), Message("go"))).id
    await host.turns.send(id, "go")
    (project / "state").write_text("fixed")
    commit(workspace)

    assert "suite.go.patch" in await add_task(host, id, tmp_path / "suite.toml", check="true")
    assert (await replayed(tmp_path / "suite.toml", tmp_path))[1] == wanted


async def test_what_cannot_be_added_is_refused_with_the_reason(host, workspace, tmp_path):
    suite = tmp_path / "suite.toml"

    async def refusal(id, **options):
        with pytest.raises(UsageError) as error:
            await add_task(host, id, suite, **options)
        return str(error.value)

    assert "not finished" in await refusal(
        (await host.turns.create_task(NewTask(workspace), Message("go"))).id
    )
    id = (await finish(host, workspace)).task
    assert "no check" in await refusal(id)
    assert "not a git repository" in await refusal(id, check="true")
    git(workspace, "init")
    assert "no commit" in await refusal(id, check="true")
    assert not suite.exists()

    commit(workspace, state="broken")
    suite.write_text('title = "Some other file"\n')
    assert "unknown key" in await refusal((await finish(host, workspace)).task, check="true")
    assert suite.read_text() == 'title = "Some other file"\n'


def test_from_the_terminal(workspace, tmp_path):
    commit(workspace, state="broken")
    id = json_lines("run", "Fix it", cwd=workspace)[-1]["task"]
    done = tiller("tasks", "add-to-suite", id, "s.toml", "--check", "make test", cwd=tmp_path)
    (added,) = read_entries(tmp_path / "s.toml")
    assert (done.returncode, added.repository, added.check) == (0, "project", "make test")


@DIALOGS
def test_from_the_window(qapp, workspace, tmp_path):
    commit(workspace, state="broken")
    with opened(workspace) as ui:
        ui.run("Fix it")
        wait_for(ui.window.commands["add_to_suite"].isEnabled)
        ui.window.run("add_to_suite")
        ui.see("Which command must pass")
        assert not ui.buttons("Add as held out")
        fields = ui.window.findChildren(QLineEdit)
        next(field for field in fields if field.accessibleName() == "Check").setText("make test")
        ui.click("Add as held out")
        dialog = wait_for(lambda: ui.window.findChild(QFileDialog))
        dialog.findChild(QLineEdit, "fileNameEdit").setText(str(tmp_path / "mine"))
        dialog.accept()
        ui.see("Added `fix-it`")
    (added,) = read_entries(tmp_path / "mine.toml")
    assert (added.prompt, added.check, added.held_out) == ("Fix it", "make test", True)
