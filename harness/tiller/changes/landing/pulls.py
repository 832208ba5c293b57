"""Pull requests, through the user's own `gh`."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from tiller.changes import user_tools
from tiller.changes.user_tools import run_tool
from tiller.errors import TillerError
from tiller.model.landing import Check, CheckState, Feedback, PullRequest, ReviewComment

_FIELDS = "number,url,state,title,headRefOid,mergeable,statusCheckRollup"
_URL = re.compile(r"https?://([^/\s]+)/(\S+/\S+)/pull/(\d+)")
_NEEDS_SIGN_IN = 4
_WORST_FIRST: list[CheckState] = ["failed", "pending", "passed", "skipped"]
_STATES: dict[str, CheckState] = {
    "SUCCESS": "passed",
    **dict.fromkeys(["NEUTRAL", "SKIPPED"], "skipped"),
    **dict.fromkeys(["", "PENDING", "EXPECTED", "STALE"], "pending"),
}
_LOG_LINES = 80


async def find(folder: Path, branch: str, owner: str, head: str) -> PullRequest | None:
    """The branch's open pull request, or else the one that ended at `head`."""
    options = ("--head", branch, "--state", "all", "--json", f"{_FIELDS},headRepositoryOwner")
    pulls = [
        _pull(facts)
        for facts in _objects(await _gh(folder, "pr", "list", *options))
        # A stranger's fork may have a branch of the same name.
        if not owner or _login(facts, "headRepositoryOwner").lower() in ("", owner.lower())
    ]
    ended = (pull for pull in pulls if pull.head == head)
    return next((pull for pull in pulls if pull.state == "open"), None) or next(ended, None)


async def create(folder: Path, head: str, base: str, message: str) -> PullRequest:
    title, _, body = message.strip().partition("\n")
    options = ("--head", head, "--base", base, "--title", title, "--body", body.strip())
    try:
        said = await _gh(folder, "pr", "create", *options)
    except TillerError as error:
        if "already exists" not in (said := str(error)):
            raise
    if not (found := _URL.search(said)):
        raise TillerError(f"`gh` named no pull request. Try again.\n{said}")
    return PullRequest(int(found[3]), found[0], title=title)


async def view(folder: Path, pull: PullRequest, *, comments: bool = False) -> Feedback:
    fields = f"{_FIELDS},comments,reviews" if comments else _FIELDS
    facts = next(_objects(await _gh(folder, "pr", "view", pull.url, "--json", fields)), {})
    feedback = Feedback(_pull(facts), _checks(facts))
    if not (comments and (place := _URL.search(pull.url))):
        return feedback
    try:  # `gh pr view` leaves out the comments on lines
        path = f"repos/{place[2]}/pulls/{place[3]}/comments"
        lines = await _gh(folder, "api", path, "--paginate", "--hostname", place[1])
        feedback.comments += map(_line_comment, _objects(lines))
    except TillerError as error:
        feedback.problem = f"The comments on lines are missing. {error}"
    for each in [*(facts.get("reviews") or []), *(facts.get("comments") or [])]:
        if each.get("body") and not each.get("isMinimized"):
            verdict = each.get("state", "").replace("_", " ").lower()
            comment = ReviewComment(_login(each, "author"), each["body"], each.get("url", ""))
            comment.place = "" if verdict == "commented" else verdict
            feedback.comments.append(comment)
    return feedback


async def text_of(folder: Path, item: Check | ReviewComment) -> str:
    """A prompt. Anyone may have written its text, so that is quoted."""
    if isinstance(item, ReviewComment):
        place = f" ({item.place})" if item.place else ""
        opening = f"{item.author} commented on the pull request{place}. Address it, if it is right."
        parts = [item.hunk, item.text]
    else:
        opening = f"The pull request's check “{item.name}” is marked {item.state}. Fix the cause."
        parts = [item.detail, item.url, await _failed_log(folder, item)]
    quotes = ("\n".join(f"> {line}" for line in part.splitlines()) for part in parts if part)
    return "\n\n".join([opening, *quotes])


async def _failed_log(folder: Path, check: Check) -> str:
    if job := re.fullmatch(r"https?://(\S+)/actions/runs/\d+/job/(\d+)", check.url):
        with suppress(TillerError):  # logs expire, and the link is there all the same
            log = await _gh(folder, "run", "view", "-R", job[1], "--job", job[2], "--log-failed")
            return "\n".join(x.split("\t")[-1][:500] for x in log.splitlines()[-_LOG_LINES:])
    return ""


async def _gh(folder: Path, *arguments: str) -> str:
    ran = await run_tool("gh", arguments, folder, seconds=user_tools.MAX_WAIT_SECONDS)
    if not ran.status:
        return ran.output.decode(errors="replace")
    cause = f"`gh {' '.join(arguments[:2])}` failed."
    if "none of the git remotes" in ran.said:
        cause = "`gh` knows no GitHub host among this repository's remotes. Land locally instead."
    elif ran.status == _NEEDS_SIGN_IN or re.search("HTTP 401|gh auth login", ran.said):
        cause = "`gh` is not signed in. Run `gh auth login`, and try again."
    raise TillerError(f"{cause}\n{ran.said}")


def _objects(text: str) -> Iterator[dict[str, Any]]:
    """Of one object, or of arrays in a row, as `gh` prints pages."""
    decoder = json.JSONDecoder()
    while text := text.lstrip():
        try:
            value, end = decoder.raw_decode(text)
        except ValueError:
            raise TillerError(f"`gh` did not answer in JSON. Update it.\n{text[:300]}") from None
        values, text = value if isinstance(value, list) else [value], text[end:]
        yield from (each for each in values if isinstance(each, dict))


def _pull(facts: dict[str, Any]) -> PullRequest:
    if not (facts.get("number") and facts.get("url")):
        raise TillerError("`gh` described no pull request. Update it, and try again.")
    state, checks = facts.get("state"), _checks(facts)
    return PullRequest(
        facts["number"],
        facts["url"],
        "merged" if state == "MERGED" else "closed" if state == "CLOSED" else "open",
        facts.get("title", ""),
        facts.get("headRefOid", ""),
        facts.get("mergeable") == "CONFLICTING",
        checks[0].state if checks else None,
    )


def _checks(facts: dict[str, Any]) -> list[Check]:
    """The worst first. Of a check that was run again, only the last run counts."""
    latest = {}
    for run in sorted(facts.get("statusCheckRollup") or [], key=lambda r: r.get("startedAt") or ""):
        name = " / ".join(filter(None, map(run.get, ("workflowName", "name", "context"))))
        state = _STATES.get(run.get("conclusion") or run.get("state") or "", "failed")
        url = run.get("detailsUrl") or run.get("targetUrl") or ""
        latest[name] = Check(name, state, url, run.get("description") or "")
    return sorted(latest.values(), key=lambda check: _WORST_FIRST.index(check.state))


def _line_comment(facts: dict[str, Any]) -> ReviewComment:
    lines = "-".join(str(n) for n in map(facts.get, ("start_line", "line")) if n)
    place = ":".join(filter(None, [facts.get("path"), lines]))
    if not lines and facts.get("original_line"):
        place += ", outdated"
    hunk = "\n".join((facts.get("diff_hunk") or "").splitlines()[-8:])
    return ReviewComment(
        _login(facts, "user"), facts.get("body") or "", facts.get("html_url", ""), place, hunk
    )


def _login(facts: dict[str, Any], key: str) -> str:
    return str((facts.get(key) or {}).get("login", ""))
