"""`tiller selector serve`, with the real encoder."""

import http.client
import json
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from support.system_one import hosted_settings
from support.terminal import TILLER, configure, json_lines, tiller

TEAMS = {"Billing": "Payments, invoices, refunds", "Technical": "Bugs, outages, integrations"}
REQUEST = json.dumps(
    {
        "model": "jev-latest",
        "state": "I was charged twice and want my money back.",
        "questions": {"team": {"type": "choice", "criteria": TEAMS}},
    }
)


@pytest.fixture
def address(shared_models):
    command = [TILLER, "selector", "serve", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().split()[-1]
        finally:
            server.terminate()
    assert server.returncode == 0


def post(address, body=REQUEST, **headers):
    with closing(http.client.HTTPConnection(address.removeprefix("http://"))) as connection:
        connection.request("POST", "/v1/systemone", body, headers)
        response = connection.getresponse()
        assert not response.getheader("Access-Control-Allow-Origin")
        return response.status, json.load(response)


def test_every_requirement_of_jevcompat(address, tmp_path):
    report = tmp_path / "report.json"
    command = [Path(sys.executable).with_name("jevcompat"), "test", address, "--json", report]
    done = subprocess.run(command, capture_output=True, text=True)
    requirements = json.loads(report.read_text())["results"]
    unmet = {each["id"] for each in requirements if each["status"] != "pass"}
    assert unmet == {"auth.bearer", "auth.missing", "auth.invalid"}, done.stdout  # it has no key
    assert done.returncode == 0


def test_it_answers_programs_and_refuses_pages_and_bad_bodies(address, home):
    assert post(address, Host="example.invalid")[0] == 403
    assert post(address, Host="127.0.0.1.example.invalid:80")[0] == 403
    for origin in ("https://example.invalid", "null", "http://localhost:3000"):
        assert post(address, Origin=origin)[0] == 403
    assert post(address, None, **{"Content-Length": "9" * 5000})[0] == 413
    assert post(address, " " * 8_000_000)[0] == 413
    assert post(address, None, **{"Content-Length": "-1"})[0] == 411
    for body in (b"\xff", "[" * 100_000, '{"state":' + "[" * 900 + "]" * 900 + "}", ""):
        assert post(address, body)[0] == 422
    status, reply = post(address, b"\xef\xbb\xbf" + REQUEST.encode())
    assert (status, reply["answers"]["team"]["choice"]) == (200, "Billing")

    taken = tiller("selector", "serve", "--port", address.rpartition(":")[2])
    assert (taken.returncode, "--port" in taken.stderr) == (1, True)
    configure(home, hosted_settings(address))
    assert "MiniLM" in json_lines("selector", "test")[0]["model"]
