"""Find the prerequisite or transition that blocks a job, by reading a service's JSON API."""

from contextlib import suppress
from typing import Annotated
from urllib.parse import urlsplit

import msgspec
from msgspec import Meta, Struct, field

from tiller.base.formatting import first_few
from tiller.base.markdown import escaped
from tiller.base.planted import find_injection
from tiller.contracts.api import Budget, Choice, NoReader, Observation, Stop, Task, Verdict, tool
from tiller.diagnosis.service.blockers import (
    Blocker,
    Inquiry,
    Survey,
    digest,
    document,
    holds,
    visible_text,
)
from tiller.diagnosis.service.reader import Reader, check_access, origin, resolve, shown
from tiller.diagnosis.service.records import (
    ITEM,
    JOB_WORDS,
    NEXT,
    Link,
    Record,
    as_words,
    health,
    is_busy,
)

SAVED = "diagnosis.json"
ENTRY = "the entry"
MAX_WEIGHED = 500
MAX_STATES = 20  # unfamiliar ones, read in a run


class Inputs(Struct, forbid_unknown_fields=True):
    url: Annotated[str, Meta(description="The API's entry, or the job's own address.")]
    job: Annotated[
        str | int, Meta(description="The job's name or id, unless the URL is its own.")
    ] = ""
    description: Annotated[str, Meta(description="The address of its OpenAPI document.")] = ""
    token_env: Annotated[str, Meta(description="A TILLER_TOKEN_… variable with a token.")] = ""

    def __post_init__(self) -> None:
        self.url = self.url.strip().partition("#")[0]
        self.job = str(self.job).strip()
        check_access(self.url, self.token_env)
        if self.description:
            self.description = resolve(self.url, self.description.strip())
            if origin(self.description) != origin(self.url):
                raise ValueError("`description` must be on the same origin as `url`.")


class State(Struct):
    survey: Survey = field(default_factory=Survey)
    titles: dict[str, str] = {}  # what each page was followed as
    evidence: dict[str, str] = {}  # by page
    grounds: list[str] = []  # the pages that the saved diagnosis rests on


