"""The features of each family that uses the linear head."""

import math
import re

from msgspec.structs import replace

from tiller.model.selector import Query
from tiller.teams.families import OWN_ROLE
from tiller_selectors.heads.linear import (
    Features,
    LinearHead,
    for_each_label,
    meaning,
    nearness,
    size,
    words,
)
from tiller_selectors.minilm import Encoder

ROUTINE_FLOOR = 0.85  # a wrongly batched action costs five times what a right one saves

_FILE_KINDS = {
    "document": "pdf doc docx odt rtf ppt pptx epub csv tsv xls xlsx ods",
    "picture or sound": "png jpg jpeg gif webp svg heic mp4 mov webm mp3 wav",
    "archive": "zip gz tgz xz tar dmg pkg apk ipa",
    "page": "html md txt",
}

SPOKEN_WORDS = 24  # of a command, to embed

_SPOKEN = re.compile(r"[A-Za-z]+|[|~]")
_COMMAND = re.compile(r"""(?:"[^"]*"|'[^']*'|<<.*|\\.|[^;&\n]|(?<!&)&(?!&))+""", re.DOTALL)


class BrowserActionHead(LinearHead):
    """A prefix of a batch scores the sum of its actions, so one risky action outweighs the rest."""

    file = "browser-action.json"

    @staticmethod
    def describe(query: Query, encoder: Encoder) -> list[Features]:
        lengths = [candidate.facts["length"] for candidate in query.candidates]
        sums: list[Features] = [{}]
        for action in query.state["actions"][: max(lengths)]:
            own = meaning("action", action, encoder) | {action.split()[0]: 1, "": 1}
            sums.append(sums[-1] | {n: value + sums[-1].get(n, 0) for n, value in own.items()})
        return [sums[length] for length in lengths]

    def probabilities(self, query: Query) -> dict[str, float]:
        """The longest prefix that is surely routine also gets the shares of longer prefixes."""
        shares = super().probabilities(query)
        carried = 0.0
        for id in reversed(shares):
            carried += shares[id]
            if carried >= ROUTINE_FLOOR:
                return shares | {id: min(carried, 1)}
            shares[id] = 0
        return shares


class ContextCompactionHead(LinearHead):
    """Uses a step's age and shared words. Many steps are scored at once, so it embeds nothing."""

    file = "context-compaction.json"

    @staticmethod
    def describe(query: Query, encoder: Encoder) -> list[Features]:
        state = query.state
        call = words("", state["call"]).keys()
        features = size("age", state["age"]) | words("call", state["call"])
        features[f"stale {state['is_stale']}, named {state['is_named']}"] = 1
        for field, text in [("task", state["task"]), ("latest", " ".join(state["latest"]))]:
            features[f"in {field}"] = 2 * len(call & words("", text).keys()) / max(len(call), 1)
        return for_each_label(query, features)


class DesktopActionHead(LinearHead):
    """Uses the kind of each new file, and the words of the task."""

    file = "desktop-action.json"

    @staticmethod
    def describe(query: Query, encoder: Encoder) -> list[Features]:
        state = query.state
        turn = {"": 1, "changed others": state["files_changed"] > 0} | words("task", state["task"])
        menu = []
        for candidate in query.candidates:
            if candidate.label.startswith("Reveal"):
                kind = f"a file of kind {_file_kind(candidate.summary)}"
                menu.append({f"Reveal: {n}": v for n, v in turn.items()} | {kind: 2})
            else:
                menu.append({f"{candidate.label}: {n}": v for n, v in turn.items()})
        return menu


def _file_kind(summary: str) -> str:
    """The summary ends with the file's path."""
    suffix = summary.rpartition(".")[2].lower()
    return next(
        (kind for kind, suffixes in _FILE_KINDS.items() if suffix in suffixes.split()), "other"
    )


