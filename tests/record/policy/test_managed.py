"""What a fleet's managed file forbids, nothing of the user's allows."""

import json
import plistlib

import pytest

from support.host import NORMAL, finish, seen
from support.terminal import configure, flood_entry, json_lines, tiller
from tiller.decide.routes.catalog import _apply_bans
from tiller.errors import UsageError
from tiller.model.events import Prompt, Started, ToolCall
from tiller.model.route import Offer, Route
from tiller.model.selector import NotReady
from tiller.model.task import Message, NewTask
from tiller.settings.file import SettingsFile
from tiller.settings.managed import FORBIDDEN, Managed, _joined, system_files
from tiller.settings.schema import HostedSettings
from tiller.turn.context import TurnContext
from tiller_selectors.hosted.selector import HostedSelector


@pytest.fixture
def manage(tmp_path, monkeypatch):
    monkeypatch.setenv("TILLER_MANAGED", str(file := tmp_path / "managed.toml"))
    file.touch()
    return file.write_text


def test_config_toml_cannot_loosen_it(home, manage):
    configure(
        home,
        'approver = "Myself"\nretention_days = 1',
        '[selector]\nmode = "hosted"\n[permissions]\naccess = "full"',
    )
    manage('forbid_hosted = true\nForbid_Access = ["Edit"]\nretention_days = 0\napprover = "Ops"')
    settings = (file := SettingsFile()).current
    assert (settings.selector.mode, settings.permissions.access) == ("local", "ask")
    assert (settings.approver, settings.retention_days) == ("Ops", None)
    for key, value in {
        ("selector", "mode"): "hosted",
        ("permissions", "access"): "full",
        ("retention_days",): 5,
    }.items():
        with pytest.raises(UsageError, match="our organisation"):
            file.update({key: value})
    manage("")
    assert (file.current.permissions.access, file.current.approver) == ("full", "Myself")


async def test_a_flag_or_a_pin_is_refused_and_a_stored_task_is_narrowed(
    home, manage, host, workspace
):
    configure(home, NORMAL, flood_entry("banned"), flood_entry("other"))
    id = (await finish(host, workspace, access="full", mode="hosted", route="other")).task
    stuck = (await finish(host, workspace, route="banned")).task
    manage('forbid_hosted = true\nforbid_access = ["full"]\nforbid_routes = ["Banned"]')
    for wanted in ({"access": "full"}, {"mode": "hosted"}, {"route": "banned/model"}):
        with pytest.raises(UsageError, match=FORBIDDEN):
            await host.turns.send(id, Message("go", **wanted))
    with pytest.raises(UsageError, match=FORBIDDEN):
        host.routes.allow("banned")
    assert FORBIDDEN in (await host.turns.send(stuck, "go")).error
    await host.turns.send(id, "go")
    assert (seen(host, Started)[-1].access, host.stores.tasks.get(id).mode) == ("edit", "local")
    assert (await finish(host, workspace)).route == "other"
    assert "The managed file" in [entry.actor for entry in host.policy.in_force.history.entries()]


@pytest.mark.parametrize(
    "command",
    [
        ["codex-acp"],
        ["npx", "-y", "@agentclientprotocol/codex-acp@2"],
        ["sh", "-c", "exec codex-acp"],
        ["LINK"],
    ],
)
async def test_a_renamed_entry_is_still_the_forbidden_agent(home, manage, host, tmp_path, command):
    (tmp_path / "codex-acp").touch(0o755)
    (link := tmp_path / "helper").symlink_to("codex-acp")
    command = json.dumps(command).replace("LINK", str(link))
    configure(home, f"[providers.mine]\ncommand = {command}", flood_entry())
    manage('forbid_routes = ["codex"]')
    reasons = {row.offer.route.id: row.reason for row in host.routes.catalog.listings("ask")}
    assert (reasons["mine"], reasons["flood"]) == (FORBIDDEN, None)


@pytest.mark.parametrize(
    ("ban", "route", "model", "is_forbidden"),
    [
        ("claude/opus", "claude/claude-opus-4-6", None, True),
        ("claude/opus", "claude", "Opus 4.6", True),
        ("claude/opus", "claude/default", None, True),
        ("claude/opus", "claude/haiku", "claude-haiku", False),
        ("builtin/gpt-5.4", "builtin/mine", "openai/GPT-5.4", True),
        ("builtin/gpt-5.4", "builtin/mine", "gpt-5.41", False),
    ],
)
def test_a_forbidden_model_is_known_under_other_names(ban, route, model, is_forbidden):
    offer = Offer(route=Route.parse(route), label="", tier="cheap", model=model)
    assert bool(_apply_bans(Managed(forbid_routes=[ban]), offer).problem) == is_forbidden


