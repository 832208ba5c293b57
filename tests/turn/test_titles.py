import pytest

from tiller.turn.titles import short_title


@pytest.mark.parametrize(
    ("prompt", "title"),
    [
        ("Why is the build slow?", "Why is the build slow?"),
        (
            "Can you please round the invoice totals once? They are a cent off.",
            "Round the invoice totals once?",
        ),
        (
            "Fix the race in `src/billing/jobs/retry.py`, which drops webhooks under load",
            "Fix the race in retry.py",
        ),
        (
            "Support more formats, e.g. YAML. The parser only reads JSON today.",
            "Support more formats, e.g. YAML",
        ),
        (
            "Исправь округление в счетах, потому что итог отличается на копейку",
            "Исправь округление в счетах",
        ),
        (
            "請求書の合計の丸めを直して。割引があると一セントずれます。",
            "請求書の合計の丸めを直して",
        ),
        ("word " * 30, "word " * 8 + "word…"),
        ("字" * 60, "字" * 24 + "…"),
    ],
)
def test_a_long_prompt_gets_a_short_title(prompt, title):
    assert short_title(prompt) == title
