"""Sign-in to a server with OAuth. The library runs the flow, and the Keychain holds the tokens."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial

import httpx2
from mcp.client.oauth import (
    AuthorizationHandler,
    InMemoryOAuthStore,
    OAuthApp,
    StoredTokens,
    StoreKey,
    UserAuth,
    authorize_in_browser,
)

from tiller.base import redaction
from tiller.settings import keys
from tiller.system.network import client_options
from tiller_providers.mcp.variables import sign_in_item

#: MCP: A sign-in in the browser, in seconds.
SIGN_IN_SECONDS = 300

OpenUrl = Callable[[str], Awaitable[object]]


class KeychainStore:
    """Only tokens outlast the process. The rest serves one sign-in."""

    def __init__(self, url: str) -> None:
        self._name = sign_in_item(url)
        self._passing = InMemoryOAuthStore()

    async def get(self, key: StoreKey, /) -> str | None:
        if key.kind != "tokens":
            return await self._passing.get(key)
        return _noted(await keys.fetch(self._name))

    async def compare_and_set(
        self, key: StoreKey, expected: str | None, value: str | None, ttl: int | None, /
    ) -> bool:
        if key.kind != "tokens":
            return await self._passing.compare_and_set(key, expected, value, ttl)
        return await asyncio.to_thread(keys.exchange, self._name, expected, _noted(value))


def auth_for(url: str, open_url: OpenUrl | None = None) -> UserAuth:
    """Without `open_url` it refreshes tokens, and fails at once where a person is needed."""
    handler: AuthorizationHandler | None = None
    if open_url:
        handler = partial(authorize_in_browser, open_url=open_url, timeout=SIGN_IN_SECONDS)
    app = OAuthApp(
        "Tiller",
        store=KeychainStore(url),
        authorization_handler=handler,
        http_client_factory=lambda: httpx2.AsyncClient(**client_options(url)),
    )
    return app.auth(url, user_id="user")


def _noted(stored: str | None) -> str | None:
    """So that a server that echoes a token cannot put it in a transcript."""
    if stored and (tokens := StoredTokens.model_validate_json(stored).tokens):
        redaction.remember(tokens.access_token)
        redaction.remember(tokens.refresh_token or "")
    return stored
