"""What counts as a secret, in files, in commands and in a stream. Every value here is made up."""

import asyncio
import base64
import random
import string

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tiller.base import redaction
from tiller.base.redaction import MASK, mask_secrets
from tiller.base.secret_patterns import PREFIXES
from tiller.model.events import Diff, Permission, Text, ToolCall, Usage
from tiller.model.masking import WITHHELD, SecretFilter, without_secrets
from tiller.store.tasks import Task, TaskStore
from tiller.turn import journal

MIXED = string.ascii_letters + string.digits
TOKEN = "q7Zk2LmX9vB4nR8tW1yH6cJ3sD5fG0aPeUiO"
HEX = "9f8a7c6e5d4b3a2f1e0d9c8b7a6f5e4d"
BODY = base64.encodebytes(random.Random(1).randbytes(200)).decode()
ARMOUR = "-----{} RSA PRIVATE KEY-----"
PRIVATE_KEY = f"{ARMOUR.format('BEGIN')}\n{BODY}{ARMOUR.format('END')}"

ANYWHERE = [
    ("origin\thttps://jo:{}@github.com/a/b.git (fetch)", "ghp_" + TOKEN),
    ("origin\thttps://{}@git.corp.io/a/b.git (push)", HEX),
    ("//registry.example/:_authToken={}", "3f2a9c1d-7e5b-4a6f-8c0d-2e4f6a8b0c1d"),
    ("_auth={}", "am86aHVudGVyMjIyMg=="),
    ('{{"auths": {{"ghcr.io": {{"auth": "{}"}}}}}}', "am86aHVudGVyMjIyMg=="),
    ("DATABASE_URL=postgres://app:{}@db.internal:5432/app", "tigerlily"),
    ("redis://:{}@cache:6379", "p@ss:w0rd9x"),
    ("app:{}@tcp(db:3306)/app", "tigerlily"),
    ("Server=db;User Id=sa;Password={};Encrypt=true", "tigerlily"),
    ("AccountName=a;AccountKey={};EndpointSuffix=core.windows.net", TOKEN + "=="),
    ("jdbc:mysql://db/app?user=a&password={}&ssl=true", "Summer2024"),
    ("https://a.blob.core.windows.net/c?sv=2020&sig={}&se=1", TOKEN),
    ("export DB_PASSWORD={}", "tigerlily"),
    ("      - POSTGRES_PASSWORD={}", "tigerlily"),
    ("aws_secret_access_key = {}", TOKEN + "/+ab"),
    ("SECRET_KEY = '{}'", "django-insecure-k#2m(x9$v@b4!n&r8^t=w1y"),
    ("define('DB_PASSWORD', '{}');", "Tr0ub4dor&3"),
    ('const apiKey: string = "{}";', HEX),
    ('{{\\"client_secret\\": \\"{}\\"}}', "Tr0ub4dor&3"),
    ('db_password = "{}"', "correct-horse-battery-staple"),
    ("<password>{}</password>", "Summer2024"),
    ('<add key="ApiKey" value="{}" />', HEX),
    ("- name: DB_PASSWORD\n  value: {}", "Summer2024"),
    ("password: |\n  {}\n", "Summer2024"),
    ("kind: Secret\ndata:\n  dsn: {}\n", "dGlnZXJsaWx5Cg=="),
    ("    client-key-data: {}", TOKEN * 30),
    ("machine api.corp.io login jo password {}", "Summer2024"),
    ("curl -H 'Authorization: Bearer {}' https://a.io", HEX),
    ("curl -u jo:{} https://a.io", "tigerlily"),
    ("mysql -u root -p{} app", "tigerlily"),
    ("deploy --token {} --prod", HEX),
    ("My password is {}.", "Summer2024!"),
    ("https://hooks.slack.com/services/T024BE7LD/B024BE7LE/{}", TOKEN[:24]),
    ("Got {} back", f"eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.{TOKEN}"),
    ("diff --git a/secrets.yaml b/secrets.yaml\n@@ -1 +1 @@\n+stripe: {}\n", "TigerLilyRose"),
]
IN_FILES = [
    ("secrets.yaml", "db:\n  password: {}\n  host: db.internal\n", "supersecret"),
    ("cat config/Secrets.yml", "mailer: {}\r\nport: 587\r\n", "TigerLily77"),
    ("prod.auto.tfvars", 'region = "us-east-1"\nconn = "{}"\n', "a b Tiger Lily"),
    (".pypirc", "[pypi]\nusername = jo\npassword = {}\n", "tigerlily"),
    ("cat .env", "DEBUG=true\nURL=https://a.io/v1\nSTRIPE={}\n", "planted-7f3a9c"),
    ("config/database.yml", "production:\n  password: {} # rotate\n", "tigerlily"),
    ("gradle.properties", "signing.password={}\n", "tigerlily"),
    ("grep -rn pass .", "./a.py:1:pass\n./app/secrets.toml:3:pass = '{}'\n", "tigerlily"),
]
READABLE = [
    "AKIAIOSFODNN7EXAMPLE",
    "sk-your-api-key-goes-right-here",
    "ghp_" + "x" * 36,
    f"task-{HEX}",
    "npm_config_registry_and_cache_folder",
    "hf_hub_download_with_retries_v2",
    f"commit {HEX}41f23e9c",
    f"It starts with {ARMOUR.format('BEGIN')}, as usual",
    "---",
    f'"integrity": "sha512-{TOKEN}=="',
    f'cache_key = "{HEX}"',
    '"registry-auth-token": "^5.0.2"',
    "login(user, password=password, token=self.token2)",
    "token = b64encode(raw)",
    "secret: Uint8Array",
    'client.login(password="testpass123", token="fake-token-1")',
    'password = "password123"',
    'API_KEY = os.environ["API_KEY"]',
    "PASSWORD=${DB_PASSWORD:-x}",
    "token: ${{ secrets.GITHUB_TOKEN }}",
    "postgres://postgres:postgres@localhost:5432/app",
    'f"https://{user}:{password}@{host}"',
    "ssh://git@github.com:22/a/b.git",
    "PWD=/Users/jo/code2024",
]


