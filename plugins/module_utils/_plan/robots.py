"""What each robot needs in its env file to match its brains. A mismatch shows nowhere, so every run says it."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from .._files.claims import fingerprint
from .._files.layout import Layout
from .._settings.contract import MEMORY
from .._settings.environment import GENERATED_TOKENS, all_robot_tokens
from .._state.rotation import RotationRecords
from .model import Plan

_SHARED_WITH_BRAINS = ("RVC_USAGE_SECRET", "RVC_EVENT_SECRET")
_HOW_TO_FINISH = (
    "site sets up each robot in the group brain_robots. After setting up another by hand, record that with "
    "rotate -e brain_rotate=robots -e brain_rotate_robots_done=<robot id>."
)


@dataclass
class RobotNeeds:
    brains: list[str] = field(default_factory=list)
    # By variable of its env file: the values that its brains have. There should be one.
    values: dict[str, list[str]] = field(default_factory=dict, repr=False)
    has_own_token: bool = False

    def pending(self, records: RotationRecords, robot_id: str) -> dict[str, list[str]]:
        """Those of `values` that the robot is not known to have."""
        known = records.on_robots.get(robot_id, {})
        return {
            variable: values
            for variable, values in self.values.items()
            if variable not in known or known[variable] not in (fingerprint(records.salt, value) for value in values)
        }

    def describe(self, layout: Layout, robot_id: str, variables: Collection[str]) -> str:
        """Where each value is on the host. None is shown."""
        own = {instance.name: layout.secrets_file(instance) for instance in layout.host.instances}
        own_file = own.get(self.brains[0], layout.secrets / f"{self.brains[0]}.env")
        token = f"its entry in {GENERATED_TOKENS} or MEMORY_ROBOT_TOKENS" if self.has_own_token else "as"
        sources = {
            "ROBOT_ID": f"ROBOT_ID={robot_id}",
            "MEMORY_TOKEN": f"MEMORY_TOKEN ({token} in {layout.env_file})",
            **{name: f"{name} (as in {own_file}, or else in {layout.env_file})" for name in _SHARED_WITH_BRAINS},
        }
        return ", ".join(text for variable, text in sources.items() if variable in variables)


def needs_by_robot(environments: Mapping[str, Mapping[str, str]], layout: Layout) -> dict[str, RobotNeeds]:
    """`environments` are those of the containers, memory included, so a brain that is stale counts as it runs."""
    tokens = all_robot_tokens(environments.get(MEMORY, {}))
    customers_brains = {instance.name for instance in layout.host.instances if instance.customer}
    robots: dict[str, RobotNeeds] = {}
    for name, env in sorted(environments.items()):
        if not (env.get("ROBOT_HOST") and (robot_id := env.get("ROBOT_ID"))):
            continue
        needs = robots.setdefault(robot_id, RobotNeeds(has_own_token=robot_id in tokens))
        needs.brains.append(name)
        # A customer's brain from an earlier release has the admin token, which its robot must not be given.
        token = tokens.get(robot_id) or ("" if name in customers_brains else env.get("MEMORY_AUTH_TOKEN"))
        wanted = {"ROBOT_ID": robot_id, "MEMORY_TOKEN": token, **{key: env.get(key) for key in _SHARED_WITH_BRAINS}}
        for variable, value in wanted.items():
            if value and value not in needs.values.setdefault(variable, []):
                needs.values[variable].append(value)
    return robots


def plan_robots(plan: Plan) -> None:
    """A rotation lists the robots itself."""
    if plan.request.command == "rotate":
        return
    layout, records = plan.layout, plan.observed.state.features.rekey
    before = needs_by_robot({name: live.spec.env for name, live in plan.observed.fleet.containers.items()}, layout)
    after = needs_by_robot({step.name: step.result.env for step in plan.steps if step.result}, layout)
    any_pending = False
    for robot_id, needs in after.items():
        for variable in (variable for variable, values in needs.values.items() if len(values) > 1):
            problem = (
                f"the brains of robot {robot_id} differ in {variable}, and it can hold only one; give them the same"
            )
            plan.warnings.add("", problem)
        pending = needs.pending(records, robot_id)
        # With no secret to share, an id that matches the robot's name is all that it needs.
        if pending.keys() - {"ROBOT_ID"}:
            text = f"robot {robot_id} needs in its env file, and then a relaunch: "
            has_changed = robot_id in before and before[robot_id].values != needs.values
            remarks = plan.notes if has_changed else plan.standing_notes
            remarks.add(needs.brains[0], text + needs.describe(layout, robot_id, pending))
            any_pending = True
    if any_pending:
        plan.standing_notes.add("", _HOW_TO_FINISH)
