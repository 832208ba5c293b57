"""Each section's commands, typed in order into a real shell. Each must exit 0."""

import re

import pytest

from support import manual
from support.manual_scenes import SCENES
from support.reader import Reader
from tiller_app.cli.main import build_app

ONLY_PARSED = {  # by how the command starts
    "uv tool install": "downloads every dependency; packaging/try-installs does it",
    "tiller agents install": "downloads an adapter with npm",
    "tiller agents login": "needs an account",
    "tiller models add": "downloads gigabytes",
    "tiller selector train route ": "needs rows that the repository does not hold",
    "tiller selector train focus ": "needs rows that the repository does not hold",
    "python packaging/effort_priors.py": "needs rows that the repository does not hold",
    "python packaging/benchmarks/labelled_sets.py": "needs rows and clones that are not here",
    "tiller selector train tool-review rows/": "needs the rows that labelled_sets.py writes",
}
COMMANDS = manual.commands()
EVERY = [command for commands in COMMANDS.values() for command in commands]


@pytest.mark.parametrize("section", COMMANDS)
def test_the_commands_of_a_section_run(section, home, shared_models, tmp_path):
    reader = Reader(home, tmp_path.resolve())
    with reader.running:
        after = section in SCENES and SCENES[section](reader)
        for command in COMMANDS[section]:
            if not command.startswith(tuple(ONLY_PARSED)):
                reader.type(command)
                if after:
                    after(command)


def test_the_parser_takes_every_command():
    app = build_app()
    for command in filter(manual.calls_tiller, EVERY):
        app.parse_args(manual.arguments(command), exit_on_error=False)


def test_each_scene_has_its_section():
    assert set(SCENES) - set(COMMANDS) == set()


def test_each_reason_not_to_run_is_still_needed():
    assert [start for start in ONLY_PARSED if not any(c.startswith(start) for c in EVERY)] == []


def test_commands_in_the_prose_have_those_names_and_options():
    app, wrong = build_app(), []
    for name, page in manual.PAGES.items():
        for span in (span for span in manual.code_spans(page) if span.startswith("tiller ")):
            words = [word for word in span.split()[1:] if word not in ("--help", "--version")]
            _, apps, rest = app.parse_commands(words)
            command, options = apps[-1], {"--help", "--version"}
            if command.default_command:
                options.update(*(a.names for a in command.assemble_argument_collection()))
            is_group = any(not child.startswith("-") for child in command)
            if (is_group and rest and rest[0][0].islower()) or (
                set(re.findall(r"--[a-z-]+", span)) - options
            ):
                wrong.append((name, span))
    assert wrong == []
