"""`tiller agents`."""

from tiller.errors import TillerError
from tiller.settings.schema import Account
from tiller_app.cli.output import tell
from tiller_app.wiring import prepared_host
from tiller_providers.acp.setup import AgentSetup, AgentState


async def install(id: str, /) -> None:
    """Install an agent's pinned ACP adapter into Tiller's data folder, with npm.

    Args:
        id: The agent, as `tiller doctor` lists it, such as claude.
    """
    async with prepared_host() as host:
        setup = AgentSetup(host.memos)
        await setup.install_adapter(id, tell)
        state = await setup.check(id, host.settings.current)
    if state.state == "broken":
        raise TillerError(f"The adapter is installed, but does not start. {state.detail}")
    tell(f"The adapter is installed. {_summary(state)}")


async def login(id: str, /) -> None:
    """Start an agent's own sign-in. Tiller never sees the credentials.

    Args:
        id: The agent, as `tiller doctor` lists it, such as claude.
    """
    async with prepared_host() as host:
        tell("Follow the agent's own steps, here or in the browser that it opens.")
        setup = AgentSetup(host.memos)
        state = await setup.sign_in(id, host.settings.current, in_this_terminal=True)
    if state.state != "ready":
        raise TillerError(_summary(state))
    tell(_summary(state))


async def account(id: str, choice: Account, /) -> None:
    """Choose whether an agent uses its own login, or an API key in your environment.

    Until you choose, Tiller withholds the key from an agent that has a login.

    Args:
        id: The agent, as `tiller doctor` lists it, such as claude.
        choice: login or key. A key is billed by use.
    """
    async with prepared_host() as host:
        setup = AgentSetup(host.memos)
        setup.choose_account(id, choice, host.settings)
        [state] = [
            each for each in await setup.survey(host.settings.current) if each.id == id.lower()
        ]
    if choice == "login":
        tell(f"{state.name} uses its own login, and gets no API key from your environment.")
    elif state.inherited_keys:
        tell(f"{state.name} gets {', '.join(state.inherited_keys)}, which is billed by use.")
    else:
        tell(f"{state.name} gets an API key whenever your environment has one for it.")


def _summary(state: AgentState) -> str:
    if state.state == "ready":
        return f"{state.name} is ready."
    return f"{state.name} is not ready: {state.detail.rstrip('.')}. {state.cure}"
