"""A sample of `packaging/benchmarks stress`, and the moments at which it once found a fault."""

import re

import pytest

from support.kills import phases, window_phases
from support.kills.full_disk import fillings
from support.kills.stage import forking
from support.kills.trials import rehearsed
from support.mounts import need_mounts
from support.real_agents import on_request

FIRST, LAST = 0, 1
ONCE_FAULTY = {
    phases.OutsideAgent: [
        ("COMMIT for .*:commit", FIRST),  # the turn was counted without its prompt
        ("COMMIT for .*:commit", LAST),  # or was done without its result
        ("write_text os.rename", FIRST),  # a draft stayed in the user's folder
    ],
    phases.Recovery: [("tasks:append COMMIT", LAST)],  # the turn got two results
    phases.Team: [
        ("projects:put INSERT .*creation", FIRST),  # nobody knew of the worktree
        ("_delete_folder os.rmdir", FIRST),  # half a worktree could be applied
    ],
    window_phases.Import: [("sessions:put INSERT", FIRST)],  # its turns were imported again
    window_phases.Commit: [("run_hook wait", FIRST)],  # the hook ran on
}
SAMPLED = [phases.AuthoredTask, phases.Undo, phases.Migration, phases.Permission]


@pytest.fixture(scope="module")
def server():
    need_mounts()
    with forking() as server:
        yield server


@pytest.mark.parametrize("phase", ONCE_FAULTY)
def test_a_kill_where_it_once_did_harm(phase, tmp_path, server):
    with rehearsed(phase, tmp_path, server) as trials:
        for pattern, which in ONCE_FAULTY[phase]:
            site = next(site for site in trials.steps if re.search(pattern, site))
            kill = trials.kill_at(site, trials.steps[site] if which == LAST else 1)
            assert (kill.site, kill.fault) == (site, None)


@pytest.mark.parametrize("phase", SAMPLED)
def test_a_kill_at_a_seeded_moment(phase, tmp_path, server):
    with rehearsed(phase, tmp_path, server) as trials:
        assert [kill.fault for kill in trials.kills(1, seed=0)] == [None]


@on_request
def test_the_workspaces_disk_fills_up_in_mid_write():
    need_mounts()
    assert [each.fault for each in fillings([("Write", "workspace", 1)], seed=0)] == [None]
