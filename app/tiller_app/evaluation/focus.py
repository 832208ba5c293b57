"""Plays recorded turns step by step, each step through the real focus decision."""

from pathlib import Path
from statistics import fmean

from tiller.decide.service import DecisionContext
from tiller.host.decisions import scoring_service
from tiller.model.selector import Selector
from tiller_app.evaluation.scores import figures, judge, prediction_writer
from tiller_selectors.rows import FocusRow, read_rows


async def evaluate(file: Path, selector: Selector, predictions: Path | None) -> dict[str, float]:
    """The baseline repeats the last step. A step is refused if the applied bundle lacks it."""
    rows = list(read_rows(file, FocusRow))
    service = scoring_service(selector)
    policy = service.policy().families["focus"]
    bundles = {focus: set(tools) for focus, tools in policy.bundles.items()}
    judged, answered_early = [], []
    refused: list[bool] = []
    refused_turns = 0
    with prediction_writer(predictions) as write:
        for row in rows:
            occasion, start = DecisionContext("local"), len(refused)
            for index, family, truth in row.decisions():
                receipt = await service.decide(family, occasion)
                applied = receipt.applied
                write(
                    {
                        "id": row.id,
                        "step": index,
                        "choice": receipt.choice,
                        "probabilities": dict.fromkeys(bundles, 0.0) | receipt.probabilities,
                        "applied": applied,
                    }
                )
                baseline = row.steps[index - 1].focus if index else "inspect"
                judged.append(judge(receipt, truth, baseline))
                refused.append(applied is not None and not bundles[truth] <= bundles[applied])
                answered_early.append(applied == "answer" != truth)
            refused_turns += any(refused[start:])
        result = figures(judged)
    return result | {
        "refused": fmean(refused),
        "turns_with_a_refusal": refused_turns / len(rows),
        "answers_forced_early": sum(answered_early),
    }
