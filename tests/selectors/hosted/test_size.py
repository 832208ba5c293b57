"""Jev takes 255 options, and 32,000 tokens of state and question."""

import json

import pytest

from support.system_one import sending, serving
from tiller.decide.client import SelectorClient
from tiller.decide.policy import shipped_policy
from tiller.decide.state import MAX_TEXT
from tiller.model.menu import Candidate
from tiller.model.selector import NotReady, Query
from tiller.settings.schema import HostedSettings
from tiller_selectors.hosted.endpoint import MAX_REQUEST_BYTES, request_body
from tiller_selectors.hosted.selector import HostedSelector

LONGEST = ("the quick brown fox " * MAX_TEXT)[:MAX_TEXT]


def test_each_familys_fullest_menu_fits_with_every_option():
    for name, rules in shipped_policy().families.items():
        count = min(rules.bounds.max_candidates, HostedSelector.max_candidates)
        menu = [Candidate(f"c{n}", LONGEST) for n in range(count)]
        state = dict.fromkeys(rules.state_fields, LONGEST)
        body = request_body(HostedSettings(), Query(name, rules.question, state, menu))
        question = json.loads(body)["questions"][name]
        assert len(body) <= MAX_REQUEST_BYTES and len(question["criteria"]) == count + 1 <= 255
        assert question["instructions"].startswith(rules.question)
        assert (question["criteria"]["c0"] == LONGEST) == (count < 30), name


async def test_a_question_that_is_too_long_opens_no_breaker():
    rules, asker = shipped_policy().families["route"], SelectorClient()
    query = Query("route", "Pick.", {}, [Candidate("c1", "a"), Candidate("c2", "b")])
    with serving(sending(400, '{"detail":{"error_type":"max_tokens_exceeded"}}')) as server:
        selector = HostedSelector(HostedSettings(service="loopback", base_url=server.url))
        for _ in range(rules.bounds.breaker_failures + 1):
            with pytest.raises(NotReady, match="more tokens"):
                await asker.ask(selector, query, rules.bounds)
        await selector.close()
