"""What the API task makes of pages in each style. It is driven here with no host."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.json_service import HERE, Page, serving_pages
from tiller.contracts.api import Evidence, NoReader, Stop
from tiller.contracts.shipped.api_diagnosis import ApiDiagnosis, Inputs, State
from tiller.diagnosis.service.blockers import Inquiry, Survey
from tiller.diagnosis.service.reader import Reply

JOB = {"id": 7, "name": "export", "status": "queued"}
REFUSED = {"id": "e2", "type": "rejected", "from": "queued", "to": "running", "at": 20}


class Keeper:
    def keep(self, source, text):
        return Evidence("e1", source, text)

    def read(self, reader, pairs):
        raise NoReader("")


def started(folder, inputs):
    task = ApiDiagnosis()
    task.inputs, task.state, task.folder, task._link = Inputs(**inputs), State(), folder, Keeper()
    task.open()
    return task


def end_of(task, before_the_check=lambda: None):
    """Follows a link that is worded as something wanted, or else the first."""
    try:
        while not task.blockers():
            wanted, links = task.observe().wanted, task.links()
            asked = (link for link in links if link.text.startswith(tuple(wanted)))
            task.follow(next(asked, links[0]).value)
        task.save_diagnosis(0)
        before_the_check()
        return task.verify().summary
    except Stop as stop:
        return stop.reason
    finally:
        task.close()


@pytest.fixture
def diagnose(tmp_path):
    def diagnose(pages, job=""):
        with serving_pages(pages) as served:
            end = end_of(started(tmp_path, {"url": served.url + next(iter(pages)), "job": job}))
        assert served.mutations == 0
        return end

    return diagnose


def test_plain_rest_names_prerequisites_by_id(diagnose):
    pages = {
        "/jobs": {"jobs": [JOB], "page": 1, "total_pages": 1},
        "/jobs/7": {"job": JOB | {"depends_on": [5, 6], "required_approvals": 4}},
        "/jobs/4": {"id": 4, "name": "unrelated", "status": "failed"},
        "/jobs/5": {"id": 5, "name": "lint", "status": "success"},
        "/jobs/6": {"id": 6, "name": "build", "status": "failed", "error": {"message": "No disk"}},
    }
    assert diagnose(pages, 7) == "export is queued. It needs build, which is failed: No disk."


def test_a_list_with_no_details_names_them_by_name(diagnose):
    jobs = [JOB | {"needs": ["build"]}, {"id": 6, "name": "build", "status": "running"}]
    assert diagnose({"/jobs": jobs}, "Export").endswith("It needs build, which is running.")


def test_an_open_api_document_is_an_entry(diagnose):
    paths = {"/jobs": {"get": {}}, "/jobs/{id}/events": {"get": {}}, "/purge-all": {"post": {}}}
    pages = {
        "/openapi.json": {"openapi": "3.1.0", "servers": [{"url": "/v1"}], "paths": paths},
        "/v1/jobs": [JOB],
        "/v1/jobs/7": JOB,
        "/v1/jobs/7/events": [REFUSED],
    }
    assert "from queued to running was refused" in diagnose(pages, "export")


DESCRIPTION = """openapi: 3.0.3
servers: [{url: "https://written-for.example/{version}", variables: {version: {default: v1}}}]
paths:
  /flows: {get: {}}
  /flows/{flow_id}: {get: {}}
  /flows/{flow_id}/steps: {$ref: "#/components/pathItems/Steps"}
  /flows/{flow_id}/steps/{step_id}: {get: {}}
  /flows/{flow_id}/runs: {get: {}}
  /flows/{flow_id}/runs/{run_id}: {get: {}}
  /flows/{flow_id}/runs/{run_id}/attempts: {get: {parameters: [{name: offset, in: query}]}}
  /flows/{flow_id}/runs/{run_id}/attempts/{step_id}: {get: {}}
components:
  pathItems:
    Steps: {get: {responses: {200: {schema: {items: {$ref: "#/components/schemas/Step"}}}}}}
  schemas:
    Step: {properties: {downstream_step_ids: {}, parent: {$ref: "#/components/schemas/Step"}}}