@pytest.mark.parametrize(
    ("source", "shape", "secret"), [*(("", *case) for case in ANYWHERE), *IN_FILES]
)
def test_a_secret_goes_and_all_else_stays(source, shape, secret):
    masked = mask_secrets(shape.format(secret), source)
    assert masked == shape.format(MASK)
    assert mask_secrets(masked, source) == masked


@pytest.mark.parametrize("text", READABLE)
def test_code_hashes_and_samples_stay(text):
    assert mask_secrets(text) == text


def test_random_keys_of_every_vendor_are_found():
    chance = random.Random(7)
    keys = [prefix + "".join(chance.choices(MIXED, k=36)) for prefix in PREFIXES * 20]
    assert [key for key in keys if mask_secrets(f"see {key}.") != f"see {MASK}."] == []


@pytest.mark.parametrize("lead", ["", "+", "    ", "12\t", "keys/a.txt:7:", "keys/a.txt:", "# "])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\\n"])
def test_a_private_key_goes_however_its_lines_are_shown(lead, end):
    lines = PRIVATE_KEY.split("\n")
    masked = mask_secrets(end.join(line if "n" in end else lead + line for line in lines))
    assert not [line for line in BODY.split() if line[:12] in masked]


@pytest.mark.parametrize(
    "piece",
    ["key=", "sk-", "a://b:", "token: '", "eyJ", "mysql ", ARMOUR.format("BEGIN"), "a", " "],
)
def test_a_long_run_of_near_misses_comes_through(piece):
    """A quadratic pattern would run into the suite's time limit."""
    assert mask_secrets(piece * (100_000 // len(piece)) + "\n\nend", "grep .env").endswith("end")


STREAMED = [
    ("{}", "AKIA" + "Q7ZK2LMX5VB4NR6T"),
    ("{}", f"sk-ant-api03-{TOKEN}"),
    ("{}", f"sk-or-v1-{HEX}"),
    ("{}", "xoxb-" + "2093847561-8374659201-qZkLmXvBnRtWyHcJsDfGaPeU"),
    ("{}", PRIVATE_KEY),
    ("`DB_PASSWORD={}`", "tigerlily"),
    ('"api_key": "{}"', HEX),
    ("postgres://app:{}@db/app", "tigerlily"),
    ("Authorization: Bearer {}", HEX),
]


@given(
    st.lists(st.sampled_from(STREAMED) | st.sampled_from(READABLE[:9]), max_size=4),
    st.integers(1, 40),
)
def test_keys_are_withheld_and_nothing_else_is_however_the_stream_is_cut(parts, size):
    text = " and ".join(p if isinstance(p, str) else p[0].format(p[1]) for p in parts)
    stream, shown, held = SecretFilter(), "", ""
    for start in range(0, len(text), size):
        held += text[start : start + size]
        ready = len(held) - stream.unfinished(held)
        shown, held = shown + stream.release(held[:ready]), held[ready:]
    expected = " and ".join(p if isinstance(p, str) else p[0].format(WITHHELD) for p in parts)
    assert shown + stream.release(held, is_last=True) == expected


@pytest.mark.parametrize("cut", [1, 3, 4, 6, 15, 30])
@pytest.mark.parametrize("start", ["ghp_", "DB_PASSWORD=", "known-"])
async def test_a_stream_that_stalls_in_a_key_lets_none_of_it_through(monkeypatch, start, cut):
    monkeypatch.setattr(journal, "HOLD_SECONDS", 0)
    monkeypatch.setattr(journal, "BATCH_SECONDS", 0)
    monkeypatch.setattr(redaction, "_secrets", [f"known-{TOKEN}"] if start == "known-" else [])
    store, shown = TaskStore(), []
    fields = {"title": "", "workspace": "/", "created": "", "updated": ""}
    store.add(Task(id="t", access="ask", mode="normal", **fields))
    log = journal.Journal(store, "t", lambda *batch: shown.extend(batch[2]), pytest.fail)
    key = start + TOKEN
    for event in (Text(f"It is {key[:cut]}"), Usage(), Text(f"{key[cut:]} now")):
        log.emit(event)
        await asyncio.sleep(0.005)
    log.flush()
    text = "".join(event.text for event in shown if isinstance(event, Text))
    assert "q7" not in text and "eUiO" not in text
    assert text.startswith("It is ") and text.endswith("] now")


def test_a_stream_that_ends_in_a_key_shows_none_of_it():
    assert SecretFilter().release(f"It is ghp_{TOKEN[:9]}", is_last=True) == f"It is {WITHHELD}"
    assert SecretFilter().release(f"It is ghp_{TOKEN}.", is_last=True) == f"It is {WITHHELD}."
    running = ToolCall("c", "Run", status="in_progress", output=f"got ghp_{TOKEN[:9]}")
    assert without_secrets(running).output == "got "


def test_a_call_is_stored_without_its_secrets_and_with_its_paths():
    path = f"/work/token={HEX}/.env"
    call = ToolCall("c", "Read", paths=[path], output="A=TigerLily77")
    call.diffs = [Diff(path, "A=TigerLily77", "A=TigerLily78")]
    stored = without_secrets(Permission("r", call, "allowed")).call
    assert (stored.paths, stored.output) == ([path], f"A={MASK}")
    assert stored.diffs == [Diff(path, f"A={MASK}", f"A={MASK}")]


def test_a_mask_hides_nothing_that_runs_from_whoever_approves_it():
    def asked(command):
        call = ToolCall("c", "Run", command=command)
        return without_secrets(Permission("r", call, "pending")).call.command

    assert asked(f"deploy --token {HEX}") == f"deploy --token {MASK}"
    assert "reboot" in asked("""echo 'password="a1';reboot;'b2"'""")


def test_a_tagged_mask_in_an_address_is_not_taken_for_a_login():
    call = ToolCall("c", "Run", "execute", output="https://[redacted:5d41402a]@host.test/a.git")
    assert without_secrets(call) == call
