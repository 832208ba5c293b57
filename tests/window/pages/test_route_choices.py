"""Whatever is edited, in whatever order, Auto may use exactly what the user ticked."""

import shlex
from contextlib import closing

from hypothesis import given, settings
from hypothesis import strategies as st

from tiller.host.routes import RouteService
from tiller.settings.file import SettingsFile
from tiller.settings.schema import ProviderSettings
from tiller.store.stores import Stores
from tiller_app.window.pages.form import parse_command
from tiller_providers.acp.source import AcpSource

ACTIONS = st.sampled_from(["tick", "untick", "refuse", "edit", "reset", "fallback", "no fallback"])


@settings(max_examples=25)
@given(st.lists(st.tuples(ACTIONS, st.sampled_from(["claude", "codex"])), max_size=8))
def test_only_ticks_decide_what_auto_may_use(actions):
    file, ticked = SettingsFile(), set()
    file.path.unlink(missing_ok=True)
    with closing(Stores()) as stores:
        choices = RouteService(file, stores, [AcpSource(stores.memos)])
        for action, id in actions:
            match action:
                case "tick":
                    choices.tick(id, True)
                    ticked.add(id)
                case "untick":
                    choices.tick(id, False)
                    ticked.discard(id)
                case "refuse":
                    choices.refuse(id)
                    ticked.discard(id)
                case "edit":
                    entry = ProviderSettings(tier="cheap")
                    choices.save_agent(id, entry, allowed=id in ticked, is_new=False)
                case "reset":
                    choices.remove_agent(id, is_known=True)
                case "fallback" if id in ticked:
                    choices.set_fallback(id)
                case "no fallback":
                    choices.set_fallback(None)
            assert {row.offer.route.id for row in choices.listings("ask") if row.allowed} == ticked
            assert file.current.default_route in {None, *ticked}


@given(st.lists(st.text()))
def test_a_command_survives_being_shown_and_read_back(words):
    assert parse_command(shlex.join(words)) == words
