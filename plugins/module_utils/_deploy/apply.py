"""Carry out a plan: directories, files, containers, then Serve."""

from __future__ import annotations

import time
from collections.abc import Hashable
from dataclasses import replace

from .._base.errors import BrainError, Refused
from .._docker.pricing import seed_pricing
from .._docker.spec import Spec
from .._files.atomic import make_directory, write_file
from .._files.links import link_file
from .._plan.https import collides_with_serve, plan_serve, targets
from .._plan.model import ABSENT, CHANGES, SWAPS, ContainerStep, Plan, ServePlan
from .._session.observe import current_plan
from .._session.report import DEFERRED, DONE, DOWN, Outcome
from .._session.session import Session
from .._tailscale import serve
from .._tailscale.localapi import LocalApi
from .guard import Guard
from .recovery import recover
from .retention import prune
from .rollout import Rollout


def write_files(session: Session, plan: Plan) -> None:
    account = session.layout.account
    for path, mode in plan.directories.items():
        make_directory(path, account, mode)
    for path, mode in plan.modes.items():
        path.chmod(mode)
    for change in plan.files:
        if change.content is None:
            change.path.unlink(missing_ok=True)
        else:
            make_directory(change.path.parent, account, 0o700 if change.mode == 0o600 else 0o755)
            if change.link_to:
                link_file(change.path, change.link_to)
            else:
                write_file(change.path, change.content, account, change.mode)
        session.journal.add(
            str(change.path), "removed" if change.content is None else "written", ", ".join(change.causes)
        )
    plan.remember_files(session.state)


def check_serve_access(session: Session, plan: Plan) -> None:
    """Write Serve's config back unchanged, so that a lack of permission shows before anything is changed."""
    if plan.serve.causes:
        LocalApi(session.host.tailscale_socket).edit(lambda config: config)


def roll_out(session: Session, plan: Plan, errors: list[str]) -> dict[str, Outcome]:
    """Change the containers and Serve, and then each busy brain as its mission ends."""

    def follow_with_serve(current: Plan, outcomes: dict[str, Outcome]) -> None:
        earlier = [] if current is plan else plan.serve.causes
        try:
            _change_serve(session, current, specs_after(current, outcomes))
        except BrainError as error:
            errors.append(str(error))
        plan.serve = replace(current.serve, causes=[*earlier, *current.serve.causes])
        plan.observed.tailnet = current.observed.tailnet

    rehearsed: set[Hashable] = set()
    rollout = Rollout(session, plan, rehearsed)
    outcomes = _change_containers(rollout)
    follow_with_serve(plan, outcomes)
    while (busy := rollout.deferrals.busy) and not any(outcome.error for outcome in outcomes.values()):
        try:
            remaining = Guard(session).wait_for(busy, any_one=True)
        except Refused as refusal:
            # Someone has deployed a newer inventory meanwhile.
            errors += map(str, refusal.faults)
            break
        if len(remaining) == len(busy) or session.interrupted.is_set():
            break
        later, names = _plan_again(session, plan, outcomes)
        rollout = Rollout(session, later, rehearsed, only=names)
        results = _change_containers(rollout)
        outcomes.update({name: results[name] for name in names})
        if any(_changes_ports(step) and results[step.name].result == DONE for step in rollout.steps):
            follow_with_serve(later, results)
        if time.monotonic() >= (session.mission_deadline or 0):
            break
    for name, outcome in outcomes.items():
        if outcome.result == DEFERRED:
            session.journal.add(name, DEFERRED, outcome.waiting_for)
    return outcomes


def _plan_again(session: Session, first: Plan, outcomes: dict[str, Outcome]) -> tuple[Plan, set[str]]:
    """A new plan after a wait, and the deferred steps that it may carry out. It never undoes another run's work."""
    recover(session)
    plan = current_plan(session)
    steps, names = {step.name: step for step in plan.steps}, set()
    for position, before in enumerate(first.steps):
        if before.name not in outcomes or outcomes[before.name].result != DEFERRED:
            continue
        step = steps.get(before.name) or ContainerStep(before.name, ABSENT)
        same_container = (step.live and step.live.id) == (before.live and before.live.id)
        if plan.faults or plan.files or (step.action in CHANGES and not same_container):
            outcomes[step.name].waiting_for = "another run changed the host while this one waited"
        elif step.action in CHANGES:
            names.add(step.name)
        else:
            first.steps[position] = replace(step, causes=["another run changed it while this one waited"])
            del outcomes[step.name]
    return plan, names


