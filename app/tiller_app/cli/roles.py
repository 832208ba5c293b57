"""`tiller roles`."""

from tiller.base.paths import data_folder
from tiller.teams.roles import Role, load_catalog
from tiller_app.cli.output import JsonFlag, say_json, say_table, tell


def roles(*, json: JsonFlag = False) -> int:
    """List the roles of teams and lanes. A role file that cannot be read is named."""
    catalog = load_catalog()
    if json:
        say_json(catalog.roles)
    else:
        rows = (
            (role.id, _seats(role), "yours" if role.file else "shipped", role.summary)
            for role in catalog.roles
        )
        say_table(("id", "can", "from", "summary"), rows, empty="Every role is switched off.")
        tell(f"Add your own in {data_folder('roles')}.")
    for problem in catalog.problems:
        tell(problem)
    return int(bool(catalog.problems))


def _seats(role: Role) -> str:
    can = {"write" if role.writes else "read": role.member, "lead": role.leader}
    return ", ".join(word for word, holds in can.items() if holds)