class ApiDiagnosis(Task[Inputs, State]):
    example_goal = "Find out what blocks the job."
    budget = Budget(steps=60, seconds=600, selector_calls=200, evidence_bytes=400_000)

    def open(self) -> None:
        self.reader = Reader(self.inputs.url, self.inputs.token_env)

    def close(self) -> None:
        if hasattr(self, "reader"):
            self.reader.close()

    def job(self) -> Record | None:
        survey = self.state.survey
        jobs = survey.jobs(name := str(self.inputs.job))
        jobs = [job for job in jobs if survey.health(job) != "met"] or jobs[:1]
        if len(ids := sorted({job.id for job in jobs if job.id})) > 1:
            detail = f"Several jobs are named {name}. Give `job` an id: {first_few(ids, 5)}."
            raise Stop("unresolved", "several_jobs", detail)
        if jobs and (runs := survey.rival_runs(jobs[0])):
            cure = f"Give `url` one of {first_few([shown(run.key) for run in runs[::-1]], 3)}"
            detail = f"{name} is part of several runs. {cure}, and add `description`."
            raise Stop("unresolved", "several_jobs", detail)
        return jobs[0] if jobs else None

    def inquiry(self) -> Inquiry | None:
        job = self.job()
        return Inquiry(self.state.survey, job, self.reader.allows) if job else None

    def observe(self) -> Observation:
        read = len(self.state.survey.statuses)
        if not ((job := self.job()) and (inquiry := self.inquiry())):
            return Observation("The job has not been found.", self.places_to_look(), read)
        if inquiry.blockers:
            return Observation("A cause is known.", ["a saved diagnosis of the cause"], read)
        return Observation(f"{job.label} is {job.state or 'found'}.", inquiry.questions, read)

    def places_to_look(self) -> list[str]:
        """What to look for: the next page of a list of jobs, or else any such list."""
        survey = self.state.survey
        stateful = {record.page for record in survey.records.values() if record.state}
        rest = [(o, link) for o, link in survey.unread() if link.relation == NEXT]
        begun = [self.wording(owner, link) for owner, link in rest if owner.page in stateful]
        return begun or [f"details of {self.inputs.job}", *JOB_WORDS]

    def blockers(self) -> list[Choice]:
        found = inquiry.blockers if (inquiry := self.inquiry()) else []
        return [Choice(number, blocker.statement) for number, blocker in enumerate(found)]

    @tool("Save the diagnosis of what blocks the job", when=blockers, blocker=blockers)
    def save_diagnosis(self, blocker: int) -> str:
        inquiry = self.inquiry()
        assert inquiry
        diagnosis, self.state.grounds = inquiry.blockers[blocker], list(inquiry.pages)
        self.save(SAVED, msgspec.json.format(msgspec.json.encode(diagnosis)).decode())
        self.save("diagnosis.md", document(diagnosis, inquiry))
        return "The diagnosis is saved."

    def links(self) -> list[Choice]:
        survey, inputs = self.state.survey, self.inputs
        for url in filter(None, [inputs.description, inputs.url]):
            if url not in survey.statuses:
                return [Choice(url, ENTRY)]
        if (inquiry := self.inquiry()) and inquiry.unread:
            return [Choice(*next(iter(inquiry.unread.items())))]
        # The newest mention says most about a link: the first is often a bare entry in a list.
        found = {link.target: (owner, link) for owner, link in survey.unread()}
        if inputs.description not in ("", inputs.url):
            found = {url: at for url, at in found.items() if at[0].key != inputs.description}
        allowed = list(filter(self.reader.allows, reversed(found)))  # with no selector, depth first
        # Jobs lie where the description has most to say, so look only there while there is any.
        sizes = {url: survey.weight(url) for url in allowed[:MAX_WEIGHED]}
        if most := max(sizes.values(), default=0):
            allowed = [url for url, size in sizes.items() if size == most]
        return [Choice(url, self.wording(*found[url])) for url in allowed]

    def wording(self, owner: Record, link: Link) -> str:
        page = self.state.titles[owner.page].removeprefix("next page of ")
        if link.relation == NEXT:
            return f"next page of {page}"
        if known := self.state.survey.records.get(link.target):
            return f"details of {known.label}" + (f" ({known.state})" if known.state else "")
        what = link.relation.removesuffix(ITEM).strip() or as_words(urlsplit(link.target).path)
        if owner.id or owner.state:
            what = owner.about(what)
        elif page != ENTRY:
            what = f"{page}: {what}"
        return f"{what} {link.title}".strip()

    @tool("Read a resource, a schema or a page of events", link=links)
    def follow(self, link: str) -> str:
        title = next(choice.text for choice in self.links() if choice.value == link)
        reply, survey = self.reader.get(link), self.state.survey
        records = survey.add(link, reply)
        self.state.titles[link] = title
        self.state.evidence[link] = self.keep(shown(link), digest(reply.status, records)).id
        if find_injection(visible_text(records)):
            raise Stop("blocked", "planted_instructions", f"{shown(link)} gives orders to a model.")
        if title == ENTRY and not records:
            said = f"HTTP {reply.status}" if reply.status >= 300 else "no JSON"
            cure = "token_env" if reply.status in (401, 403) else "url"
            raise Stop("failed", "entry_refused", f"The entry gave {said}. Check `{cure}`.")
        survey.check_for_loop(link)
        self.read_states()
        self.stop_if_settled()
        return f"Read {title}." if reply.status < 300 else f"HTTP {reply.status} for {title}."

    def read_states(self) -> None:
        """Ask a reader what this service's own words for a state mean."""
        survey = self.state.survey
        states = {record.state for record in survey.records.values() if record.state}
        new = sorted(s for s in states - survey.healths.keys() if health(s) == "unknown")
        with suppress(NoReader):
            for state in new[: MAX_STATES - len(survey.healths)]:
                said = f"The task is {as_words(state)}."
                claims = ("The task failed.", "The task is finished.")
                failed, ended = self.readers.check((claim, said) for claim in claims)
                is_unmet = max(failed.score, ended.against) >= 0.8
                survey.healths[state] = (
                    "unmet" if is_unmet else "met" if ended.score >= 0.8 else "unknown"
                )

    def stop_if_settled(self) -> None:
        """Stop the run if no further page could prove a cause."""
        if self.inputs.url not in self.state.survey.statuses:
            return
        if not (job := self.job()):
            if not self.links():
                detail = f"No page that may be read names a job {self.inputs.job}. Check `job`."
                raise Stop("unresolved", "no_job", detail)
            return
        if self.state.survey.is_whole(job.key):
            if not (job.state or job.state_at):
                cure = "Check `job`." if self.inputs.job else "Name the job in `job`."
                raise Stop("unresolved", "no_job", f"{shown(job.key)} has no state. {cure}")
            if self.state.survey.health(job) == "met" or is_busy(job.state):
                raise Stop("unresolved", "not_blocked", f"{job.label} is {job.state}.")
        inquiry = Inquiry(self.state.survey, job, self.reader.allows)
        if not (inquiry.blockers or inquiry.questions):
            gaps = "".join(f" Not known: {gap}." for gap in inquiry.gaps[:5])
            gaps += f" Its own word: {job.reason}" if job.reason else ""
            raise Stop("unresolved", "no_cause", f"Nothing proves what blocks {job.label}.{gaps}")

    def verify(self) -> Verdict:
        if not self.state.grounds:
            return Verdict(False, "No diagnosis is saved.")
        saved = msgspec.json.decode((self.folder / SAVED).read_bytes(), type=Blocker)
        if not holds(saved, self.state.grounds, self.reader, self.state.survey.healths):
            raise Stop("stale", "service_changed", "The service no longer bears the diagnosis out.")
        return Verdict(
            True, escaped(saved.statement), [self.state.evidence[p] for p in self.state.grounds]
        )
