"""Many `tiller run`s at once beside an open window, all on one data folder."""

from concurrent.futures import ThreadPoolExecutor

from support.folders import repository
from support.host import NORMAL
from support.kills.trials import unsound
from support.terminal import configure, flood_entry, tiller
from support.window import opened, wait_for
from tiller.base.paths import data_folder


def crowd(folder, runs):
    """Returns the faults. Every other run takes a worktree. It needs a QApplication."""
    project = repository(folder / "project", {"a.txt": "a\n"})
    other = repository(folder / "other", {"a.txt": "a\n"})  # or the window would ask who may write
    configure(home := data_folder(), NORMAL, flood_entry("flood", "-n", "300"))

    def run(number):
        return tiller("run", f"Run {number}", *["--worktree"] * (number % 2), cwd=project)

    with ThreadPoolExecutor(runs) as pool:
        running = [pool.submit(run, number) for number in range(runs)]
        with opened(other) as ui:
            problems = []
            ui.window.bridge.problem_changed.connect(problems.append)
            ui.window.bridge.error.connect(problems.append)
            ui.send("The window's own")
            own = ui.result(seconds=200)
            wait_for(lambda: all(each.done() for each in running), 300)
            faults = [done.stderr for each in running if (done := each.result()).returncode]
            states = lambda: [task.status for task in ui.window.index.tasks.values()]  # noqa: E731
            if not faults and own.status == "done":
                wait_for(lambda: states() == ["done"] * (runs + 1))
    faults += [*filter(None, [own.error, *problems]), *unsound(home)]
    if (verified := tiller("decisions", "verify")).returncode:
        faults.append(verified.stdout)
    return faults
