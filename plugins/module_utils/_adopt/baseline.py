"""Try settings on the real planner, and record the differences that the old containers may keep."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from .._docker.spec import Container
from .._files.disk import Disk
from .._files.layout import Layout
from .._plan.drift import Difference, differences
from .._plan.env_files import plan_shared_env
from .._plan.memory import memory_wish
from .._plan.model import Observed, Plan, Wish
from .._plan.planner import make_plan
from .._plan.request import Request
from .._settings.contract import MEMORY
from .._state.records import Record

Drift = dict[str, tuple[Wish, list[Difference]]]


class DiskAfter(Disk):
    """The disk as it will be once some files are written."""

    def __init__(self, files: Mapping[Path, str]) -> None:
        super().__init__()
        self._files = files

    def read(self, path: Path) -> bytes | None:
        return self._files[path].encode() if path in self._files else super().read(path)


def excuse(
    layout: Layout, request: Request, observed: Observed, containers: Mapping[str, Container]
) -> tuple[Plan, Drift]:
    """Give each container a record in `observed.state`. Returns the plan that follows, and how each differs."""
    records = observed.state.instances
    instances = {instance.name: dict(instance.declared) for instance in layout.host.instances}
    for name, live in containers.items():
        before, settings = records.get(name) or Record(), instances.get(name, {})
        inventory = settings if request.from_inventory and name != MEMORY else before.inventory
        records[name] = replace(
            before,
            adopted=live.id,
            settings=settings,
            inventory=inventory,
            image=live.spec.image,
            image_id=live.image_id,
        )
    plan = make_plan(layout, request, observed)
    wishes = {step.name: step.wish for step in plan.steps if step.wish and step.name in containers}
    if MEMORY in containers:
        # It has no step while no brain uses it.
        wishes[MEMORY] = memory_wish(
            scratch := Plan(layout, request, observed, claims=plan.claims), plan_shared_env(scratch)
        )
    drift = {name: (wish, differences(plan, name, wish, containers[name])) for name, wish in wishes.items()}
    for name, (wish, found) in drift.items():
        baseline = {difference.aspect: difference.mark for difference in found}
        declared = sorted(wish.spec.aspects.keys() - wish.ambient - baseline.keys())
        records[name] = replace(
            records[name], baseline=baseline, declared=declared, port=wish.spec.ports[0].port, address=wish.address
        )
    return make_plan(layout, request, observed), drift
