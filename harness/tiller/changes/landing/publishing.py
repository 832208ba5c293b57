"""Pushes a task's branch, opens its pull request, and finds out when it has been merged."""

import re

from tiller.base.formatting import counted
from tiller.changes.landing import branches, committing, pulls
from tiller.changes.landing.repo import Repo
from tiller.changes.landing.task_branch import Request, TaskBranch
from tiller.changes.landing.work import Work
from tiller.errors import TillerError
from tiller.model.landing import Base, Landing


async def open_pull_request(branch: TaskBranch, request: Request) -> str:
    """Every step can be repeated. Returns a sentence for the user."""
    repo, landing, folder = branch.repo, branch.landing, branch.source.top
    base, remote = branch.base.branch, branch.base.remote
    if not remote:
        raise TillerError("This repository has no remote. Add one with `git remote add`.")
    if landing.pull:
        landing.pull = (await pulls.view(folder, landing.pull)).pull
    if not await branches.fetch(branch.source, base):
        raise TillerError(f"The remote has no branch {base}. Push it, or choose another base.")
    await branch.prepare_push()
    owner = await _owner_of_fork(repo, remote)
    found = await pulls.find(folder, branch.name, owner, landing.commit)
    tip = await branch.commit(request)
    _, target = await branches.tips(repo, base)
    pull = found or landing.pull
    if pull and pull.state != "open":
        if tip in (pull.head, landing.pushed) or await _adds_nothing(repo, target, tip):
            landing.pull, landing.is_merged = pull, pull.state == "merged"
            branch.save()
            return f"Pull request #{pull.number} is {pull.state}, and the task has nothing new."
        pull = None
    if not pull and (not branch.has_worked(tip) or await _adds_nothing(repo, target, tip)):
        raise TillerError(f"The task has no work that {base} lacks, so nothing was pushed.")
    # A pre-push hook should test the task's files, but a relative address holds only at home.
    is_relative = (await repo.ask("remote", "get-url", "--push", remote)).startswith(".")
    hooks = await committing.hooks_of(branch.source)
    await branches.push(branch.source if is_relative else repo, hooks, remote, tip, branch.name)
    await branch.note_push(tip)
    summary = f"Pushed {branch.name} to"
    if not pull:
        last = ("log", "-1", "--no-merges", "--first-parent", "--no-show-signature", "--format=%B")
        message = request.message or await repo.ask(*last, tip)
        head = f"{owner}:{branch.name}" if owner else branch.name
        pull, summary = await pulls.create(folder, head, base, message), "Opened"
    if pull.head != tip:
        pull.head, pull.checks, pull.has_conflicts = tip, None, False
    landing.pull, landing.is_merged = pull, False
    branch.save()
    return f"{summary} pull request #{pull.number}."


async def unpushed(work: Work, base: Base) -> str:
    """A remark on the user's own commits that a push would take along, if there are any."""
    count = await work.repo.ask("rev-list", "--count", base.fork, "--not", "--remotes")
    _, fetched = await branches.tips(work.repo, base.branch)
    if not (fetched and int(count or 0)):
        return ""
    return f"It also pushes {counted(int(count), 'commit')} of yours that {base.remote} lacks."


async def is_merged(repo: Repo, landing: Landing) -> bool:
    """By a merge, a squash or a rebase, as far as this repository has heard."""
    if landing.pull and landing.pull.state == "merged" and landing.commit == landing.pushed:
        return True
    for tip in filter(None, await branches.tips(repo, landing.base) if landing.commit else ()):
        if await _adds_nothing(repo, tip, landing.commit):
            return True
    return False


async def _adds_nothing(repo: Repo, base: str, commit: str) -> bool:
    if not (shared := await repo.ask("merge-base", base, commit)):
        return False
    tree, conflicts = await repo.merge(shared, base, commit)
    return not conflicts and tree == await repo.tree_of(base)


async def _owner_of_fork(repo: Repo, remote: str) -> str:
    """With several remotes, `gh` may open the pull request in another than the one pushed to."""
    if len((await repo.ask("remote")).split()) < 2:
        return ""
    url = await repo.ask("config", f"remote.{remote}.url")
    found = re.fullmatch(r"(?:(?:https?|ssh)://[^/]+/|[^/:]+:)([\w-]+)/[^/]+/?", url)
    return found[1] if found else ""
