"""A task's base branch, here and on its remote."""

from tiller.changes import user_tools
from tiller.changes.landing.repo import Repo
from tiller.errors import TillerError
from tiller.model.landing import Base, Landing
from tiller.store.projects import Worktree

_REFUSALS = {
    "(fetch first)": "has commits that this branch lacks. Update the task",
    "(non-fast-forward)": "has commits that this branch lacks. Update the task",
    "terminal prompts disabled": "wants a password. Run `gh auth setup-git`, or store one",
    "Authentication failed": "refused your credentials. Run `gh auth setup-git`, or renew them",
    "Permission denied": "refused your key. Load it with `ssh-add`",
    "Host key verification": "is not known to ssh. Connect to it once in a terminal",
    "[remote rejected]": "refused the push. Do what it asks",
}


async def base_of(repo: Repo, landing: Landing, worktree: Worktree | None) -> Base:
    """`repo` is where the task works. The base is at first the branch that the user was on."""
    listing = ("for-each-ref", "--sort=-committerdate", "--format=%(refname)")
    refs = (await repo.ask(*listing, "refs/heads", "refs/remotes")).splitlines()
    names = (ref.split("/", 2 if ref.startswith("refs/heads/") else 3)[-1] for ref in refs)
    choices = [n for n in dict.fromkeys(names) if n != "HEAD" and not n.startswith("tiller-")]
    usual = next((name for name in ("main", "master") if name in choices), "")
    branch = landing.base or (worktree.base_branch if worktree else "")
    if not (branch or worktree):  # the task works on the user's branch, which may be a feature's
        default = await repo.ask("symbolic-ref", "-q", "refs/remotes/origin/HEAD")
        branch = default.removeprefix("refs/remotes/origin/") or usual
    branch = branch or await (Repo(worktree.source) if worktree else repo).branch() or usual
    fork = worktree.commit if worktree else ""
    for tip in filter(None, await tips(repo, branch)):
        shared = await repo.ask("merge-base", "HEAD", tip)
        # The agent may have merged the base itself. Commits that it made stay the task's.
        if not fork or await repo.contains(shared, fork):
            fork = shared
    remote = await repo.ask("config", "remote.pushDefault") or await remote_of(repo, branch)
    return Base(branch, fork, choices, remote)


async def remote_of(repo: Repo, branch: str) -> str:
    remotes = (await repo.ask("remote")).split()
    wanted = [await repo.ask("config", f"branch.{branch}.remote"), "origin", *remotes]
    return next((name for name in wanted if name in remotes), "")


async def tips(repo: Repo, branch: str) -> tuple[str, str]:
    """The branch's last commit here, and on its remote when last fetched. Either may be empty."""
    remote = f"refs/remotes/{await remote_of(repo, branch)}/{branch}"
    return await repo.resolve(f"refs/heads/{branch}"), await repo.resolve(remote)


async def fetch(repo: Repo, branch: str, remote: str = "") -> bool:
    """Whether the remote has this branch. The user's own branch does not move."""
    if not (remote := remote or await remote_of(repo, branch)):
        return False
    ref, copy = f"refs/heads/{branch}", f"refs/remotes/{remote}/{branch}"
    # A fetch may rightly take minutes. This call finds a prompt that nobody answers sooner.
    ran = await repo.attempt("ls-remote", remote, ref, seconds=user_tools.MAX_WAIT_SECONDS)
    if not ran.status and not ran.text:
        return False
    if not ran.status and ran.text.split()[0] != await repo.resolve(copy):
        ran = await repo.attempt("fetch", "-q", remote, f"+{ref}:{copy}")
    if ran.status:
        raise _refusal(remote, ran.said, f"Git could not read from {remote}. Check the connection")
    return True


async def push(repo: Repo, hooks: str, remote: str, commit: str, branch: str) -> None:
    """Never by force, and nothing but this commit's history."""
    call = ("push", "--no-follow-tags", remote, f"{commit}:refs/heads/{branch}")
    seconds = user_tools.MAX_WAIT_SECONDS  # anyone may read a public remote, so log in first
    ran = await repo.attempt(*call, "--dry-run", "--no-verify", seconds=seconds)
    if not ran.status:
        ran = await repo.attempt("-c", f"core.hooksPath={hooks}", *call)
    if ran.status:
        cause = f"The push to {remote} failed, or a pre-push hook stopped it. Fix that"
        raise _refusal(remote, ran.said, cause, f" The commit is safe on {branch}.")


def _refusal(remote: str, said: str, otherwise: str, comfort: str = "") -> TillerError:
    causes = (f"The remote {remote} {cause}" for sign, cause in _REFUSALS.items() if sign in said)
    return TillerError(f"{next(causes, otherwise)}, and try again.{comfort}\n{said}")
