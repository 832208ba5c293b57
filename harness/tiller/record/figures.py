"""The sections of Insights on decisions, latency, calibration, usage and cost."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Any, Literal

import msgspec
from msgspec import Struct

from tiller.base.formatting import duration, money, sentence_case
from tiller.decide.receipt_text import FALLBACK_CHOOSERS
from tiller.model.enums import AGREED
from tiller.model.receipt import Kind
from tiller.store.index import CONFIDENCE_BANDS, LATENCY_EDGES
from tiller.store.queries import NONE, Count, split, total
from tiller.store.receipts import EFFORT_KEPT, MODEL_CHOSEN, ReceiptStore, Tally

SectionName = Literal[
    "decisions",
    "deciders",
    "days",
    "latency",
    "selector_usage",
    "worker_usage",
    "tasks",
    "routes",
    "calibration",
    "menu_rules",
    "permission_rules",
    "approvers",
]


class Figure(Struct):
    cells: list[str]  # one for each heading
    values: dict[str, Any]  # the same for --json; None is unknown
    behind: dict[str, Any]  # the fields of a ReceiptFilter that find its entries
    size: float = 0  # of its bar


class Section(Struct):
    name: SectionName
    title: str
    headings: tuple[str, ...]
    figures: list[Figure]
    note: str = ""
    kind: Kind = "receipt"  # of the entries behind it
    text_columns: int = 1  # how many of the first cells are text, not numbers


def share(part: float, whole: float) -> str:
    if part and part * 100 < whole:
        return "<1%"
    return f"{part / whole:.0%}" if whole else "–"


def sum_text(known: str | None, unknown: int) -> str:
    """A sum, with the number of parts that were not reported."""
    if known is None:
        return "unknown" if unknown else "–"
    return f"{known} + {unknown:,} unknown" if unknown else known


def cost_text(known: float | None, unknown: int, *, estimated: bool = False) -> str:
    return sum_text(None if known is None else money(known, estimated=estimated), unknown)


MIN_JUDGED = 30  # the fewest judged picks for which a rate is shown


def decisions(tallies: list[Tally]) -> Section:
    figures = [
        Figure(
            [
                sentence_case(t.family),
                sentence_case(t.status),
                f"{t.count:,}",
                f"{t.applied_by_selector:,}",
                duration(t.mean_latency_ms and t.mean_latency_ms / 1000, "–"),
                cost_text(t.cost, t.unknown_cost),
            ],
            msgspec.structs.asdict(t),
            {"family": t.family, "status": t.status},
            t.count,
        )
        for t in tallies
    ]
    headings = ("Family", "Status", "Count", "By the selector", "Mean time", "Selector cost")
    return Section("decisions", "Decisions", headings, figures, text_columns=2)


def deciders(counts: Sequence[Count]) -> Section:
    whole, figures = total(counts).count, []
    for key, alike in split(counts, "source", "status", "reason", "fallback_by"):
        chooser = FALLBACK_CHOOSERS.get(key.pop("fallback_by"))
        who, why = sentence_case(key["status"]), key["reason"]
        if key["source"] == AGREED:
            who = "Selector agreed"
        elif key["source"] != "fallback":
            who = "Selector" if key["source"] == "selector" else "Pinned"
        elif key["status"] == "selected":
            who, why = "Only observed", "The pick was recorded, and the fallback was used."
            if chooser:
                why = f"{why.removesuffix('.')}: {chooser.lower()}."
        cells = [who, why, f"{alike.count:,}", share(alike.count, whole)]
        figures.append(Figure(cells, key | {"count": alike.count}, key, alike.count))
    figures.sort(key=lambda figure: (figure.values["source"] != "selector", -figure.size))
    note = "The selector is credited only where its pick was used and was not the fallback."
    headings = ("Who, or kind of fallback", "Why", "Count", "Share")
    return Section("deciders", "Who decided", headings, figures, note, text_columns=2)


def latency(counts: Sequence[Count]) -> Section:
    edges, whole = (0, *LATENCY_EDGES, None), total(counts)
    by_band, figures = {each.band: each.count for each in counts}, []
    for band in range(len(edges) - 1) if counts else ():
        low, high, count = edges[band], edges[band + 1], by_band.get(band, 0)
        name = f"{low}–{high} ms" if high else f"over {low} ms"
        values = {"from_ms": low, "below_ms": high, "count": count}
        figures.append(Figure([name, f"{count:,}"], values, {"latency_band": band}, count))
    note = ""
    if counts:
        running = list(zip(accumulate(figure.size for figure in figures), figures, strict=True))
        median, slow = (
            next(figure.cells[0] for reached, figure in running if reached >= whole.count * part)
            for part in (0.5, 0.95)
        )
        mean = duration(whole.ms / whole.count / 1000)
        note = f"Mean {mean}. Median {median}. 95th percentile {slow}."
    return Section("latency", "Selector latency", ("Took", "Calls"), figures, note)


def calibration(counts: Sequence[Count]) -> Section:
    note = (
        "A focus is judged by the step that followed, which an applied focus also steers. "
        "A route is judged by its check, though its confidence is in being the best pick."
    )
    headings = ("Family", "Confidence", "Judged", "Mean confidence", "Borne out")
    return Section(
        "calibration", "Calibration", headings, list(_bands(counts)), note, text_columns=2
    )


def _bands(counts: Sequence[Count]) -> Iterator[Figure]:
    width = 100 // CONFIDENCE_BANDS
    for each in counts:
        is_enough = each.count >= MIN_JUDGED
        cells = [
            sentence_case(each.family),
            f"{each.band * width}–{(each.band + 1) * width}%",
            f"{each.count:,}",
            share(each.confidence, each.count),
            share(each.hits, each.count) if is_enough else f"{each.hits}, too few to say",
        ]
        values = {
            "family": each.family,
            "from_confidence": each.band / CONFIDENCE_BANDS,
            "judged": each.count,
            "mean_confidence": round(each.confidence / each.count, 4),
            "borne_out": each.hits,
            "enough": is_enough,
        }
        yield Figure(cells, values, {"family": each.family, "confidence_band": each.band})


_USAGE = ("Time", "Tokens in", "Tokens out", "Cost")


def selector_usage(counts: Sequence[Count]) -> Section:
    figures = []
    for key, alike in split([each for each in counts if each.asked], "decider"):
        model = key["decider"]
        behind = {"asked": True, "decider": model or NONE}
        figures.append(_usage(model or "No answer came", {"model": model}, "calls", alike, behind))
        if not model:  # a call that timed out may still have been billed
            figures[-1].cells[-3:] = ["unknown"] * 3
            figures[-1].values |= dict.fromkeys(("input_tokens", "output_tokens"))
            figures[-1].values |= dict.fromkeys(("unknown_tokens", "unknown_cost"), alike.count)
    return Section("selector_usage", "Selector usage", ("Model", "Calls", *_USAGE), figures)


def worker_usage(counts: Sequence[Count]) -> Section:
    figures = [
        _usage(
            each.applied or "No route",
            {"route": each.applied},
            "turns",
            each,
            {"applied": each.applied or NONE},
        )
        for each in counts
    ]
    note = "A turn counts under the route that ended it."
    headings = ("Route", "Turns", *_USAGE)
    return Section("worker_usage", "Worker usage", headings, figures, note, "turn")


def tasks(store: ReceiptStore, ids: Sequence[str], count: int) -> Section:
    figures = []
    for id in ids:
        task = store.task_totals(id)
        known = (task["worker_cost"] or 0) + (task["selector_cost"] or 0)
        has_cost = bool(known) or task["unknown_cost"] < task["turns"]
        task["cost"] = None if task["unknown_cost"] else round(known, 9)
        task["cost_estimated"] = is_guess = bool(task["cost_estimated"])
        seconds = None if task["seconds"] is None else duration(task["seconds"])
        cells = [
            id,
            str(task["turns"]),
            sum_text(seconds, task["unknown_time"]),
            duration(task["selector_seconds"]),
            duration(task["wait_seconds"]),
            cost_text(known if has_cost else None, task["unknown_cost"], estimated=is_guess),
        ]
        figures.append(Figure(cells, task, {"task": id}, task["seconds"] or 0))
    note = "Each over all its turns, with the selector's share."
    note += f" The latest {len(ids):,} of {count:,}." if len(ids) < count else ""
    headings = ("Task", "Turns", "Total time", "Selector time", "Waited", "Total cost")
    return Section("tasks", "Tasks", headings, figures, note)


def _has_placed_a_task(count: Count) -> bool:
    if count.family == "model-routing":
        return count.source in ("selector", AGREED)
    return count.family == "route" and count.outcome not in (MODEL_CHOSEN, EFFORT_KEPT)


def routes(counts: Sequence[Count], estimated: set[str]) -> Section:
    ran = [each for each in counts if each.applied and _has_placed_a_task(each)]
    figures = []
    for key, alike in split(ran, "applied"):
        own = [each for each in ran if each.applied == key["applied"]]
        ended = Counter[str | None]()
        for each in own:
            # After an escalation a failed check has no verdict, but it is still shown as failed.
            verdict = "failed" if each.outcome == "check failed" else each.verdict
            ended[verdict] += each.count if each.outcome else 0
        numbers = {
            "chosen": alike.count,
            "by_selector": total([each for each in own if each.source == "selector"]).count,
            "passed": ended["passed"],
            "failed": ended["failed"],
            "unchecked": ended[None],
        }
        mean = round(alike.worker_cost / alike.worker_costed, 9) if alike.worker_costed else None
        cost = money(mean, estimated=key["applied"] in estimated)
        cost += f" ({alike.worker_costed:,} known)" if 0 < alike.worker_costed < alike.count else ""
        values = {"route": key["applied"], **numbers, "mean_cost": mean}
        cells = [key["applied"], *(f"{number:,}" for number in numbers.values()), cost]
        values["cost_estimated"] = key["applied"] in estimated
        values["costed"] = alike.worker_costed
        families = {each.family for each in own}
        key |= {"family": families.pop()} if len(families) == 1 else {}
        figures.append(Figure(cells, values, key, alike.count))
    figures.sort(key=lambda figure: -figure.size)
    note = "Failed is a failed check, an agent's error or an overrule. Unchecked is no pass."
    headings = ("Route", "Chosen", "By the selector", "Passed", "Failed", "Unchecked", "Mean cost")
    return Section("routes", "Routes", headings, figures, note)


def _usage(
    name: str, values: dict[str, Any], unit: str, count: Count, behind: dict[str, Any]
) -> Figure:
    has_tokens = count.untokened < count.count
    tokens = {
        "input_tokens": count.input_tokens or (0 if has_tokens else None),
        "output_tokens": count.output_tokens or (0 if has_tokens else None),
    }
    values |= {unit: count.count, "seconds": round(count.ms / 1000, 3), **tokens}
    values |= {"unknown_tokens": count.untokened}
    values |= {"cost": count.known_cost, "unknown_cost": count.uncosted}
    cells = [name, f"{count.count:,}", duration(count.ms / 1000)]
    cells += [
        "unknown" if known is None else f"{'≥ ' if count.untokened else ''}{known:,}"
        for known in tokens.values()
    ]
    return Figure(
        [*cells, cost_text(count.known_cost, count.uncosted)], values, behind, count.count
    )
