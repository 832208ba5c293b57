"""The library's own MCP server and authorization server, on loopback."""

import asyncio
import secrets
import socket
import threading
import time
from contextlib import asynccontextmanager

import httpx2
import uvicorn
from mcp.server.auth.middleware.auth_context import get_access_token
from mcp.server.auth.provider import (
    AccessToken,
    AuthorizationCode,
    RefreshToken,
    construct_redirect_uri,
)
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions, RevocationOptions
from mcp.server.mcpserver import MCPServer
from mcp.shared.auth import OAuthToken
from sse_starlette.sse import AppStatus


@asynccontextmanager
async def serving(make_app):
    """`make_app` is given the origin, which is also what this yields."""
    AppStatus.disable_automatic_graceful_drain()  # or one server's end would end all later streams
    with socket.create_server(("127.0.0.1", 0)) as listening:
        origin = f"http://127.0.0.1:{listening.getsockname()[1]}"
        config = uvicorn.Config(make_app(origin), log_level="critical", timeout_graceful_shutdown=1)
        running = asyncio.create_task((web := uvicorn.Server(config)).serve([listening]))
        try:
            yield origin
        finally:
            web.should_exit = True
            await running


def browse(url):
    """As a browser does it, beside the program that opened it."""
    options = {"follow_redirects": True, "trust_env": False}
    threading.Thread(target=httpx2.get, args=[url], kwargs=options, daemon=True).start()


class Accounts:
    """What the authorization server stores. The protocol and its checks are the library's."""

    def __init__(self):
        self.clients, self.codes, self.access, self.refresh = {}, {}, {}, {}
        self.issued, self.consents = [], True

    def app(self, origin):
        auth = AuthSettings(
            issuer_url=origin,
            resource_server_url=f"{origin}/mcp",
            validate_token_resource=False,
            client_registration_options=ClientRegistrationOptions(enabled=True),
            revocation_options=RevocationOptions(enabled=True),
        )
        served = MCPServer("docs", auth_server_provider=self, auth=auth, log_level="CRITICAL")

        @served.tool()
        def whoami() -> str:
            return f"You hold {get_access_token().token}"

        return served.streamable_http_app()

    def issue(self, client_id):
        access, refresh = secrets.token_hex(12), secrets.token_hex(12)
        self.access[access] = AccessToken(token=access, client_id=client_id, scopes=[])
        self.refresh[refresh] = RefreshToken(token=refresh, client_id=client_id, scopes=[])
        self.issued += [access, refresh]
        return OAuthToken(access_token=access, refresh_token=refresh, expires_in=3600)

    async def get_client(self, client_id):
        return self.clients.get(client_id)

    async def register_client(self, client):
        self.clients[client.client_id] = client

    async def authorize(self, client, params):
        back, code = str(params.redirect_uri), secrets.token_hex(12)
        if not self.consents:
            return construct_redirect_uri(back, error="access_denied", state=params.state)
        given = params.model_dump() | {"scopes": [], "expires_at": time.time() + 60}
        self.codes[code] = AuthorizationCode(code=code, client_id=client.client_id, **given)
        return construct_redirect_uri(back, code=code, state=params.state)

    async def load_authorization_code(self, client, code):
        return self.codes.pop(code, None)

    async def exchange_authorization_code(self, client, code):
        return self.issue(client.client_id)

    async def load_refresh_token(self, client, token):
        return self.refresh.get(token)

    async def exchange_refresh_token(self, client, token, scopes):
        del self.refresh[token.token]
        return self.issue(client.client_id)

    async def load_access_token(self, token):
        return self.access.get(token)

    async def revoke_token(self, token):
        self.access.clear()
        self.refresh.clear()
