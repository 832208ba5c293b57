"""Whether a selector's answer may be acted on."""

from collections.abc import Collection

from msgspec import Struct

from tiller.decide.policy import Thresholds
from tiller.model.enums import DecisionStatus
from tiller.model.receipt import Check
from tiller.model.selector import ABSTAIN, Answer

TOLERANCE = 0.01
ROUNDING = 0.005  # services may round each probability to two decimals
MAX_SUM_ERROR = 0.1
MAX_DECIMALS = 8


class Gated(Struct):
    status: DecisionStatus
    reason: str
    checks: list[Check]
    choice: str | None = None
    probabilities: dict[str, float] = {}


def gate(
    answer: Answer, ids: dict[str, str], thresholds: Thresholds, bundles: dict[str, list[str]]
) -> Gated:
    """`ids` maps the opaque ids that the selector saw to the host's own."""
    if flaw := flaw_in(answer, ids):
        return Gated("rejected", f"The selector's answer {flaw}.", [Check("Well formed", False)])
    probabilities = {ids[id]: round(answer.probabilities[id], 4) for id in ids}
    if answer.choice is None:
        return Gated("abstained", "The selector could not choose.", [], None, probabilities)
    choice = ids[answer.choice]
    probability = answer.probabilities[answer.choice]
    margin = probability - max(p for id, p in answer.probabilities.items() if id != answer.choice)
    checks = [
        Check("On the menu", True),
        _at_least(
            "Probability", probability, thresholds.by_choice.get(choice, thresholds.probability)
        ),
        _at_least("Margin", margin, thresholds.margin),
    ]
    if thresholds.fit and probabilities.keys() <= bundles.keys():
        fit = sum(p for id, p in probabilities.items() if {*bundles[id]} <= {*bundles[choice]})
        checks.append(_at_least("Fit", fit, thresholds.fit))
    if all(check.passed for check in checks):
        return Gated("selected", "The pick passed every check.", checks, choice, probabilities)
    return Gated(
        "below_threshold", "The selector was not sure enough.", checks, choice, probabilities
    )


def flaw_in(answer: Answer, ids: Collection[str]) -> str | None:
    given = answer.probabilities
    if answer.choice is not None and answer.choice not in ids:
        return "named something that is not on the menu"
    if given.keys() - {*ids, ABSTAIN}:
        return "gave a probability for something that is not on the menu"
    if set(ids) - given.keys():
        return "lacked a probability for a candidate"
    if not all(isinstance(p, int | float) and 0 <= p <= 1 for p in given.values()):  # NaN too
        return "had a probability that is no number from 0 to 1"
    if abs(sum(given.values()) - 1) > min(TOLERANCE + ROUNDING * len(given), MAX_SUM_ERROR):
        return "had probabilities that do not sum to 1"
    if given.get(answer.choice or ABSTAIN, 1) < max(given.values()) - TOLERANCE:
        return "chose something other than its most probable option"
    return None


def _at_least(name: str, value: float, floor: float) -> Check:
    """Uses enough decimals to show the floor exactly, and for the comparison to look right."""
    passed = value >= floor
    fitting = (n for n in range(2, MAX_DECIMALS) if round(floor, n) == floor)
    places = next((n for n in fitting if (round(value, n) >= floor) == passed), MAX_DECIMALS)
    return Check(f"{name} {value:.{places}f} {'≥' if passed else '<'} {floor:.{places}f}", passed)
