"""Forms and `selector serve` at their limits, under a cap on memory and CPU time."""

import http.client
import json
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from support.acp_rig import ANSWERED, END, request
from support.capped import capped, slow, under_caps
from support.editor import script
from support.terminal import TILLER


def form(properties, **schema):
    schema |= {"type": "object", "properties": properties}
    return request("elicitation/create", message="Which?", requestedSchema=schema)


def test_an_agents_form_past_a_limit_is_refused_and_the_turn_goes_on(home, workspace):
    names = [f"f{number}" for number in range(100_000)]
    forms = [
        form(dict.fromkeys(names, 0), required=names),
        form(dict.fromkeys(names[:51], 0)),
        form({"a": {"enum": names[:101]}}),
        form({"a": {"enum": ["a"] * 2_000_000}}),
        form({"a": {"title": "a" * 1_000_000}}),
        form({name: {"enum": names[:100]} for name in names[:50]}),
    ]
    received = script(home, [*(step for each in forms for step in (each, ANSWERED)), END])
    status, said = capped(TILLER, "run", "Go", "--cwd", workspace)
    *refused, at_the_limit = (each for each in received() if each.get("id") == "r")
    assert all("A form has at most" in each["error"]["message"] for each in refused)
    assert (status, len(refused), at_the_limit["result"]) == (0, 5, {"action": "decline"}), said


@pytest.fixture
def post(shared_models):
    def post(state, questions):
        body = {"model": "jev-latest", "state": state, "questions": dict(enumerate(questions))}
        with closing(http.client.HTTPConnection(address)) as connection:
            connection.request("POST", "/v1/systemone", json.dumps(body, separators=",:"))
            response = connection.getresponse()
            return response.status, response.read().decode()

    command = under_caps(TILLER, "selector", "serve", "--port", "0")
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            address = server.stdout.readline().rpartition("/")[2].strip()
            yield post
            assert post("Hello", [YES_OR_NO])[0] == 200
        finally:
            server.terminate()
    assert server.returncode == 0


YES_OR_NO = {"type": "noul", "instructions": "Is it polite?"}
TABLES = [{}] * 330_000


def test_the_served_selector_refuses_past_its_limits_and_answers_below_them(post):
    assert post("a" * 1_000_000, [YES_OR_NO])[0] == 413
    status, reply = post("a", [YES_OR_NO] * 257)
    assert status == 422 and "256" in reply
    assert post("a " * 490_000, [YES_OR_NO])[0] == 200
    assert post("a", [{"type": "noul", "instructions": "a" * 990_000}])[0] == 200
    assert post(TABLES, [YES_OR_NO])[0] == 200


@slow
def test_the_most_questions_about_the_longest_state(post):
    status, reply = post("a " * 490_000, [YES_OR_NO] * 256)
    assert status == 200, reply


@slow
def test_a_crowd_of_the_largest_requests(post):
    with ThreadPoolExecutor(16) as clients:
        assert set(clients.map(lambda _: post(TABLES, [YES_OR_NO])[0], range(16))) == {200}