def _changes_ports(step: ContainerStep) -> bool:
    return not (step.live and step.result and set(step.live.spec.ports) == set(step.result.ports))


def _change_containers(rollout: Rollout) -> dict[str, Outcome]:
    session, plan = rollout.session, rollout.plan
    _write_mounted_copies(session, plan)
    if plan.pricing_from and not seed_pricing(session.engine, plan.host.prefix, plan.pricing_from, plan.layout.pricing):
        plan.warnings.add(
            "", f"the image wrote no pricing.yaml for customers' brains; put one in {plan.layout.pricing}"
        )
    _free_served_ports(session, plan)
    outcomes = rollout.run()
    if any(outcome.result != DEFERRED for outcome in outcomes.values()):
        try:
            prune(session)
        except (BrainError, OSError) as error:
            session.notices.warnings.append(f"old snapshots and copies were not pruned: {error}")
    return outcomes


def specs_after(plan: Plan, outcomes: dict[str, Outcome]) -> dict[str, Spec]:
    """The containers that are there now, whatever was planned."""
    specs = {}
    for step in plan.steps:
        result = outcomes[step.name].result if step.name in outcomes else DONE
        # A failed emergency swap removes the old container, which holds a revoked secret.
        old_is_gone = result == DOWN and plan.request.emergency
        if result == DONE and step.result:
            specs[step.name] = step.result
        elif result != DONE and step.live and not old_is_gone:
            specs[step.name] = step.live.spec
    return specs


def _change_serve(session: Session, plan: Plan, specs: dict[str, Spec]) -> None:
    """Point Serve at the containers that really came up, and update the plan's `serve` and `tailnet` to match."""
    if plan.observed.tailnet:
        plan.serve = plan_serve(plan, specs)
        _edit_serve(session, plan, plan.serve)


def _edit_serve(session: Session, plan: Plan, change: ServePlan) -> None:
    if (tailnet := plan.observed.tailnet) is None:
        return
    owned, wanted, config = targets(change.owned), targets(change.wanted), tailnet.config
    if change.causes:
        session.begin_changes()
        config = LocalApi(session.host.tailscale_socket).edit(
            lambda now: serve.edited(now, tailnet.name, owned, wanted)
        )
        plan.observed.tailnet = replace(tailnet, config=config)
        session.journal.add("Tailscale Serve", "changed", ", ".join(change.causes))
    session.state.serve = {str(port): list(entry) for port, entry in change.wanted.items()}
    session.save()
    lost = [port for port, target in wanted.items() if not serve.serves(config, tailnet.name, port, target)]
    if change.causes and lost:
        raise BrainError(f"Tailscale Serve did not take port {lost[0]}; see `tailscale serve status`, and run again")


def _write_mounted_copies(session: Session, plan: Plan) -> None:
    """Write the immutable copies, of manifests for instance, that containers mount."""
    wanted = (step.desired for step in plan.steps if step.desired and (step.action in SWAPS or step.live))
    copies = {path: content for desired in wanted for path, content in desired.copies.items()}
    mounted = {mount.source for step in plan.steps if step.result for mount in step.result.mounts}
    for path, content in copies.items():
        if str(path) in mounted and not path.is_file():
            make_directory(path.parent, session.layout.account, 0o700)
            write_file(path, content, session.layout.account, 0o644)


def _free_served_ports(session: Session, plan: Plan) -> None:
    """tailscaled listens on what it serves, so an entry has to go before a brain takes its port on every address."""
    swaps = (step.result for step in plan.steps if step.action in SWAPS and step.result)
    needed = {
        binding.port for spec in swaps for binding in spec.ports if collides_with_serve(binding, plan.observed.tailnet)
    }
    if blocking := sorted(needed & plan.serve.owned.keys()):
        kept = {port: entry for port, entry in plan.serve.owned.items() if port not in blocking}
        _edit_serve(session, plan, ServePlan(plan.serve.owned, kept, [f"free port {port}" for port in blocking]))
