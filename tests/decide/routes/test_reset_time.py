from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tiller.decide.routes.catalog import LONGEST, reset_time

NOW = datetime(2027, 1, 4, 10, 0, tzinfo=UTC)


@pytest.mark.parametrize(
    ("message", "minutes"),
    [
        ("429 rate limit exceeded, retry in 60s", 1),
        ("Try again in 4 days 3 hours 5 minutes.", 4 * 1440 + 185),
        ("Please try again in 1m30s", 1.5),
        ("Your quota will reset after 2h30m.", 150),
        ("Retry-After: 120 seconds", 2),
        ("You've hit your limit · resets 3pm (Europe/Berlin)", 240),
        ("You've hit your usage limit. Try again at 9:15 AM.", 23 * 60 + 15),
        ("Weekly limit reached, resets Jan 6, 12am", 38 * 60),
        ("try again at Jan 5th, 2027 10:30 AM", 1470),
        ("resets at 14:00", 240),
        (f"Claude AI usage limit reached|{int(NOW.timestamp()) + 600}", 10),
        ("You will regain access on 2027-01-05 00:00Z", 14 * 60),
        ("2027-01-04T13:00:00.000+02:00", 60),
    ],
)
def test_reads_what_providers_say(message, minutes):
    assert reset_time(message, NOW) == NOW + timedelta(minutes=minutes)


@pytest.mark.parametrize(
    "message",
    [
        "quota used up",
        "retry in 999 days",
        "resets 99:99",
        "resets 3pm (No/Where)",
        "2001-01-01 00:00",
    ],
)
def test_no_time_is_invented(message):
    assert reset_time(message, NOW) is None


words = st.sampled_from(
    "retry in resets at 3 pm 60s 12:61 Feb 30 (UTC) (..) |9999999999 days".split()
)


@given(st.lists(words).map(" ".join))
def test_any_message_gives_a_near_future_or_nothing(message):
    when = reset_time(message, NOW)
    assert when is None or NOW < when <= NOW + LONGEST
