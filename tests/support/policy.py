"""Scenarios and proposals for tests of the human gate."""

from tiller.decide.family import Family
from tiller.decide.service import DecisionContext, DecisionService
from tiller.model.menu import Candidate, Menu
from tiller.model.selector import Answer
from tiller.model.task import Task
from tiller.record.policy.document import propose_text
from tiller.record.policy.history import PolicyInForce
from tiller.record.policy.proposals import Proposals
from tiller.record.policy.scenarios import keep
from tiller.settings.file import SettingsFile
from tiller.store.receipts import ReceiptStore
from tiller.store.tasks import TaskStore

STRICTER = "[families.route.thresholds.encoder]\nprobability = 0.95\n"


class Routes(Family):
    name = "route"

    def __init__(self, prompt):
        self.prompt = prompt

    def menu(self):
        return Menu([Candidate(id, f"route {id}") for id in ("small", "big")])

    def state(self):
        return {"task": self.prompt, "preference": "best"}

    def fallback(self, menu):
        return menu.ids[0]


class Reading:
    """Gives the second route the share that the prompt ends with."""

    backend, max_candidates = "encoder", 255

    def __init__(self):
        self.queries = []

    async def prepare(self):
        pass

    async def choose(self, query):
        self.queries.append(query)
        share = float(query.state["task"].split()[-1])
        return Answer("c2" if share > 0.5 else "c1", {"c1": 1 - share, "c2": share}, "test")


class Gate:
    """The stores, the decision service and the review, as one process has them."""

    def __init__(self):
        self.tasks, self.receipts, self.selector = TaskStore(), ReceiptStore(), Reading()
        self.policy = PolicyInForce(self.receipts.database, SettingsFile())
        self.review = Proposals(self.policy, self.tasks.database)
        self.service = DecisionService(
            self.policy.current, lambda _: self.selector, self._record, wait_for_selector=False
        )

    async def decide(self, prompt, mode="local"):
        id = f"t_{len(self.tasks.all())}"
        self.tasks.add(
            Task(
                id=id, title=prompt, workspace="/", created="", updated="", access="ask", mode=mode
            )
        )
        return await self.service.decide(Routes(prompt), DecisionContext(mode, id, 1))

    async def keep(self, prompt, expect=None, mode="local"):
        return keep(self.tasks, self.receipts, (await self.decide(prompt, mode)).id, expect)

    def propose(self, text):
        content = text.encode() if isinstance(text, str) else text
        return propose_text(self.review, content, "new.toml", "A test.")

    async def replay(self, id, **options):
        return await self.review.replay(id, lambda _: self.selector, **options)

    async def adopt(self, text):
        await self.replay(id := self.propose(text).id)
        return self.review.approve(id, "An approver")

    def acts(self):
        return [entry.act for entry in self.policy.history.entries()]

    def floor(self):
        return self.policy.current().families["route"].thresholds["encoder"].probability

    def close(self):
        self.tasks.database.close()
        self.receipts.database.close()

    def _record(self, receipt, state):
        if state:
            self.tasks.keep_state(receipt.id, receipt.task, state)
        self.receipts.add(receipt)