async def test_a_deny_rule_beats_every_allowance_and_any_doubt(home, manage, host, workspace):
    configure(home, NORMAL, flood_entry(), '[permissions]\nallow = ["git push"]')
    host.stores.grants.add(str(workspace), "git push")
    task = await host.turns.create_task(NewTask(workspace), Message("go", access="full"))
    turn = TurnContext(host.turns._services, task, Prompt("go", ""), request="go")

    async def allows(command):
        return (await turn.permit(ToolCall("c", "Run", "execute", command=command))).allowed

    assert await allows("git push")
    manage('deny = ["git push"]')
    assert [c for c in ("git push -f", "git $VERB", None, "git log") if await allows(c)] == [
        "git log"
    ]
    manage("deny = [")
    assert not await allows("git push") and not await allows("touch a")

    manage('deny = ["touch"]')
    await finish(host, workspace, verify="touch made")
    assert not (workspace / "made").exists()


async def test_no_hosted_call_is_made_by_any_path(manage, gate):
    manage("forbid_hosted = true")
    assert (await gate.decide("fix 0.9", "hosted")).mode == "local"
    with pytest.raises(UsageError, match=FORBIDDEN):
        await gate.replay(gate.propose("").id, hosted=True)
    with pytest.raises(NotReady, match=FORBIDDEN):
        await HostedSelector(HostedSettings()).prepare()


def test_tiller_decide_obeys(manage):
    manage('forbid_hosted = true\nforbid_routes = ["codex"]')
    candidates = [{"id": id, "summary": id} for id in ("codex/mini", "claude")]
    question = json.dumps({"state": {}, "candidates": candidates, "fallback": "codex/mini"})
    (receipt,) = json_lines("decide", "route", input=question)
    assert (receipt["applied"], receipt["excluded"][0]["reason"]) == ("claude", FORBIDDEN)
    refused = tiller("decide", "route", "--selector", "hosted", input=question)
    assert refused.returncode == 2 and "decisions send" not in refused.stderr


async def test_only_the_named_approver_approves(manage, gate):
    manage('approver = "Ops"')
    await gate.replay(id := gate.propose("").id)
    with pytest.raises(UsageError, match="names Ops"):
        gate.review.approve(id, "Myself")
    assert gate.review.approve(id, "ops").actor == "Ops"


@pytest.mark.parametrize(
    "text", ["forbid_hostd = true", 'forbid_access = ["read-only"]', 'forbid_routes = ["*"]', "["]
)
async def test_a_broken_file_fails_closed(home, manage, host, workspace, text):
    configure(home, 'retention_days = 1\n[selector]\nmode = "hosted"', flood_entry())
    manage(text)
    with pytest.raises(UsageError, match=r"managed\.toml has a mistake.*administrator"):
        await host.turns.create_task(NewTask(workspace), Message("go"))
    settings = host.settings.last_good
    assert (settings.selector.mode, settings.permissions.access) == ("local", "read-only")
    assert settings.retention_days is None


def test_a_further_file_only_adds_to_a_profile(tmp_path):
    keys = {"forbid_hosted": True, "deny": ["a"], "retention_days": 90, "PayloadUUID": "1"}
    profile = (tmp_path / "a.plist", plistlib.dumps(keys, fmt=plistlib.FMT_BINARY))
    further = (tmp_path / "b.toml", b'forbid_hosted = false\ndeny = ["b"]\nretention_days = 1')
    assert _joined((profile, further)) == Managed(
        forbid_hosted=True, deny=["a", "b"], retention_days=90
    )
    with pytest.raises(UsageError, match="not a property list"):
        _joined(((profile[0], profile[1][:20]),))


def test_the_systems_files_lie_where_only_an_administrator_writes():
    assert [file.parts[1:3] for file in system_files("darwin")] == [
        *[("Library", "Managed Preferences")] * 2,
        ("Library", "Application Support"),
    ]
    assert list(map(str, system_files("linux"))) == ["/etc/tiller/managed.toml"]
