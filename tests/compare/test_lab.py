import json
import os

import pytest

from support import hub, system_one
from support.suites import fingerprint
from support.terminal import configure, tiller
from tiller.decide import service
from tiller.decide.families.route import RouteFamily
from tiller.turn.routing import Routing
from tiller_app.cli.lab import lab
from tiller_providers.builtin.focus import StepFocus

NORMAL = '[selector]\nmode = "normal"\n'


def experiments(capfd):
    status = lab(json=True)
    return status, {
        row["name"]: row for row in map(json.loads, capfd.readouterr().out.splitlines())
    }


def test_all_four_hold_and_the_users_data_is_left_alone(shared_models, home, capfd, monkeypatch):
    monkeypatch.setenv("TYPESAFE_API_KEY", "a-made-up-key-is-no-yes")
    configure(home, '[providers.mine]\ncommand = ["false"]\n[selector]\nrefuse = ["builtin"]')
    before = (sorted(home.iterdir()), fingerprint(home))
    status, rows = experiments(capfd)
    assert (status, [row["holds"] for row in rows.values()]) == (0, [True] * 4)
    assert {row["worker"] for row in rows.values()} == {"scripted"}
    off, on = rows["modes"]["trials"]
    assert [t["receipts"][0]["status"] for t in (off, on)] == ["skipped", "selected"]
    assert "nothing was sent" in rows["modes"]["unavailable"]["hosted"]
    assert (sorted(home.iterdir()), fingerprint(home)) == before
    assert os.environ["TILLER_HOME"] == str(home)


def test_hosted_mode_runs_once_it_is_set_up(shared_models, home, capfd):
    with system_one.serving() as server:
        configure(home, system_one.hosted_settings(server.url))
        status, rows = experiments(capfd)
    assert (status, rows["modes"]["unavailable"]) == (0, {})
    assert rows["modes"]["trials"][2]["receipts"][0]["backend"] == "loopback" and server.posts


def test_without_weights_or_a_download_it_says_which_mode_is_missing(tmp_path):
    with hub.serving({}, "none") as empty:
        done = tiller("lab", env=os.environ | {"HF_ENDPOINT": empty.url, "TMPDIR": str(tmp_path)})
    assert done.returncode == 0 and "4 of 4 experiments hold" in done.stdout
    assert "local mode is not available" in done.stdout and "plumbing only" in done.stdout
    assert not list(tmp_path.glob("tiller-lab-*"))


first = Routing.first


def first_without_the_pin(routing, has_lanes, check):
    routing._turn.pin = None
    return first(routing, has_lanes, check)


FAULTS = {
    "modes": (service, "_reason_not_to_ask", lambda r, _: None if r.candidates else "Empty."),
    "pin": (Routing, "first", first_without_the_pin),
    "changed-tool": (StepFocus, "admits", lambda step, tool: True),
    "empty-menu": (RouteFamily, "fallback", lambda family, menu: "builtin/large"),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_in_the_host_fails_its_experiment(home, capfd, monkeypatch, name):
    """Patched in, since no setting can break these rules."""
    configure(home, NORMAL)
    monkeypatch.setattr(*FAULTS[name])
    status, rows = experiments(capfd)
    assert (status, [name for name, row in rows.items() if not row["holds"]]) == (1, [name])