"""


@pytest.mark.parametrize(
    ("rule", "runs", "end"),
    [
        ("all_success", ["r1"], "load is queued. It needs fetch, which is failed."),
        ("all_done", ["r1"], "no_cause"),
        ("all_success", ["r0", "r1"], "several_jobs"),
    ],
)
def test_a_description_in_yaml_joins_a_run_to_its_definition(diagnose, rule, runs, end):
    states = {"other": "failed", "fetch": "failed", "load": "queued"}
    attempts = [{"flow_id": "f", "step_id": id, "state": state} for id, state in states.items()]
    pages = {
        "/api.yaml": Page(DESCRIPTION, headers={"Content-Type": "application/yaml"}),
        "/v1/flows": {"flows": [{"flow_id": "f"}]},
        "/v1/flows/f/steps": [
            {"step_id": "fetch", "downstream_step_ids": ["load"]},
            {"step_id": "load", "trigger_rule": rule},
        ],
        "/v1/flows/f/runs": [{"run_id": id, "state": "failed"} for id in runs],
        "/v1/flows/f/runs/r1/attempts": {"attempts": attempts[:2], "total": 3},
        "/v1/flows/f/runs/r1/attempts?offset=2": {"attempts": attempts[2:], "total": 3},
    }
    assert diagnose(pages, "load") == end


def test_jobs_that_list_only_what_follows_them(diagnose):
    jobs = [
        {"team_id": 1, "job_id": "ship", "state": "waiting"},
        {"team_id": 1, "job_id": "build", "state": "failed", "downstream": ["ship"]},
        {"team_id": 1, "job_id": "lint", "state": "failed", "downstream": ["build"]},
    ]
    end = diagnose({"/jobs": {"jobs": jobs}}, "ship")
    assert end == "ship is waiting. It needs build, which is failed."


@pytest.mark.parametrize(
    ("switch", "cause"),
    [
        ({"allow_failure": True}, "build"),
        ({"continueOnError": True}, "build"),
        ({"continue_on": {"failure": True}}, "build"),
        ({"soft_failed": True}, "build"),
        ({"allow_failure": False, "has_errors": True}, "lint"),
    ],
)
def test_a_job_that_may_fail_is_not_blamed(diagnose, switch, cause):
    pages = {
        "/jobs/7": JOB | {"needs": [5, 6]},
        "/jobs/5": {"id": 5, "name": "lint", "status": "failed"} | switch,
        "/jobs/6": {"id": 6, "name": "build", "status": "running"},
    }
    assert f"It needs {cause}," in diagnose(pages)


def test_an_id_that_looks_like_a_key_is_found(diagnose):
    id = "507f1f77bcf86cd799439011"
    job = {"id": id, "state": "held", "gates": [{"name": "sign-off", "approved": False}]}
    assert diagnose({"/jobs": [job]}, id).endswith("It needs sign-off, which is not approved.")


@pytest.mark.parametrize(
    ("paging", "query"),
    [
        ({"nextPageToken": "a b"}, "pageToken=a+b"),
        ({"meta": {"next_cursor": "x"}}, "cursor=x"),
        ({"pageInfo": {"hasNextPage": True, "endCursor": "x"}}, "after=x"),
        ({"object": "list", "has_more": True}, "starting_after=e1"),
        ({"page": 1, "total_pages": 2}, "page=2"),
        ({"offset": 0, "total": 2}, "offset=1"),
        ({"count": 2, "next": f"{HERE}/events?p=2"}, "p=2"),
    ],
)
def test_each_way_of_paging_is_followed(diagnose, paging, query):
    pages = {
        "/job": JOB | {"events_url": "/events"},
        "/events": {"data": [{"id": "e1", "type": "poll", "at": 10}]} | paging,
        f"/events?{query}": {"data": [REFUSED]},
    }
    assert diagnose(pages).endswith("was refused.")


@pytest.mark.parametrize(
    ("events", "end"),
    [
        ({"/events": {"items": [REFUSED], "has_more": True}}, "no_cause"),
        ({"/events": {"items": [REFUSED], "total": 30}}, "no_cause"),
        (
            {"/events": [{"id": "e3", "from": "held", "to": "queued", "at": 100}, REFUSED]},
            "no_cause",
        ),
        ({"/events": Page("<html>", headers={"Content-Type": "text/html"})}, "no_cause"),
        ({"/events": Page({}, 302, {"Location": "/events"})}, "redirect_loop"),
        ({"/events": Page({}, 302, {"Location": "/job/cancel"})}, "not_a_read"),
        ({"/events": Page(f'"{"x" * (4 << 20)}"')}, "response_too_large"),
        (
            {
                "/events": {"items": [REFUSED], "next_cursor": "a"},
                "/events?cursor=a": {"items": [REFUSED], "next_cursor": "b"},
            },
            "cursor_loop",
        ),
        (
            {
                "/events": {"items": [REFUSED], "next_cursor": "a"},
                "/events?cursor=a": {"items": [], "next_cursor": "a"},
            },
            "export is queued. Its transition from queued to running was refused.",
        ),
    ],
)
def test_a_refusal_counts_only_at_the_end_of_a_whole_history(diagnose, events, end):
    assert diagnose({"/job": JOB | {"events_url": "/events"}} | events) == end


def test_jobs_that_wait_for_each_other(diagnose):
    other = {"id": 8, "name": "import", "status": "queued", "blocked_by": 7}
    end = diagnose({"/jobs/7": JOB | {"blocked_by": 8}, "/jobs/8": other})
    assert end.endswith("It needs import, which needs export: they wait in a circle.")


@pytest.mark.parametrize(
    ("entry", "job", "reason"),
    [
        (JOB | {"status": "succeeded"}, "", "not_blocked"),
        ({"version": 2}, "", "no_job"),
        ([JOB], "import", "no_job"),
        ([JOB, JOB | {"id": 8}], "export", "several_jobs"),
        (Page({}, 401), "", "entry_refused"),
        (Page("[" * 100_000), "", "entry_refused"),
    ],
)
def test_an_entry_that_leads_nowhere_says_why(diagnose, entry, job, reason):
    assert diagnose({"/jobs": entry}, job) == reason


def test_the_check_reads_the_service_again(tmp_path):
    quota = {"id": 1, "status": "exhausted"}
    with serving_pages({"/job": JOB | {"requires": "/quota"}, "/quota": quota}) as served:
        task = started(tmp_path, {"url": f"{served.url}/job"})
        assert end_of(task, lambda: quota.update(status="ok")) == "service_changed"


@pytest.mark.parametrize(
    "inputs",
    [
        {"url": "file:///jobs.json"},
        {"url": "https://me:word@ci.example/"},
        {"url": "https://ci.example/", "token_env": "OPENAI_API_KEY"},
        {"url": "http://ci.example/", "token_env": "TILLER_TOKEN_CI"},
    ],
)
def test_inputs_that_would_leak_are_refused(inputs):
    with pytest.raises(ValueError, match=r"`url`|`token_env`"):
        Inputs(**inputs)


@pytest.mark.parametrize("is_named", [True, False])
def test_a_state_may_be_a_record_of_its_own(diagnose, is_named):
    pages = {}
    for id, title, state, needs in [
        (1, "Release", "pending", [2, 3]),
        (2, "Docs", "done", []),
        (3, "Schema", "failed", [2]),
    ]:
        status = {"id": 9, "link": f"{HERE}/states/{state}"} | ({"name": state} if is_named else {})
        linked = [{"id": need, "link": f"{HERE}/tasks/{need}"} for need in needs]
        fields = {"title": title, "status": status, "dependencies": linked}
        pages[f"/tasks/{id}"] = {"data": {"id": id, "attributes": fields}}
        pages[f"/states/{state}"] = {"data": {"id": 9, "attributes": {"name": state}}}
    assert diagnose(pages) == "Release is pending. It needs Schema, which is failed."


def test_only_a_states_own_address_is_followed_and_whole():
    url, far = "http://service.invalid/jobs/1", "/states/" + "a" * 300

    def state_at(body):
        return Survey().add(url, Reply(url, 200, json.dumps(body), []))[0].state_at

    assert state_at(JOB | {"state_at": "2027-01-05T10:00:00Z"}) == ""
    assert state_at(JOB | {"status": {"id": 9, "link": far}}) == f"http://service.invalid{far}"


FIELDS = """id name status from to at data links _links href self next items depends_on needs events
included type attributes properties openapi paths servers next_cursor total offset url""".split()
WORDS = ["/jobs/1", "?page=2", "http://[", "//", "..", "failed", "object", "", "\0", "9" * 400]
BODIES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(WORDS),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(FIELDS), inner),
    max_leaves=25,
)


@settings(max_examples=150)
@given(BODIES)
def test_any_json_is_read_or_stops_by_name(body):
    survey, url = Survey(), "http://service.invalid/jobs"
    try:
        for record in survey.add(url, Reply(url, 200, json.dumps(body), [])):
            inquiry = Inquiry(survey, record, lambda _: True)
            assert all(len(blocker.chain) > 1 for blocker in inquiry.blockers)
    except Stop as stop:
        assert stop.reason == "cursor_loop"
