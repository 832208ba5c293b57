"""Where the hosted selector's key comes from. The key itself never goes back to a widget."""

import asyncio
import os
from collections.abc import Callable
from typing import TYPE_CHECKING

from msgspec import Struct

from tiller.settings import keys

if TYPE_CHECKING:
    from tiller_app.window.core import Core


class KeyState(Struct):
    service: str
    is_found: bool
    from_environment: bool
    keychain_problem: str | None


async def key_state(service: str) -> KeyState:
    in_environment = bool(os.environ.get(keys.VARIABLES[service], "").strip())
    problem = await asyncio.to_thread(keys.keychain_problem)
    return KeyState(service, bool(await keys.fetch(service)), in_environment, problem)


def without_keychain(problem: str, variable: str | None) -> str:
    return f"{problem.partition('. ')[0]}. Set {variable} in your environment, then restart Tiller."


async def change_key(core: "Core", service: str, change: Callable[[], object]) -> KeyState:
    await asyncio.to_thread(change)
    core.prepare_selector()
    return await key_state(service)
