"""Reads an order for several agents out of a prompt: how many, and the job of each.

An order opens a sentence or a clause, and is addressed to Tiller. That is what tells it from a
sentence about a program that has agents.
"""

import re

from msgspec import Struct

_NUMBERS = ["two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"]
_COUNT = rf"(?P<count>\d{{1,3}}|{'|'.join(_NUMBERS)})"
_AGENT = r"(?:(?:sub-?)?agent|reviewer|lane)"
_KIND = r"(?:(?!user\b)[\w-]{1,30} )?"  # "a security agent"
_OPENING = (
    r"(?:^[ \t]{0,8}(?:[-*•] )?|(?<=[.!?:;,] )|(?<= and ))"
    r"(?:(?:please|now|then|also|(?:can|could|would) you|let['’]s"
    r"|(?:I|we)(?: want| need| would like|['’]d like) you to),? ){0,3}"
)
_VERB = (
    r"(?:have|get|let|ask|use|using|with|put|assign|start|launch|spawn|spin up|run|send|dispatch"
    r"|fan (?:\w{1,6} )?out to"
    r"|(?:I|we)(?: want| need| would like|['’]d like)"
    r"|(?:split|divide|share|spread|give) [\w ]{1,30}? (?:between|among|across|over|to)) "
)
_TASK = r"(?:review|audit|investigate|research|compare|do)"
_FLAGS = re.IGNORECASE | re.MULTILINE

_GROUP = re.compile(
    rf"{_OPENING}{_VERB}(?:(?:a team of )?(?:{_COUNT}|several|multiple|separate|parallel) "
    rf"{_KIND}{_AGENT}s|a team(?: of agents|(?= (?:to|on|for|review|look)\b|[.:,]|$)))\b"
    r"(?!['’]| (?:at|in(?! parallel)|from|that|per)\b)"
    rf"|{_OPENING}{_TASK} [\w ]{{1,60}} (?:with|using) "
    rf"(?:{_COUNT.replace('count', 'size')}|several|multiple) {_AGENT}s(?=[:.]|$)"
    rf"|{_OPENING}{_VERB}{_AGENT}s(?=:)"
    rf"|\b(?:one|an|a separate) {_AGENT} (?:for )?each(?=:)",
    _FLAGS,
)
_FIRST = re.compile(
    rf"(?:{_OPENING}{_VERB}(?:one|1|an?) {_KIND}|(?<!, ){_OPENING}(?:one|the first) ){_AGENT}\b"
    r"(?!['’]| only)",
    _FLAGS,
)
_FIRST_OF_GROUP = re.compile(
    rf"(?:[:,.;\n]|\s[-–—]|\bwith)\s{{1,4}}(?:[-*•] )?(?:have )?(?:one|the first)(?: {_AGENT})?\b",
    _FLAGS,
)
_NEXT = re.compile(
    r"(?:[,;.\n]\s{0,4}(?:[-*•] )?(?:and |while )?| (?:and|while|&) )"
    r"(?P<when>(?:then|finally|afterwards|(?:once|after|when) [^,.\n]{1,60}),? )?"
    rf"(?:{_VERB})?"
    r"(?:(?:another|(?:a|the) (?:second|third|fourth|fifth|sixth|last|other|final|different))"
    rf"(?: one| {_AGENT})?|one(?: more)?(?: {_AGENT})?|(?:1|an?) (?P<kind>{_KIND}){_AGENT})"
    r"(?=:? )(?! of )",
    _FLAGS,
)
_LABEL = re.compile(rf"(?:^\W{{0,4}}|(?<=[.;:,] )){_AGENT} #?(?:\d{{1,2}}|[A-L])\b[:.)]?", _FLAGS)
_SETTING = re.compile(
    r"(?:^|(?<=[.!?] ))((?:in|inside|within|during|when|whenever|if|for each) "
    r"(?!parallel|you|they|both|all)[^.,!?\n]{1,200}),",
    _FLAGS,
)
_LINK = re.compile(
    r"\A[\s:,]*(?:(?:in parallel\b|one (?:per|for each) \w+(?=:))[:,]? ?)?"
    r"(?:(?:on|for) (?:this|it): )?(?:someone )?(?:(?:to|on|for|should|will|can|must) )?",
    re.I,
)
_SENTENCE_END = re.compile(r"[.!?](?:\s|\Z)|\n")
ITEM = re.compile(r"^ {0,3}(?:[-*•]|\d{1,2}[.)])[ \t]+(\S.*)", re.MULTILINE)
_SERIES = re.compile(r"; (?:and )?|, (?:and )?| and |(?= then )", re.IGNORECASE)


class Order(Struct):
    count: int  # 0 where the prompt leaves it open
    jobs: list[str] = []


def order_in(text: str) -> Order | None:
    # "In the simulation, have one agent wait" is about a program.
    text = _SETTING.sub(r"\1", text)
    group = _GROUP.search(text)
    if jobs := _labelled(text) or _seats(text, group):
        return Order(len(jobs), jobs)
    if not group:
        return None
    word, rest = (group["count"] or group["size"] or "0").lower(), text[group.end() :]
    count = int(word) if word.isdigit() else _NUMBERS.index(word) + 2
    if len(jobs := ITEM.findall(rest)) < 2:
        jobs = series(_job(rest) or _last_sentence(text[: group.start()]))
        jobs = [*map(_job, jobs)] if len(jobs) > 1 and count in (0, len(jobs)) else []
    return None if count == 1 else Order(count or len(jobs), jobs)


def series(sentence: str) -> list[str]:
    return [part for each in _SERIES.split(sentence) if (part := each.strip())]


def _last_sentence(text: str) -> str:
    return _SENTENCE_END.split(text.strip(" \n.!?"))[-1]


def _labelled(text: str) -> list[str]:
    """As in: Agent 1 does this. Agent 2 does that."""
    first, *jobs = _LABEL.split(text)
    is_addressed = not first.strip() or first.rstrip().endswith(":") or _GROUP.search(first)
    return [*map(_job, jobs)] if len(jobs) > 1 and is_addressed else []


def _seats(text: str, group: re.Match[str] | None) -> list[str]:
    """As in: have one agent do this, another that, and a third the rest."""
    first = _FIRST.search(text) or (group and _FIRST_OF_GROUP.search(text, group.end()))
    if not first:
        return []
    jobs, last, when = [], first, ""
    for seat in _NEXT.finditer(text, first.end()):
        between = text[last.end() : seat.start()]
        if _SENTENCE_END.search(between.strip()):
            break  # the prompt has gone on to something else
        jobs.append(when + (_job(between) or _kind_in(last[0])))
        last, when = seat, "then " if seat["when"] else ""
    kind = last.groupdict().get("kind") or ""
    jobs.append(when + (f"{kind.strip()}: " if kind else "") + _job(text[last.end() :]))
    return jobs if len(jobs) > 1 and all(jobs) else []


def _kind_in(seat: str) -> str:
    kind = seat.split()[-2]
    return "" if kind.lower() in ("a", "an", "one") else kind


def _job(text: str) -> str:
    return _SENTENCE_END.split(_LINK.sub("", text), 1)[0].strip(" \t,;")