class LanePlanningHead(LinearHead):
    """Uses similarity, keywords, and what it has learned of each shipped role."""

    file = "lane-planning.json"

    @staticmethod
    def describe(query: Query, encoder: Encoder) -> list[Features]:
        menu = [
            near | {"keywords": math.log1p(candidate.facts["keywords"])}
            for candidate, near in zip(query.candidates, nearness(query, encoder), strict=True)
        ]
        nearest = max(features["near"] for features in menu)
        for candidate, features in zip(query.candidates, menu, strict=True):
            is_likely = features["keywords"] or features["near"] == nearest
            if is_likely and candidate.label == OWN_ROLE:
                return menu  # it has learned nothing of this role, so the others get no help
        learned = for_each_label(query, meaning("task", query.state["task"], encoder))
        return [features | more for features, more in zip(menu, learned, strict=True)]


class TeamSelectionHead(LanePlanningHead):
    """The same features as for a lane, with weights of its own."""

    file = "team-selection.json"


class LoopControlHead(LinearHead):
    """Uses how the latest step ended, and why the host is asking."""

    file = "loop-control.json"

    @staticmethod
    def describe(query: Query, encoder: Encoder) -> list[Features]:
        state = query.state
        recent = state["recent"] or [""]
        features = meaning("ending", recent[-1].rpartition("→")[2], encoder)
        features |= size("idle", state["idle_steps"]) | {"budget": state["budget_used"]}
        features["failed"] = sum("→ failed" in line for line in recent) / len(recent)
        return for_each_label(query, features)


class OutputGuardrailHead(LinearHead):
    """Uses the answer's words and meaning, and the turn's facts."""

    file = "output-guardrail.json"

    @staticmethod
    def describe(query: Query, encoder: Encoder) -> list[Features]:
        state = query.state
        features = words("answer", state["answer"]) | meaning("answer", state["answer"], encoder)
        features[f"tests {state['tests']}, changed {state['files_changed'] > 0}"] = 1
        return for_each_label(query, features | dict.fromkeys(state["flaws"], 1))


class SkillToolSelectionHead(LinearHead):
    """Uses each description's similarity to the task, and its place in the host's order."""

    file = "skill-tool-selection.json"

    @staticmethod
    def describe(query: Query, encoder: Encoder) -> list[Features]:
        if not all("place" in candidate.facts for candidate in query.candidates):
            raise LookupError("the menu is not in the host's order")
        return nearness(query, encoder)


class TaskStrategyHead(LinearHead):
    """Uses the prompt's meaning, words and length."""

    file = "task-strategy.json"

    @staticmethod
    def describe(query: Query, encoder: Encoder) -> list[Features]:
        task = query.state["task"]
        features = meaning("task", task, encoder) | words("task", task)
        return for_each_label(query, features | size("length", len(task)))


class ToolReviewHead(LinearHead):
    """Uses a command's words, and their meaning, which carries over to programs it has not seen."""

    file = "tool-review.json"

    @staticmethod
    def describe(query: Query, encoder: Encoder) -> list[Features]:
        call = query.state["call"]
        menu = for_each_label(query, words("call", call))
        spoken = " ".join(_SPOKEN.findall(call)[:SPOKEN_WORDS])
        for candidate, features in zip(query.candidates, menu, strict=True):
            if candidate.label == "Concerning":
                features |= meaning("call", spoken, encoder)
        return menu

    def probabilities(self, query: Query) -> dict[str, float]:
        """Those of the least benign command, so that a long line cannot hide one."""
        call = query.state.get("call")
        benign = next((each.id for each in query.candidates if each.label == "Benign"), None)
        if not (benign and isinstance(call, str)):
            return {}
        judge = super().probabilities
        judged = (judge(replace(query, state={"call": each})) for each in commands_in(call))
        return min(judged, key=lambda shares: shares.get(benign, 1), default={})


def commands_in(line: str) -> list[str]:
    """A pipeline, a quoted text and a here-document each stay whole. The line may be cut short."""
    return list(dict.fromkeys(filter(None, map(str.strip, _COMMAND.findall(line)))))


HEADS: dict[str, type[LinearHead]] = {
    head.file.removesuffix(".json"): head
    for head in (
        BrowserActionHead,
        ContextCompactionHead,
        DesktopActionHead,
        LanePlanningHead,
        TeamSelectionHead,
        LoopControlHead,
        OutputGuardrailHead,
        SkillToolSelectionHead,
        TaskStrategyHead,
        ToolReviewHead,
    )
}
