"""What the window and the command line do with servers: save, test, sign in and import."""

import asyncio
import json
import os
import re
import shlex
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from tiller.base.redaction import mask
from tiller.errors import TillerError, UsageError
from tiller.settings import keys
from tiller.settings.file import SettingsFile
from tiller.settings.schema import McpSettings, Name
from tiller_providers.mcp.agent_servers import SOURCES, Found, is_same, servers_in, servers_of
from tiller_providers.mcp.hub import load_library
from tiller_providers.mcp.secrets import split_secrets
from tiller_providers.mcp.variables import items_in, key_name, resolve, sign_in_item, uses_oauth
from tiller_providers.rpc.fields import table_at


class ServerState(Struct):
    name: str
    entry: McpSettings
    is_signed_in: bool  # by the Keychain alone: the server may have revoked it since


class Offer(Struct):
    """A server that an agent has and Tiller lacks. It holds no secret."""

    name: str
    agents: list[str]
    file: str
    entry: McpSettings | None
    problem: str
    in_repository: bool

    @property
    def origin(self) -> str:
        if self.in_repository:
            return f"From the repository's {self.file}. Import it only if you trust that."
        return f"From {', '.join(self.agents)}."

    @property
    def summary(self) -> str:
        """All that a yes would run or send."""
        if not (entry := self.entry):
            return self.problem
        parts = [target_of(entry), *(f"{k}={v}" for k, v in (entry.env | entry.headers).items())]
        if entry.cwd or entry.in_project:
            parts.append(f"starts in {entry.cwd or 'the folder of each task'}")
        text = ", ".join(parts if entry.enabled else [*parts, "switched off"])
        return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def target_of(entry: McpSettings) -> str:
    return entry.url or shlex.join(entry.command or [])


