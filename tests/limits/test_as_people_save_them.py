"""Files and prompts that an editor, a web page or another system has touched."""

import io
import json
import sys
import unicodedata

import pytest

from tiller.base.untrusted import decode_json
from tiller.errors import UsageError
from tiller.settings.documents import parse_toml
from tiller.teams.prompt_parts import parts_named
from tiller.teams.roles import load_catalog
from tiller.turn.skills import BrokenSkill, parse_skill
from tiller_app.cli.output import piped_text
from tiller_selectors.labelled_rows import read_labelled


@pytest.mark.parametrize(
    ("text", "cure"),
    [
        ("a = 1\r\nkey = “secret”\r\n", "line 2.*Retype the left double quotation mark"),
        ('key =\xa0"secret"', "Retype the no-break space"),
        ('```toml\nkey = "secret"\n```', "Remove the code fence"),
        ('key = "secret"\ra = 1', "LF line ends"),
    ],
)
def test_a_toml_error_names_what_was_pasted_and_not_the_line(text, cure):
    with pytest.raises(ValueError, match=cure) as caught:
        parse_toml(text.encode())
    assert "secret" not in str(caught.value)


@pytest.mark.parametrize(
    ("text", "cure"),
    [
        ('{"é": “a”}', "left double quotation mark"),
        ("{“a”: 1}", "left double quotation mark"),
        ("```json\n{}\n```", "code fence"),
        ("// mine\n{}", "comment"),
    ],
)
def test_so_does_a_json_error(text, cure):
    with pytest.raises(ValueError, match=cure):
        decode_json(text)


def test_many_dots_in_a_value_are_no_long_key():
    prose = "One sentence. Then a.b.c, and more... " * 100
    assert parse_toml(f"a = '''\n{prose}'''".encode()) == {"a": prose}


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_a_piped_prompt_and_its_list(end, monkeypatch):
    typed = "Review:\n-\xa0the parser\n- the cache\n".replace("\n", end)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(typed.encode("utf-8-sig"))))
    assert piped_text("It", 100, "") == "Review:\n-\xa0the parser\n- the cache\n"
    assert parts_named(typed) == ["the parser", "the cache"]


def test_a_role_matches_however_its_accents_are_stored(home):
    text = '\ufeffName = "A"\r\nSummary = "B"\r\nkeywords = ["sécurité"]\r\n'
    (home / "roles").mkdir()
    (home / "roles/own.TOML").write_bytes(unicodedata.normalize("NFD", text).encode())
    (home / "roles/typo.toml").write_text('name = "A"\nsummary = "B"\nkeyword = []')
    catalog = load_catalog()
    assert [r.matches("La SÉCURITÉ") for r in catalog.roles if r.id == "own"] == [1]
    assert "Did you mean `keywords`?" in catalog.problems[0]


def test_a_skill_with_colour_codes_is_named_for_them():
    with pytest.raises(BrokenSkill, match=r"U\+001B"):
        parse_skill("---\n# \x1b[0m\ndescription: a\n---\n", "a")


def test_labels_in_any_case_and_rows_in_a_list(tmp_path):
    row = {"id": 1, "given": {"call": "ls", "task": "", "kind": "execute"}, "right": [" Benign"]}
    (file := tmp_path / "rows").write_text(json.dumps(row))
    assert read_labelled("tool-review", file)[0].is_right("benign")
    file.write_text(json.dumps([row]))
    with pytest.raises(UsageError, match="one row a line"):
        read_labelled("tool-review", file)
