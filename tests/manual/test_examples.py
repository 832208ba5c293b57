"""The manual's examples of config.toml are valid settings."""

from support.manual import PAGES, blocks
from tiller.errors import TillerError
from tiller.settings.file import parse_settings

OTHER_FILES = ("[[", "[project.", "[families.", "forbid_", "# roles/")


def test_every_example_of_settings_is_accepted():
    refused = []
    for name, page in PAGES.items():
        for text in (text for text in blocks(page, "toml") if not text.startswith(OTHER_FILES)):
            try:
                parse_settings(text.encode())
            except TillerError as error:
                refused.append(f"{name}: {error}")
    assert refused == []
