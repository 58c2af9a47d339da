"""What a rotation has to tell the operator: what still has an old value, and what only a person can change."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence

from ..._base.text import name_some
from ..._settings.environment import MEMORY_KEYS, uses_store
from ..._settings.rotation import HOST_SECRET_VARIABLES
from .survey import Survey
from .targets import Target


def leftover_lines(survey: Survey, among: Collection[str]) -> Iterator[str]:
    names: dict[str, list[str]] = {}
    for name, target_ids in sorted(survey.holders().items()):
        for variable in sorted({survey.targets[key].variable for key in target_ids if key in among}):
            names.setdefault(variable, []).append(name)
    for variable, brains in names.items():
        yield (
            f"the old {variable} is still in the container of {name_some(brains, 1000)}; "
            f"recreate with site -e brain_only={','.join(brains)}"
        )


def what_to_edit(target: Target) -> str:
    entry = f" (the entry for {target.robot_id})" if target.robot_id else ""
    then = "" if target.variable in ("OPERATOR_KEY", "ADMIN_SECRET_KEY") else ", and rotate with brain_rotate=robots"
    remedy = f"edit {target.source}{entry}, then run site{then}"
    return f"{target.variable} was not rotated, since the inventory owns it: {remedy}"


def notes_on(
    survey: Survey, kinds: Sequence[str], chosen: Sequence[Target], resumed: Collection[Target]
) -> Iterator[str]:
    variables = {target.variable for target in chosen}
    for variable in (
        HOST_SECRET_VARIABLES[kind]
        for kind in kinds
        if kind in HOST_SECRET_VARIABLES and HOST_SECRET_VARIABLES[kind] not in variables
    ):
        yield f"No brain in this run has {variable} in its files, so there was none to rotate."
    if resumed:
        done = name_some(sorted(target.variable for target in resumed))
        yield f"An unfinished rotation had replaced {done} already, and this run continues it."
    if keys := [str(one.path) for one in chosen if one.variable == "OPERATOR_KEY" and not one.source]:
        yield f"Give clients the new OPERATOR_KEY, from {name_some(keys)}."
    if "ADMIN_SECRET_KEY" in variables:
        yield "A new ADMIN_SECRET_KEY ends every admin login. To change the password, set a new ADMIN_PASSWORD_HASH."
    with_store = [name for name, env in survey.containers.items() if uses_store(env)]
    if (named := list(filter(survey.host.selects, with_store))) and variables - set(MEMORY_KEYS):
        yield f"{name_some(named)}: a secret of the same name in the store wins over the host's, and was not rotated."
