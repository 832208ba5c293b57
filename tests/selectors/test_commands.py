import gzip
import json
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tiller.errors import UsageError
from tiller.record.policy.history import policy_in_force
from tiller_app.evaluation.scores import Judged, figures
from tiller_selectors.rows import read_rows


def tiller(*arguments):
    command = [Path(sys.executable).with_name("tiller"), "selector", *arguments]
    return subprocess.run(command, capture_output=True, text=True)


def write(file, rows):
    file.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return file


def tasks(count, outcomes):
    outcomes = {route: {"resolved": won, "cost": cost} for route, (won, cost) in outcomes.items()}
    return [{"id": f"t{n}", "task": f"Fix bug {n}", "outcomes": outcomes} for n in range(count)]


@given(
    st.lists(st.dictionaries(st.text(), st.text(), max_size=3), min_size=1, max_size=5),
    st.sampled_from(["\n", "\r\n", "\n \n"]),
    st.sampled_from(["utf-8", "utf-8-sig"]),
    st.sampled_from([bytes, gzip.compress]),
)
def test_rows_read_the_same_however_they_were_saved(tmp_path, rows, newline, encoding, pack):
    text = newline.join(json.dumps(row, ensure_ascii=False) for row in rows)
    (tmp_path / "rows").write_bytes(pack(text.encode(encoding)))
    assert list(read_rows(tmp_path / "rows", dict)) == rows


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"{}\n\n{oops\n", "line 3"),
        (b"{}\n[]", "line 2: Expected `object`"),
        (b'{"a": "\xff"}', "line 1"),
        (b'{"a":' * 100_000, "line 1"),
        (b"\n", "holds no rows"),
        (gzip.compress(b"{}\n" * 100)[:-9], "damaged gzip"),
    ],
    ids=range(6),
)
def test_bad_rows_are_named(tmp_path, content, message):
    (tmp_path / "rows").write_bytes(content)
    with pytest.raises(UsageError, match=message):
        list(read_rows(tmp_path / "rows", dict))


def test_figures():
    sure = [Judged(right, False, 0.9, True, 1.0) for right in (True, True, True, False)]
    found = figures([*sure, Judged(False, True, None, False, 9.0)])
    assert found == pytest.approx(
        {
            "decisions": 5,
            "answered": 0.8,
            "accuracy": 0.6,
            "fallback_accuracy": 0.2,
            "coverage": 0.8,
            "precision": 0.75,
            "calibration_error": 0.15,
            "latency_ms_median": 1,
            "latency_ms_p95": 9,
        }
    )


def test_status_before_and_after_install(home, request):
    def chosen():
        return json.loads(tiller("status", "--json").stdout.splitlines()[0])

    assert (chosen()["backend"], chosen()["state"]) == ("encoder", "missing")
    (home / "models").rmdir()
    request.getfixturevalue("shared_models")
    assert tiller("install").stdout == "The encoder selector is ready.\n"
    assert chosen()["state"] == "ready"


def test_eval_learns_only_from_the_route_that_was_applied(shared_models, tmp_path):
    rows = tasks(30, {"A/Model-X": (False, 1.0), "b/y": (True, None)})
    out = tmp_path / "out.jsonl"
    run = tiller("eval", "route", write(tmp_path / "rows", rows), "--predictions", out, "--json")
    lines = [json.loads(line) for line in out.read_text().splitlines()]
    assert lines[0] == {"id": "t0", "applied": "A/Model-X", "ladder": ["A/Model-X", "b/y"]}
    assert (lines[-1]["id"], lines[-1]["applied"]) == ("t29", "b/y")
    found = json.loads(run.stdout)
    assert found["resolved"] == found["fallback_resolved"] > 0.8 and found["cost"] == 1


def test_priors_leave_out_the_leaderboard_and_the_head_in_force_stays(tmp_path, home):
    before = policy_in_force()
    rows = tasks(20, {"x/good": (True, 2.0), "x/bad": (False, 0.5), "mini/other": (True, 1.0)})
    assert tiller("train", "route", write(tmp_path / "rows", rows)).returncode == 0
    trained = home.glob("heads/*/route-priors.json")
    (new,) = [file for file in trained if file.parent.name not in before.heads.values()]
    assert json.loads(new.read_text()) == {
        "models": [
            {"solved": 0, "cost": 0.5, "model": "bad"},
            {"solved": 1, "cost": 2, "model": "good"},
        ],
        "tiers": {"strong": {"solved": 1, "cost": 2}, "cheap": {"solved": 0, "cost": 0.5}},
    }
    assert policy_in_force() == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["eval", "rout", "ROWS"], "Known: focus, route"),
        (["eval", "route", "missing.jsonl"], "There is no file"),
        (["eval", "route", "ROWS", "--predictions", "ROWS"], "would overwrite"),
        (["eval", "route", "ROWS", "--backend", "nope"], "one of: encoder"),
        (["train", "route", "ROWS"], "No route has 20 judged tasks"),
    ],
)
def test_a_wrong_call_names_the_cause(tmp_path, arguments, message):
    rows = write(tmp_path / "rows", tasks(1, {"a/b": (True, 1)}))
    run = tiller(*(rows if word == "ROWS" else word for word in arguments))
    assert run.returncode == 2 and message in run.stderr
