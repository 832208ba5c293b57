import random
import string

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tiller.decide.state import MAX_TEXT, for_hosted, redact_state, redact_text, scrub

MIXED = string.ascii_letters + string.digits


def made_up(length, alphabet=MIXED):
    return "".join(random.Random(length).choices(alphabet, k=length))


SECRETS = [
    ("AKIA{}", made_up(16, string.ascii_uppercase)),
    ("ghp_{}", made_up(36)),
    ("ghp_{}", "a" * 36),
    ("github_pat_{}", made_up(82)),
    ("glpat-{}", made_up(20)),
    ("sk-ant-api03-{}", made_up(95, MIXED + "-_")),
    ("sk-or-v1-{}", made_up(64, "0123456789abcdef")),
    ("sk_live_{}", made_up(99)),
    ("xoxb-1234-5678-{}", made_up(24)),
    ("AIza{}", made_up(35)),
    ("hf_{}", made_up(34, string.ascii_letters)),
    ("eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.{}", "signature"),
    ("{}", made_up(40, MIXED + "/+")),
    ("{}", made_up(32, "0123456789abcdef")),
    ("postgres://admin:{}@db/prod", "hunter"),
    ("redis://:{}@db", "p@ss:word"),
    ("Authorization: Bearer {}", "plainletters"),
    ("curl -u admin:{}", "hunter"),
    ("mysql --password {}", "hunter"),
    ("my password is {}", "hunter"),
    ('"api_key": "{}"', "two words"),
    ("export SERVICE_TOKEN={}", "short"),
    ("-----BEGIN OPENSSH PRIVATE KEY-----\n{}\n-----END OPENSSH PRIVATE KEY-----", "abc\ndef"),
    ("{}@example.co.uk", "jo.bloggs+x"),
    ("<{}@b.io>", "zoë"),
    ("/Users/{}/code/a.py", "bloggs"),
    ("file:///home/{}", "bloggs"),
    ("-I/home/{}/include", "bloggs"),
    ("C:\\Users\\{}\\code", "bloggs"),
]


@pytest.mark.parametrize(("shape", "secret"), SECRETS)
@pytest.mark.parametrize(
    "around", ["before {} after", "before (`{}`), after", "before\r\n{}\r\nafter"]
)
def test_a_secret_goes_and_its_surroundings_stay(shape, secret, around):
    scrubbed = scrub(around.format(shape.format(secret)))
    assert secret[:6] not in scrubbed
    assert secret[-6:] not in scrubbed
    assert scrubbed.startswith("before")
    assert scrubbed.endswith("after")


NAMES = """api_key apikey auth_key service_key account_key db_key database_key priv_key private_key
client_key db_pass database_pass key_pass password passwd pwd secret contraseña contrasena"""


@pytest.mark.parametrize("name", NAMES.split())
def test_any_value_of_a_secret_name_goes(name):
    assert "hunter" not in scrub(f"{name} = 'hunter'")


@pytest.mark.parametrize(
    "text",
    [
        "Fix the KeyError: 'name' in src/components/UserProfile/index.tsx so that tests pass.",
        "Upgrade @types/node to 20.11.5.1 and react@18.2.0; see test_password_reset_sends_mail.",
        "Rename Base64HighEntropyString in app/home/views.py and open https://example.com/a?b=1",
        "inspect:read +inspect:search verify:run! file-shown-1 task-queue-worker-settings",
        "修复登录页面的错误。" * 100,
    ],
)
def test_ordinary_text_is_left_alone(text):
    assert scrub(text) == text


def test_a_home_folder_anywhere_becomes_a_tilde(monkeypatch):
    monkeypatch.setenv("HOME", "/srv/people/jo")
    assert scrub("/srv/people/jo/a.py /srv/people/jon") == "~/a.py /srv/people/jon"


@pytest.mark.parametrize("filler", ["x ", "y" * 600 + " "])
def test_no_cut_leaves_the_start_of_a_key(filler):
    key = "ghp_" + "q" * 36
    for cut in (MAX_TEXT, MAX_TEXT * 2):
        text = (filler * cut)[: cut - 20] + f" {key} more"
        assert "qqqq" not in redact_text(text)


@pytest.mark.parametrize(
    "piece", ["sk-", "eyJ", "//", "a@", "a.", "key=", "a1", "A", "`", "BEGIN "]
)
def test_a_megabyte_of_any_near_miss_comes_through(piece):
    """A quadratic rule would run into the suite's time limit."""
    assert scrub(f"{piece * (1_000_000 // len(piece))}\n\nend").endswith("end")


@pytest.mark.parametrize(
    "text",
    [
        "Fix it:\n```py\nCODE\n```\nplease",
        "Fix it: ```CODE``` please",
        "Fix it: ```\r\nCODE```\r\nplease",
        "Fix it:\n~~~\nx = '```'\nCODE\n~~~\nplease",
        "Fix it:\n````md\n```\nCODE\n```\nCODE\n````\nplease",
    ],
)
def test_fenced_code_stays_on_the_machine(text):
    sent = for_hosted({"task": [text]})["task"][0]
    assert ("CODE" in sent, sent[:7], sent[-6:]) == (False, "Fix it:", "please")
    assert for_hosted("Look:\n```\nCODE, never closed") == "Look:\n[code left out]"


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=10,
)


@given(JSON, st.sampled_from(SECRETS[:11]))
def test_a_state_holds_only_listed_fields_and_no_key(value, planted):
    key = planted[0].format(planted[1])
    state = redact_state({"a": [value, {key: (key,)}], "b": 1}, ["a", "c"])
    assert list(state) == ["a"]
    assert planted[1] not in repr(state)
