import asyncio
import json

import pytest

from model_server import Call, Say
from support.builtin_rig import play
from support.mcp_web import Accounts, browse, serving
from tiller.errors import TillerError, UsageError
from tiller.settings.schema import McpSettings

STEPS = [Call("docs__whoami", {}), Say("ok")]


@pytest.fixture
async def accounts(setup):
    async with serving((accounts := Accounts()).app) as origin:
        await setup.save("docs", McpSettings(url=f"{origin}/mcp"))
        yield accounts


async def turn(home, workspace):
    config = (home / "config.toml").read_text()
    rig = await play(home, workspace, STEPS, rest=config[config.index("[mcp.docs") :])
    assert rig.result.status == "done"
    return rig


async def is_signed_in(setup):
    return (await setup.states())[0].is_signed_in


def assert_nowhere(secrets, home, rig):
    kept = [file.read_bytes() for file in home.rglob("*") if file.is_file()]
    kept += [json.dumps(request.body).encode() for request in rig.requests]
    assert not any(secret.encode() in content for secret in secrets for content in kept)


async def test_sign_in_refresh_and_sign_out(home, workspace, keychain, setup, accounts):
    rig = await turn(home, workspace)
    assert "`tiller mcp login docs`" in rig.notices[0] and not accounts.clients

    assert await setup.sign_in("docs", browse) == ["whoami"]
    assert await is_signed_in(setup)
    accounts.access.clear()  # it expires
    rig = await turn(home, workspace)
    assert rig.outputs == ["You hold [redacted]"] and len(accounts.issued) == 4
    assert accounts.issued[-1] in str(keychain)
    assert_nowhere(accounts.issued, home, rig)

    assert await setup.sign_out("docs")
    assert not keychain and not accounts.refresh and not await is_signed_in(setup)
    assert not await setup.sign_out("docs")


async def test_tasks_share_one_refresh_and_a_revoked_sign_in_says_so(keychain, setup, accounts):
    await setup.sign_in("docs", browse)
    accounts.access.clear()
    assert await asyncio.gather(*(setup.test("docs") for _ in range(3))) == [["whoami"]] * 3
    assert len(accounts.issued) == 4
    await accounts.revoke_token(None)
    with pytest.raises(TillerError, match="needs a sign-in"):
        await setup.test("docs")
    await setup.sign_in("docs", browse)
    await setup.remove("docs")
    assert not keychain


async def test_a_refusal_in_the_browser_keeps_nothing(keychain, setup, accounts):
    accounts.consents = False
    with pytest.raises(TillerError, match="docs could not be signed in to"):
        await setup.sign_in("docs", browse)
    assert not await is_signed_in(setup)


async def test_without_a_keychain_no_secret_is_kept(home, setup, accounts):
    with pytest.raises(TillerError, match="keychain"):
        await setup.sign_in("docs", browse)
    with pytest.raises(TillerError, match="no keychain"):
        await setup.save("docs", setup.entry("docs"), token="made-up-0123456789")
    assert not accounts.issued and not setup.entry("docs").headers


async def test_a_typed_token(home, workspace, keychain, setup, accounts):
    await setup.save("docs", setup.entry("docs"), token="a-wrong-one-0123")
    with pytest.raises(TillerError, match="refused its token"):
        await setup.test("docs")
    token = accounts.issue("anyone").access_token
    await setup.save("docs", setup.entry("docs"), token=f" Bearer {token}\n")
    rig = await turn(home, workspace)
    assert rig.outputs == ["You hold [redacted]"] and list(keychain.values()) == [token]
    assert_nowhere([token], home, rig)
    with pytest.raises(UsageError, match="takes no sign-in"):
        await setup.sign_in("docs", browse)
    await setup.remove("docs")
    assert not keychain