class ServerSetup:
    def __init__(self, settings: SettingsFile) -> None:
        self._settings = settings

    def entry(self, name: str) -> McpSettings:
        servers = self._settings.current.mcp
        if name not in servers:
            raise UsageError(
                f"There is no MCP server {name!r}. Known: {', '.join(servers) or 'none'}."
            )
        return servers[name]

    async def save(
        self,
        name: str,
        entry: McpSettings,
        *,
        is_new: bool = False,
        token: str = "",
        variable: str = "",
    ) -> None:
        """Secrets go to the Keychain. `token` is a bearer token, or the value of `variable`."""
        try:
            msgspec.convert(name, Name)
            entry = msgspec.convert(msgspec.to_builtins(entry), McpSettings)
        except ValueError as error:
            raise UsageError(f"That is no usable name and server: {error}.") from error
        servers = self._settings.current.mcp
        if is_new and name.lower() in map(str.lower, servers):
            raise UsageError(f"There is a server named {name} already. Choose another name.")
        typed: dict[str, str] = {}
        if token:
            entry, typed = _with_token(name, entry, token, variable)
        entry, secrets = split_secrets(name, entry)
        used = items_in(entry)
        for item, secret in (secrets | typed).items():
            if item in used:
                await asyncio.to_thread(keys.store, key_name(item), secret)
        blank, fields = McpSettings(command=[]), msgspec.structs.asdict(entry)
        changes = {
            key: None if value == getattr(blank, key) else value for key, value in fields.items()
        }
        self._settings.update({("mcp", name, key): value for key, value in changes.items()})
        if name in servers:
            await self._forget_unused(servers[name])

    async def remove(self, name: str) -> None:
        entry = self.entry(name)
        self._settings.update({("mcp", name): None})
        await self._forget_unused(entry)

    async def test(self, name: str) -> list[str]:
        """Starts a server outside any task. Returns the names of its tools."""
        entry = self.entry(name)
        await load_library()
        from tiller_providers.mcp.server import Server

        server = Server(name, entry, Path.home())
        try:
            await server.refresh()
            if server.problem:
                raise TillerError(mask(f"{name} {server.problem.rstrip('.')}."))
        finally:
            await server.close()
        return sorted(tool["name"][:80] for tool in server.tools)

    async def sign_in(self, name: str, open_url: Callable[[str], object]) -> list[str]:
        """Waits for the user's browser. Returns the names of the server's tools."""
        entry = self.entry(name)
        await load_library()
        from tiller_providers.mcp.server import sign_in

        if not uses_oauth(entry):
            why = "has an Authorization header" if entry.url else "is a command"
            raise UsageError(f"{name} {why}, so it takes no sign-in.")
        if await asyncio.to_thread(keys.keychain_problem):
            raise TillerError("A sign-in is kept in the keychain, and none works on this machine.")

        async def show(url: str) -> None:
            open_url(url)

        await sign_in(name, entry, show)
        return await self.test(name)

    async def sign_out(self, name: str) -> bool:
        """Whether there was a sign-in."""
        return await _sign_out(self.entry(name))

    async def states(self) -> list[ServerState]:
        servers = self._settings.last_good.mcp.items()
        return [ServerState(name, entry, await _is_signed_in(entry)) for name, entry in servers]

    async def offers(self, project: Path | None = None) -> list[Offer]:
        return [offer for offer, _ in await asyncio.to_thread(self._found, project)]

    async def accept(self, chosen: Sequence[Offer], project: Path | None = None) -> None:
        """Imports each just as the user saw it."""
        found = await asyncio.to_thread(self._found, project)
        for offer in chosen:
            if offer.entry and offer.entry == self._settings.current.mcp.get(offer.name):
                continue  # an earlier try got this far
            entry = next((each.entry for now, each in found if now == offer), None)
            if entry is None:
                why = offer.problem or "It has changed since it was listed."
                raise UsageError(f"{offer.name} was not imported. {why}")
            await self.save(offer.name, entry, is_new=True)

    def _found(self, project: Path | None) -> list[tuple[Offer, Found]]:
        servers = self._settings.last_good.mcp
        found = [each for agent in SOURCES for each in servers_of(agent, os.environ, project)]
        if project and project != Path.home():
            found += servers_in(project)
        listed: list[tuple[Offer, Found]] = []
        taken = set(map(str.lower, servers))
        found.sort(key=lambda each: (each.in_repository, not (each.entry and each.entry.enabled)))
        for each in found:
            # Two entries of one file that differ only in their secrets are two accounts.
            siblings = {other.name for other in found if other.file == each.file} - {each.name}
            if any(is_same(n, entry, each) for n, entry in servers.items() if n not in siblings):
                continue
            agent = SOURCES[each.agent].name
            twins = (o for o, first in listed if first.file != each.file and _is_twin(first, each))
            if twin := next(twins, None):
                if agent not in twin.agents and twin.in_repository == each.in_repository:
                    twin.agents.append(agent)
                continue
            names = (each.name, *(f"{each.name}-{n}" for n in range(2, len(taken) + 3)))
            name = next(name for name in names if name.lower() not in taken)
            taken.add(name.lower())
            shown = each.entry and split_secrets(name, each.entry)[0]
            offer = Offer(name, [agent], str(each.file), shown, each.problem, each.in_repository)
            listed.append((offer, each))
        return listed

    async def _forget_unused(self, old: McpSettings) -> None:
        servers = self._settings.current.mcp.values()
        with suppress(TillerError):  # the entry is gone, also where the keychain is locked
            if all(each.url != old.url for each in servers):
                await _sign_out(old)
        with suppress(TillerError):
            for item in items_in(old).difference(*map(items_in, servers)):
                await asyncio.to_thread(keys.forget, key_name(item))


def _is_twin(first: Found, other: Found) -> bool:
    return first.entry is not None and is_same(first.name, first.entry, other)


def _with_token(
    name: str, entry: McpSettings, token: str, variable: str
) -> tuple[McpSettings, dict[str, str]]:
    token = token.strip() if variable else token.strip().removeprefix("Bearer ")
    if not keys.is_well_formed(token):
        raise UsageError("That is not a token. Paste it alone, with no spaces or line breaks.")
    if not re.fullmatch(r"[\w-]+" if entry.command else r"[\w-]*", variable, re.ASCII):
        raise UsageError("Name the variable that the server reads its token from.")
    item = f"{name}.{variable or 'Authorization'}"
    value = f"${{keychain:{item}}}"
    if entry.command:
        return replace(entry, env=entry.env | {variable: value}), {item: token}
    header = variable or "Authorization"
    headers = {k: v for k, v in entry.headers.items() if k.lower() != header.lower()}
    headers[header] = value if variable else f"Bearer {value}"
    return replace(entry, headers=headers), {item: token}


async def _is_signed_in(entry: McpSettings) -> bool:
    """Without the library, which takes a second to import."""
    with suppress(TillerError, ValueError):
        if uses_oauth(entry) and (url := (await resolve(entry, Path.home())).url):
            return bool(table_at(json.loads(await keys.fetch(sign_in_item(url)) or "{}"), "tokens"))
    return False


async def _sign_out(entry: McpSettings) -> bool:
    if not entry.url:
        return False
    await load_library()
    from tiller_providers.mcp.server import sign_out

    return await sign_out(entry)
