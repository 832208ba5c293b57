import pytest
from hypothesis import given
from hypothesis import strategies as st

from tiller.errors import UsageError
from tiller.settings.file import SettingsFile, parse_settings

CONTRACT = """\
default_route = "mine"  # mine first

[providers.mine]
command = ["python", "agent.py"]
env = { LOG = "1" }
tier = "cheap"
enabled = true

[models.small]
api = "openai"
base_url = "http://127.0.0.1:8080/v1"
model = "some-model"
api_key_env = "MY_KEY"
tier = "strong"

[selector]
mode = "local"
refuse = ["codex"]

[selector.hosted]
service = "typesafe"

[families]
route = "observe"

[permissions]
allow = ["git status", "pytest"]
deny = ["git push"]
"""


def test_reads_every_section():
    settings = parse_settings(CONTRACT.encode())
    assert settings.providers["mine"].env == {"LOG": "1"}
    assert settings.models["small"].api_key_env == "MY_KEY"
    assert settings.families == {"route": "observe"}
    assert settings.permissions.deny == ["git push"]


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + CONTRACT,
        CONTRACT.replace("\n", "\r\n"),
        CONTRACT.replace("\n", "\n\n"),
        CONTRACT.replace('"cheap"', '"Cheap "')
        .replace("[selector]", "[Selector]")
        .replace("[selector.", "[Selector.")
        .replace("providers.mine", "providers.Mine"),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(saved):
    assert parse_settings(saved.encode()) == parse_settings(CONTRACT.encode())


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (b'defualt_route = "x"', "Did you mean `default_route`"),
        (b'[providers.x]\ncomand = ["a"]', r"in \[providers.x\]: `comand`. Did you mean `command`"),
        (b'[selector]\nmode = "locale"', "`selector.mode`: `locale`. Did you mean `local`"),
        (b'[families]\nrout = "off"', "Did you mean `route`"),
        (b'[providers.x]\ncommand = "a b"', r"got `str` - at `command` in \[providers.x\]"),
        (b"[models.x]\n", r"`model` in \[models.x\]"),
        (b"[budget]\nsteps = 0", "steps"),
        (b"[budget]\nminutes = nan", "minutes"),
        (b"[selector\n", "line 1"),
        (b'[providers.builtin]\ncommand = ["a"]', "another name"),
        (b'[providers.a]\ncommand = ["a"]\n[providers.A]\ncommand = ["b"]', "letter case"),
        ("theme = 'dark'".encode("utf-16"), "not UTF-8"),
        (b"a = " + b"[" * 5000, "nested too deeply"),
        (b"#" * 1_000_001, "larger than"),
    ],
    ids=range(14),
)
def test_a_mistake_names_the_file_the_place_and_the_cure(home, content, expected):
    (home / "config.toml").write_bytes(content)
    with pytest.raises(UsageError, match=f"config.toml has a mistake: .*{expected}"):
        _ = SettingsFile().current


@given(st.data())
def test_any_damage_is_read_or_refused_in_words(data):
    start = data.draw(st.integers(0, len(CONTRACT)))
    end = data.draw(st.integers(start, min(start + 30, len(CONTRACT))))
    damaged = CONTRACT[:start] + data.draw(st.text('[]{}="\n.a1', max_size=5)) + CONTRACT[end:]
    try:
        assert parse_settings(damaged.encode()).budget.steps > 0
    except ValueError as error:
        assert str(error)


def test_an_update_keeps_comments_and_other_keys(home):
    (home / "config.toml").write_text(CONTRACT)
    file = SettingsFile()
    file.update({("selector", "mode"): "normal", ("budget", "steps"): 7, ("models", "small"): None})
    assert "# mine first" in file.path.read_text()
    assert (file.current.selector.mode, file.current.budget.steps) == ("normal", 7)
    assert (file.current.models, file.current.selector.refuse) == ({}, ["codex"])


def test_a_wrong_update_changes_nothing(home):
    (home / "config.toml").write_text(CONTRACT)
    with pytest.raises(UsageError):
        SettingsFile().update({("selector", "mode"): "remote"})
    assert (home / "config.toml").read_text() == CONTRACT


def test_work_in_progress_keeps_its_rules_when_the_file_breaks(home):
    (home / "config.toml").write_text(CONTRACT)
    file = SettingsFile()
    assert file.current.permissions.deny == ["git push"]
    (home / "config.toml").write_text("[")
    assert file.last_good.permissions.deny == ["git push"]
