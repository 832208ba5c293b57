"""A decision that may go to a hosted selector with no yes sees only the user's own words."""

import json

from support import builtin_rig, builtin_server
from support.host import finish
from support.teams import LEADER, PICKER
from tiller.model.family import families_with_excerpts
from tiller.model.selector import SelectorError
from tiller.model.task import Message

REPLY, OUTPUT = "walrus", "narwhal"


async def test_no_reply_and_no_output_reaches_a_family_that_needs_no_yes(
    host, home, project, selector
):
    asked = []

    async def choose(query):
        asked.append(query)
        raise SelectorError("It has no answer.")

    def respond(request):
        if PICKER in str(request.body["messages"][-1]):
            members = [{"role": "tests", "part": REPLY}, {"role": "security", "part": REPLY}]
            return builtin_server.say(json.dumps({"members": members}))
        return builtin_server.say(REPLY)

    selector.choose = choose
    (project / "output").write_text(OUTPUT)
    with builtin_server.RawModel(respond) as model:
        observed = '[families]\nteam-selection = "observe"'
        builtin_rig.configure(home, model.url, mode="hosted", rest=observed)
        id = (await finish(host, project, "Hi", access="full")).task
        await host.turns.send(
            id, Message("Tidy up", collaborative=True, verify="cat output; false")
        )
    await host.turns.decisions.observer.close()
    prompts = str([request.body["messages"] for request in model.requests])
    assert LEADER in prompts and OUTPUT in prompts
    free = [query for query in asked if query.family not in families_with_excerpts()]
    assert {"focus", "team-selection"} <= {query.family for query in free}
    assert {query.state["task"] for query in free} == {"Hi", "Tidy up"}
