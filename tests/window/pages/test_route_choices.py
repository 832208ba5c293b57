"""Whatever is edited, in whatever order, Auto may use exactly what the user ticked."""

import shlex
from contextlib import closing

from hypothesis import given, settings
from hypothesis import strategies as st

from tiller.decide.routes.catalog import Limits, RouteCatalog
from tiller.decide.routes.choices import RouteChoices
from tiller.settings.file import SettingsFile
from tiller.settings.schema import ProviderSettings
from tiller.store.database import KeyValues
from tiller.store.tasks import TaskStore
from tiller_app.window.pages.core_calls import typed
from tiller_providers.acp.source import AcpSource

ACTIONS = st.sampled_from(["tick", "untick", "refuse", "edit", "reset", "fallback", "no fallback"])


@settings(max_examples=25)
@given(st.lists(st.tuples(ACTIONS, st.sampled_from(["claude", "codex"])), max_size=8))
def test_only_ticks_decide_what_auto_may_use(actions):
    file, ticked = SettingsFile(), set()
    file.path.unlink(missing_ok=True)
    with closing(TaskStore().database) as database:
        memos = KeyValues(database)
        catalog = RouteCatalog([AcpSource(memos)], file, Limits(memos))
        choices = RouteChoices(catalog, file)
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
            assert {row.offer.route.id for row in catalog.listings("ask") if row.allowed} == ticked
            assert file.current.default_route in {None, *ticked}


@given(st.lists(st.text()))
def test_a_command_survives_being_shown_and_read_back(words):
    assert typed.command(shlex.join(words)) == words
