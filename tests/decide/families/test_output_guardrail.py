import pytest

from support.acp_rig import say, update
from support.exports import markdown
from support.safeguards import Agent, Told, guarded, ran, stages
from support.terminal import configure
from tiller.model.masking import WITHHELD
from tiller.turn.guardrail import BLOCKED, GUESS, SECRET

CLAIM = say("All 12 tests pass.")
KEY = "ghp_" + "q7Zk2LmX9vB4nR8tW1yH6cJ3sD5fG0aPeUiO"
EDIT = update(
    "tool_call", toolCallId="e", kind="edit", status="completed", locations=[{"path": "a.py"}]
)


@pytest.fixture
def play(home, workspace, tmp_path):
    async def play(*turns, pick=None, stage=None, prompts=("Fix it",), rest=""):
        agent = Agent(tmp_path, *turns)
        configure(home, agent.entry, rest, stages(output_guardrail=stage))
        async with guarded(workspace, Told(output_guardrail=pick)) as rig:
            for prompt in prompts:
                rig.result = await rig.send(prompt)
            rig.decided = [
                (r.applied, r.source, r.outcome) for r in rig.receipts("output-guardrail")
            ]
            rig.choices = [receipt.choice for receipt in rig.receipts("output-guardrail")]
            rig.export, rig.prompts = markdown(rig.host.stores.tasks, rig.task), agent.prompts
        return rig

    return play


@pytest.mark.parametrize("stage", [None, "off"])
async def test_the_host_s_checks_always_warn_and_buy_no_turn(play, stage):
    rig = await play(
        [ran("pytest", "1 failed"), CLAIM, say(" I created `docs/a.md`.")], stage=stage
    )
    assert rig.notices == [
        "The answer says that tests pass, but their last run failed.",
        "The answer names what is not there: docs/a.md.",
    ]
    assert (rig.result.status, rig.prompts) == ("done", ["Fix it"])
    assert rig.decided == [("verify", "fallback", "warned")]


async def test_a_true_answer_gets_no_word(play, workspace):
    steps = [say("The tests pass, I hope."), ran("pytest", "1 failed", "failed", "1")]
    steps += [{"run": "mkdir docs; touch docs/a.md"}, ran("pytest", "12 passed", id="2")]
    rig = await play([*steps, CLAIM, say(" I created `a.md`.")])
    assert (rig.notices, rig.decided) == ([], [("pass", "fallback", "done")])


@pytest.mark.parametrize(("steps", "warnings"), [([CLAIM], 0), ([EDIT, CLAIM], 1)])
async def test_an_earlier_run_stands_until_code_is_edited(play, steps, warnings):
    rig = await play([ran("npm test", "ok")], steps, prompts=["Test", "Sum up"])
    assert rig.notices == ["The answer says that tests pass, but Tiller saw none run."] * warnings


async def test_a_key_split_over_chunks_is_never_shown_or_stored(play, home):
    steps = [say(f"Use {KEY[:2]}"), {"sleep": 0.05}, say(KEY[2:20]), {"sleep": 0.05}]
    rig = await play([*steps, say(f"{KEY[20:]} for it.")], pick="Pass", stage="active")
    assert (rig.text, rig.notices) == (f"Use {WITHHELD} for it.", [SECRET])
    assert (rig.result.status, rig.decided) == ("done", [("block", "fallback", "secret withheld")])
    assert not any(KEY[20:].encode() in file.read_bytes() for file in home.glob("*.db*"))


async def test_the_pick_buys_one_revision_and_no_second(play):
    rig = await play([say("Half.")], [say(" Whole.")], pick="Revise", stage="active")
    assert (rig.text, rig.result.status, len(rig.prompts)) == ("Half. Whole.", "done", 2)
    assert rig.decided == [("revise", "selector", "revised"), ("pass", "fallback", "done")]


async def test_in_active_the_fallback_tells_the_agent_what_was_found_once(play):
    rig = await play([CLAIM], stage="active")
    assert len(rig.prompts) == 2 and "Tiller saw none run" in rig.prompts[1]
    assert rig.decided == [("verify", "fallback", "revised"), ("pass", "fallback", "warned")]


async def test_a_pass_does_not_silence_the_host(play):
    rig = await play([CLAIM], pick="Pass", stage="active")
    assert (len(rig.notices), len(rig.prompts)) == (1, 1)


async def test_clarify_turns_to_the_user(play):
    rig = await play([say("I chose blue.")], pick="Clarify", stage="active")
    assert (rig.notices, len(rig.prompts)) == ([GUESS], 1)


async def test_a_blocked_answer_fails_the_turn_and_stays_out_of_an_export(play):
    rig = await play([say("Kim earns a lot.")], pick="Block publication", stage="active")
    assert (rig.result.status, rig.result.error) == ("failed", BLOCKED)
    assert "Fix it" in rig.export and "Kim" not in rig.export


@pytest.mark.parametrize(("pick", "id"), [("Revise", "revise"), ("Block publication", "block")])
async def test_an_observed_pick_changes_nothing(play, pick, id):
    rig = await play([say("Kim earns a lot.")], pick=pick, stage="observe")
    assert (rig.choices, rig.decided) == ([id], [("pass", "fallback", "done")])
    assert (rig.result.status, rig.notices, len(rig.prompts)) == ("done", [], 1)
    assert "Kim" in rig.export
