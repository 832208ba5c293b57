"""docs/limits.md says what the code does."""

import re
from importlib import import_module
from pathlib import Path

import msgspec

from tiller.conversation.attachments import MAX_BYTES
from tiller.decisions.policy import shipped_rules
from tiller_app.callers_menu import Offered

PAGE = Path(__file__).parents[2] / "docs/limits.md"
UNITS = {"": 1, " MB": 10**6, " MiB": 1 << 20}
# How each row starts, and where its numbers are set: a module, then names in it.
ROWS = """
A prompt: tiller.conversation.prompts MAX_PROMPT
Lanes: tiller.teams.strategy MAX_LANES
Attachments: tiller.conversation.attachments MAX_COPIES MAX_TOTAL
`@` mentions: tiller.conversation.mentions MAX_MENTIONS
`@` search: tiller.conversation.file_search MAX_FILES tiller.workspace.file_list WALKING_SECONDS
A search: tiller.store.search MAX_WORDS
An API key: tiller.keys MAX_LENGTH
Settings: tiller.settings.documents MAX_BYTES
A TOML key: tiller.settings.documents MAX_KEY_PARTS
Nesting of TOML: tiller.nesting MAX_NESTING
A role: tiller.teams.roles MAX_BYTES
A `SKILL.md`: tiller.skills.skill_file MAX_BYTES MAX_FRONTMATTER MAX_BRACKETS
Folders searched: tiller.skills.catalog MAX_FOLDERS MAX_DEPTH
A skill that: tiller_providers.builtin.tools.skill MAX_FILES MAX_COPIED
Tasks of a suite: tiller_app.compare.suite MAX_TASKS tiller_app.cli.compare MAX_REPEATS
A suite's `folder`: tiller_app.compare.starts MAX_FOLDER_FILES MAX_FOLDER_BYTES
A suite's `patch`: tiller_app.compare.origins MAX_NAMES tiller_app.compare.starts MAX_PATCH_BYTES
A file of rows: tiller_selectors.rows MAX_BYTES MAX_LINES MAX_LINE_BYTES
Labelled rows: tiller_selectors.training.linear MAX_ROWS
A question: tiller_app.cli.decide MAX_INPUT_BYTES tiller_app.callers_menu MAX_CANDIDATES
The state: tiller.decisions.state MAX_TEXT MAX_ITEMS MAX_DEPTH
A hosted: tiller_selectors.hosted.endpoint MAX_REQUEST_BYTES .selector MAX_REPLY_BYTES
A request to: tiller_selectors.hosted.server MAX_BODY_BYTES MAX_QUESTIONS
An ACP message: tiller_providers.acp.framing MAX_MESSAGE_BYTES MAX_BRACKETS
What an agent: tiller_providers.acp.turn MAX_SAID
Nesting of JSON: tiller.nesting MAX_NESTING
Requests that: tiller_providers.acp.connection MAX_OPEN_REQUESTS
Output that: tiller_app.acp_server.stdio MAX_UNREAD_BYTES
MCP servers: tiller_app.acp_server.content MAX_SERVERS
Silence: tiller_providers.acp.session HANDSHAKE_SECONDS
A tool call's: tiller_providers.acp.tool_calls MAX_OUTPUT
A diff in: tiller_providers.acp.tool_calls MAX_DIFF
A form: tiller_providers.acp.elicitation MAX_FIELDS MAX_OPTIONS
An agent's slash: tiller_providers.acp.prompts MAX_COMMANDS
A Markdown table: tiller_app.window.rows.markup MAX_COLUMNS
A model's reply: tiller_providers.builtin.models.requests MAX_REPLY
A tool's result: tiller_providers.builtin.models.connection MAX_TEXT
A command's output: tiller.permissions.shell MAX_OUTPUT
A glob: tiller_providers.builtin.tools.ripgrep MAX_ALTERNATIVES
Starting: tiller_providers.mcp.server START_SECONDS
An MCP message: tiller_providers.mcp.links MAX_MESSAGE_BYTES
Lines in a row: tiller_providers.mcp.links MAX_UNASKED
Tools of one: tiller_providers.mcp.server MAX_TOOLS
A tool's description: tiller_providers.mcp.hub MAX_DESCRIPTION MAX_SCHEMA_BYTES
A command line: tiller.permissions.syntax MAX_BYTES MAX_PIPES .script MAX_PARTS MAX_WRAPPING
Its syntax: tiller.permissions.syntax MAX_NODES MAX_DEPTH MAX_SECONDS
Folders of a workspace: tiller.permissions.confinement MAX_FOLDERS
Secrets: tiller.permissions.bubblewrap MAX_MOUNTS
A file read: tiller.workspace.text_files MAX_BYTES
A file in a checkpoint: tiller.workspace.shadow MAX_FILE_BYTES
New content: tiller.workspace.snapshot MAX_NEW_BYTES
One checkpoint: tiller.workspace.snapshot MAX_FILES .shadow MAX_SECONDS
The diff of: tiller.workspace.differences MAX_PATCH_BYTES
An untracked: tiller.worktrees.creation MAX_UNTRACKED_BYTES
A task file: tiller.contracts.catalog MAX_FILE .runs MAX_INPUTS
Its tools: tiller.contracts.loader MAX_TOOLS .worker MAX_CANDIDATES
Its state: tiller.contracts.worker MAX_STATE tiller.processes.worker MAX_MESSAGE
Python that: tiller.diagnosis.repository.revision MAX_BYTES MAX_FILE_BYTES
A page of: tiller.diagnosis.service.reader MAX_BYTES .pages MAX_LINKS .reader MAX_REDIRECTS
Records of: tiller.diagnosis.service.survey MAX_RECORDS .records MAX_ADDRESS
"""


def values(words):
    """A module that starts with a dot lies beside the one before it."""
    module = None
    for word in words.split():
        if "." in word:
            module = import_module(word, module and module.__package__)
        else:
            yield getattr(module, word)


def in_the_code():
    families = shipped_rules().families
    menus = [families[name].bounds.max_candidates for name in ("choice", "route")]
    id, summary = msgspec.inspect.type_info(Offered).fields[:2]
    rows = (line.split(": ") for line in ROWS.strip().splitlines())
    return {start: [*values(words)] for start, words in rows} | {
        "An attached": [MAX_BYTES[kind] for kind in ("image", "pdf", "text")],
        "A candidate's": [id.type.max_length, summary.type.max_length],
        "The menu": [*menus, *values("tiller_selectors.backends.laya MAX_CANDIDATES")],
    }


def test_every_number_on_the_page_is_the_codes():
    code, stated = in_the_code(), {}
    for what, limit in re.findall(r"(?m)^\| (?!what |-)(.+?) \| (.+?) \|", PAGE.read_text()):
        start = next((start for start in code if what.startswith(start)), what)
        numbers = re.findall(r"(\d[\d,]*(?:\.\d+)?)( Mi?B|)", limit)
        assert start not in stated
        stated[start] = [float(number.replace(",", "")) * UNITS[unit] for number, unit in numbers]
    assert stated == code
