"""The difficulty head on prompts that it has not seen, beside three rules that need no model."""

import re
import time
from collections.abc import Callable, Iterator
from statistics import fmean, median

import numpy as np
from measure import DATA, ROOT, Row
from selector_rig import scratch_home

from tiller.store.heads import SHIPPED
from tiller_selectors import weights
from tiller_selectors.backends.encoder import WEIGHTS
from tiller_selectors.heads.difficulty import MAX_CHARACTERS, Difficulty, Head, excerpt, ngrams
from tiller_selectors.minilm import Encoder
from tiller_selectors.rows import read_rows
from tiller_selectors.scoring import calibration_error, softmax
from tiller_selectors.training.difficulty import UNREAD, Prompt, fit, read_prompts

SETS = ROOT / "packaging/sets/difficulty"
TARGETS = {"quick": (0.8, 1), "ordinary": (0, 0.1), "hard": (0, 0.025)}  # shares called quick
KEYWORDS = re.compile(
    r"\b(typo|rename|bump|comment|spell\w*|label|colou?r|commit|delete|remove|version|default"
    r"|where|which|what's)\b",
    re.IGNORECASE,
)

Rule = Callable[[str], bool]  # whether it calls a prompt quick
LONG_STEPS = 15


def plain_rules(train: list[Prompt]) -> dict[str, Rule]:
    """Length is cut where the training prompts keep to the limits. N-grams are fitted alike."""
    sizes = {level: [len(p.text.encode()) for p in train if p.label == level] for level in TARGETS}
    shortest = min(np.quantile(sizes[level], TARGETS[level][1]) for level in ("ordinary", "hard"))
    fitted = fit(train, [ngrams(excerpt(p.text)) for p in train], np.ones((len(train), 1)))

    def by_ngrams(text: str) -> bool:
        places, values = fitted.vocabulary.vector(ngrams(excerpt(text)))
        quick, ordinary, hard, unclear = softmax(values @ fitted.ngrams[places] + fitted.dense[0])
        level = Difficulty(quick, ordinary + unclear, hard).level
        return level == "quick" and len(text) <= MAX_CHARACTERS

    return {
        "length": lambda text: len(text.encode()) < shortest,
        "keywords": lambda text: bool(KEYWORDS.search(text)),
        "n-grams alone": by_ngrams,
    }


def labelled_turns() -> dict[str, dict[str, list[str]]]:
    """Recorded prompts by level. Only a task's first prompt can be sent to low effort."""
    files = (DATA / f"focus/{split}.jsonl.gz" for split in ("train", "dev"))
    turns = {turn["id"]: turn for file in files for turn in read_rows(file, dict)}
    found = {when: {level: [] for level in TARGETS} for when in ("first", "later")}
    for mark, id in map(str.split, (SETS / "recorded.txt").read_text().splitlines()):
        for level, texts in found["later" if turns[id]["turn"] else "first"].items():
            if level.startswith(mark):
                texts.append(turns[id]["task"])
    return found


def real_prompts() -> dict[str, list[str]]:
    issues, features, turns = (
        list(read_rows(DATA / name / "dev.jsonl.gz", dict)) for name in ("route", "ladder", "focus")
    )
    typed = [turn for turn in turns if turn["kind"] == "interactive"]
    return {
        "SWE-bench issues": [row["task"] for row in issues],
        "DeepSWE tasks": [row["task"] for row in features],
        "typed prompts that took up to 3 steps": [t["task"] for t in typed if len(t["steps"]) <= 3],
        f"typed prompts that took {LONG_STEPS} steps or more": [
            turn["task"] for turn in typed if len(turn["steps"]) >= LONG_STEPS
        ],
    }


def run() -> Iterator[Row]:
    with scratch_home():
        head = Head(SHIPPED, Encoder(weights.ensure(WEIGHTS)))
    rules, test = plain_rules(read_prompts(SETS / "train")), read_prompts(SETS / "test")

    def called_quick(what: str, texts: list[str], limits: tuple[float, float] | None = None) -> Row:
        answers = [head.read(text) for text in texts]
        share = fmean(answer is not None and answer.level == "quick" for answer in answers)
        others = ", ".join(f"{name} {fmean(map(rule, texts)):.1%}" for name, rule in rules.items())
        return Row(
            f"Difficulty: called quick, of {len(texts)} {what}",
            f"{limits[0]:.1%} to {limits[1]:.1%}" if limits else "",
            f"{share:.1%}, abstains on {answers.count(None)} ({others})",
            bool(limits[0] <= share <= limits[1]) if limits else None,
        )

    known = [prompt for prompt in test if prompt.language != UNREAD]
    for level, limits in TARGETS.items():
        prompts = [prompt for prompt in known if prompt.label == level]
        yield called_quick(f"{level} prompts", [prompt.text for prompt in prompts], limits)
        yield called_quick("in English", [p.text for p in prompts if p.language == "en"])
        yield called_quick("in other languages", [p.text for p in prompts if p.language != "en"])
    typed = read_prompts(SETS / "typed")
    for level, limits in TARGETS.items():
        texts = [prompt.text for prompt in typed if prompt.label == level]
        yield called_quick(f"{level} prompts written in haste", texts, limits)
    unread = [prompt.text for prompt in test if prompt.language == UNREAD]
    yield called_quick("prompts in unknown languages", unread, (0, 0))
    if DATA.is_dir():
        for when, levels in labelled_turns().items():
            for level, texts in levels.items():
                limits = TARGETS[level] if when == "first" else None
                yield called_quick(f"real {level} prompts, {when} in a task", texts, limits)
        yield from (called_quick(what, texts) for what, texts in real_prompts().items())

    answered = [(answer, p.label) for p in known if (answer := head.read(p.text))]
    right = fmean(answer.level == label for answer, label in answered)
    error = calibration_error([(max(a), getattr(a, label) == max(a)) for a, label in answered])
    yield Row("Difficulty: right level, calibration error", "", f"{right:.1%}, {error:.3f}", None)

    texts = [prompt.text for prompt in known if prompt.language == "en"]
    for what, timed in (("typical", texts), ("very long", [" ".join(texts) * 10] * 30)):
        taken = median(_milliseconds(head, text) for text in timed)
        yield Row(f"Difficulty: a {what} prompt, warm", "30 ms", f"{taken:.1f} ms", taken < 30)


def _milliseconds(head: Head, text: str) -> float:
    began = time.perf_counter()
    head.read(text)
    return (time.perf_counter() - began) * 1000
