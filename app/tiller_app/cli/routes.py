"""`tiller routes`."""

import asyncio
from pathlib import Path

from msgspec.structs import asdict

from tiller.base.formatting import near_time
from tiller.errors import TillerError, UsageError
from tiller.model.enums import CheckState
from tiller.model.quota import Quota
from tiller_app.cli.output import JsonFlag, say, say_json, say_table, tell
from tiller_app.wiring import prepared_host


def show(*, json: bool) -> None:
    asyncio.run(_show(json))


async def _show(json: bool) -> None:
    async with prepared_host() as host:
        listings = host.routes.listings()
        fallback = host.routes.fallback(listings)
    if json:
        say_json(
            {
                "id": row.offer.route.id,
                "label": row.offer.label,
                "tier": row.offer.tier,
                "on_menu": row.reason is None,
                "fallback": row is fallback,
                "reason": row.reason,
                "cure": row.cure,
                "quota": _windows(row.offer.quota),
                "quota_read": row.offer.quota and row.offer.quota.read,
                "models": [model.id for model in row.offer.models],
                "reasoning_levels": [level.id for level in row.offer.reasoning_levels],
            }
            for row in listings
        )
        return
    rows = (
        (
            row.offer.route.id,
            row.offer.tier,
            "off" if row.reason else "fallback" if row is fallback else "on",
            f"{row.reason}. {row.cure or ''}" if row.reason else "",
        )
        for row in sorted(listings, key=lambda row: row.reason is not None)
    )
    say_table(("route", "tier", "menu", "why not"), rows)
    quotas = {quota.agent: quota for row in listings if (quota := row.offer.quota)}
    if windows := [(quota, each) for quota in quotas.values() for each in quota.windows]:
        say()
        say_table(
            ("quota", "window", "used", "resets", "as of"),
            (
                (
                    quota.agent,
                    each.label,
                    "unknown" if each.used is None else f"{each.used:.0%}",
                    near_time(each.resets) if each.resets else "",
                    near_time(quota.read),
                )
                for quota, each in windows
            ),
        )


def _windows(quota: Quota | None) -> list[dict[str, object]]:
    return [asdict(window) for window in quota.windows] if quota else []


async def pick(
    prompt: str,
    /,
    *,
    cwd: Path | None = None,
    check: CheckState | None = None,
    json: JsonFlag = False,
) -> None:
    """Print what Auto would choose for a prompt, and why. No turn runs, and no receipt is kept.

    Args:
        prompt: The task.
        cwd: The project's folder, whose standing check is looked up but not run.
        check: How the task's check stands before the turn. On red, Auto starts lower.
    """
    if not prompt.strip():
        raise UsageError("The prompt is empty. Say what the task is.")
    if cwd and not cwd.is_dir():
        raise UsageError(f"There is no folder {cwd}.")
    async with prepared_host() as host:
        await host.routes.meet()
        picked, red = await host.picks.pick(prompt, typing=False, check=check or "none"), None
        if not check and host.picks.may_start_low(prompt, cwd or Path()):
            red = await host.picks.pick(prompt, typing=False, check="red")
    if not picked.route:
        raise TillerError(picked.reason)
    if json:
        say_json([asdict(picked) | {"ladder_if_red": red and red.ladder}])
        return
    say(picked.route)
    say(picked.reason)
    if later := picked.ladder[1:]:
        say(f"If a check fails: {', then '.join(later)}.")
    if red and red.ladder != picked.ladder:
        say(f"If the project's check fails already: {', then '.join(red.ladder)}.")


async def allow(id: str, /) -> None:
    """Let Auto use a route, and so send your code to its vendor.

    Args:
        id: The route, as `tiller routes` lists it.
    """
    async with prepared_host() as host:
        host.routes.allow(id)
        await host.routes.meet()
        offer = host.routes.offer(id)
    tell(f"Auto may use {offer.label}.")
    if offer.problem:
        tell(f"It stays off the menu for now: {offer.problem}. {offer.cure or ''}")


async def refuse(id: str, /) -> None:
    """Keep a route off every menu. You can still pin it.

    Args:
        id: The route, as `tiller routes` lists it.
    """
    async with prepared_host() as host:
        host.routes.refuse(id)
    tell(f"{id} is on your refusal list.")
