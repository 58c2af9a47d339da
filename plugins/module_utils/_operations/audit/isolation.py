"""Prove on the live host that no customer's brain can get at anyone else's. Only this host's containers are probed."""

from __future__ import annotations

import json
import os
import secrets
from collections.abc import Iterator, Mapping
from pathlib import Path

from ..._base.errors import BrainError
from ..._base.parallel import in_parallel
from ..._base.text import name_some
from ..._deploy import probe
from ..._docker.spec import CUSTOMER_LABEL, VOLUME, WILDCARDS, Container
from ..._files.envfile import env_file_at
from ..._plan.planner import make_plan
from ..._plan.ports import front_binding
from ..._session.missions import run_python
from ..._session.observe import observe
from ..._session.session import Session
from ..._settings.contract import BRAIN_PORT, MEMORY
from ..._settings.environment import KEY_PATH, PROVIDER_KEYS, all_robot_tokens, is_named_like_a_secret
from ..rotation.survey import Survey
from .report import AuditReport

_DOCKER_SOCKETS = ("/var/run/docker.sock", "/run/docker.sock", "/run/containerd/containerd.sock")
_REFUSALS = (401, 403)
# Runs in a brain, and prints the labels of the addresses that accept a connection. It sends nothing to them.
_DIAL = """
import json, selectors, socket, sys, time
targets, reached = json.loads(sys.argv[1]), []
for start in range(0, len(targets), 500):
    waiting = selectors.DefaultSelector()
    for label, address, port in targets[start:start + 500]:
        each = socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET)
        each.setblocking(False)
        if each.connect_ex((address, port)) in (0, 115):
            waiting.register(each, selectors.EVENT_WRITE, label)
    deadline = time.monotonic() + 1
    while waiting.get_map() and time.monotonic() < deadline:
        for key, _ in waiting.select(0.1):
            waiting.unregister(key.fileobj)
            if not key.fileobj.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
                reached.append(key.data)
            key.fileobj.close()
    for key in list(waiting.get_map().values()):
        key.fileobj.close()
print(json.dumps(reached))
"""


def owners_of(survey: Survey) -> dict[str, str]:
    """By brain, its customer, or nothing for the operator's. The inventory's word wins over the container's."""
    owners = {}
    for name, live in survey.live.items():
        record = survey.state.instances.get(name)
        owners[name] = live.spec.labels.get(CUSTOMER_LABEL) or str((record and record.settings.get("customer")) or "")
    owners.update({one.name: one.customer for one in survey.host.present if one.customer and one.name in owners})
    owners.pop(MEMORY, None)
    return owners


class IsolationAudit:
    def __init__(self, session: Session, survey: Survey, report: AuditReport) -> None:
        self._session, self._survey, self._report = session, survey, report
        self._layout, self._live, self._owners = session.layout, survey.live, owners_of(survey)
        self._brains = sorted(filter(survey.host.selects, self._owners))
        self._host_values = env_file_at(self._layout.env_file).values
        # By value: the brains that have it.
        self._holders: dict[str, list[str]] = {}
        for name in sorted(self._owners):
            for value in set(self._identifying(name).values()):
                self._holders.setdefault(value, []).append(name)
        self._private = self._private_paths()

    def run(self) -> None:
        self._check_containers()
        customers_brains = [name for name in self._brains if self._owners[name]]
        for name in self._brains:
            self._report.add_check(name, "mount", "it mounts nothing that is another's", self._mount_problems(name))
        for name in customers_brains:
            self._report.add_check(name, "shared secret", "it holds no secret of anyone else's", self._shared(name))
        if any(self._owners.values()):
            in_parallel(self._check_key, self._brains, 8)
            in_parallel(self._check_network, customers_brains, 8)
            self._check_memory(customers_brains)

    def _check_containers(self) -> None:
        """Compare each container with the one that `site` would create now."""
        plan = make_plan(self._layout, self._session.request, observe(self._session))
        for step in (step for step in plan.steps if step.live and self._survey.host.selects(step.name)):
            causes = [difference.cause for difference in step.differences if difference.isolation]
            recreate = f"recreate it with site -e brain_only={step.name}"
            problems = [f"is less isolated than a new container ({name_some(causes)}); {recreate}"] if causes else []
            if step.live and step.live.inspected["HostConfig"].get("Privileged"):
                problems.append(f"is privileged, and so can reach everything on the host; {recreate}")
            self._report.add_check(step.name, "confinement", "it is confined as a new container would be", problems)
        for name in (MEMORY, *self._brains):
            directory = self._layout.data_directory(name).resolve()
            if name in self._live and directory.is_dir():
                # Any closed directory on the way to it will do.
                is_open = all(path.stat().st_mode & 0o001 for path in (directory, *directory.parents))
                problems = [f"every account on the host can enter {directory}; run site"] if is_open else []
                self._report.add_check(name, "data mode", "its data is closed to other accounts", problems)

    def _private_paths(self) -> dict[Path, tuple[str, str]]:
        """By real path: what it is, and the brain or the customer that may mount it."""
        layout = self._layout
        paths = {Path(path): ("the Docker socket", "") for path in _DOCKER_SOCKETS}
        if (socket := os.environ.get("DOCKER_HOST", "")).startswith("unix://"):
            paths[Path(socket.removeprefix("unix://"))] = ("the Docker socket", "")
        paths.update(dict.fromkeys((layout.secrets, layout.env_file), ("the host's secrets", "")))
        paths[layout.state] = ("the host's state", "")
        paths[layout.archives] = ("the backups", "")
        paths[layout.brain_data] = ("other brains' data", "")
        paths[layout.customers] = ("other customers' folders", "")
        for name in (MEMORY, *self._owners):
            paths[layout.data_directory(name)] = (f"the data of {name}", f"brain {name}")
        for instance in self._survey.host.present:
            paths[layout.secrets_file(instance)] = (f"the secrets of {instance.name}", f"brain {instance.name}")
            paths[layout.secrets / "keys" / instance.name] = (f"the keys of {instance.name}", f"brain {instance.name}")
        for customer in set(self._owners.values()):
            paths[layout.customer_prompts(customer)] = ("someone else's prompts", f"customer {customer}")
            paths[layout.recoveries_of(customer)] = ("someone else's recoveries", f"customer {customer}")
            if customer:
                paths[layout.customer_directory(customer)] = (f"the folder of {customer}", f"customer {customer}")
        return {path.resolve(): what for path, what in paths.items()}

    def _mount_problems(self, name: str) -> Iterator[str]:
        spec, customer = self._live[name].spec, self._owners[name]
        own = (f"brain {name}", f"customer {customer}")
        for mount in (mount for mount in spec.mounts if not mount.source.startswith(VOLUME)):
            source = Path(mount.source).resolve()
            around = next((path for path in (source, *source.parents) if path in self._private), None)
            is_own_file = mount.read_only and (
                source.parent == self._layout.copies.resolve()
                or (mount.source == spec.env.get(KEY_PATH) and source.parent.parent.name != "keys")
            )
            exposed = [self._private[around]] if around and not is_own_file else []
            if not around:
                exposed = [what for path, what in self._private.items() if source in path.parents]
            if what := next((what for what, owner in exposed if owner not in own), ""):
                yield f"mounts {mount.source}, and so can read {what}"
            elif customer and source == self._layout.pricing.resolve() and not mount.read_only:
                yield f"can edit {mount.source}, which every brain reads"

    def _identifying(self, name: str) -> dict[str, str]:
        """Its secrets, and what else would let it pass for another brain."""
        return {
            key: value
            for key, value in self._survey.containers[name].items()
            if value and (key in (KEY_PATH, "ROBOT_ID") or is_named_like_a_secret(key))
        }

    def _others_with(self, name: str, value: str) -> list[str]:
        return [other for other in self._holders.get(value, ()) if self._owners[other] != self._owners[name]]

    def _shared(self, name: str) -> Iterator[str]:
        instance = next((one for one in self._survey.host.present if one.name == name), None)
        host_secrets = set(self._host_values.values())
        for key, value in sorted(self._identifying(name).items()):
            others = self._others_with(name, value)
            if key == "ROBOT_ID":
                others = [other for other in others if self._owners[other]]
            if instance and key in instance.share and key != KEY_PATH:
                self._report.notes.append(f"{name} has the host's {key}, since its `share` names it.")
            elif others:
                yield f"has the same {key} as {name_some(others)}"
            elif key != "ROBOT_ID" and value in host_secrets:
                yield f"has the host's {key}" + ("; give it its own" if key in PROVIDER_KEYS else "")

    def _check_key(self, name: str) -> None:
        """A brain is never sent another's key, since one that is compromised would keep it."""
        live, what = self._live[name], "its own key opens it, a wrong one does not, and nobody else has that key"
        key, route = live.spec.env.get("OPERATOR_KEY", ""), self._survey.host.contract.operator_route
        problems = (
            [f"the operator key of {name_some(others)} opens it"] if (others := self._others_with(name, key)) else []
        )
        try:
            own, wrong = (_status(live, route, each) for each in (key, secrets.token_hex(32)))
        except probe.NoAnswer as error:
            self._report.add_untried(name, "key", what, str(error), problems, is_finding=live.status == "running")
            return
        if own in _REFUSALS:
            problems.append("refuses its own OPERATOR_KEY, so it has another, perhaps from its secret store")
        if wrong in _REFUSALS:
            self._report.add_check(name, "key", what, problems)
        else:
            reason = f"{route} needs no key; name a route that does in brain_contract.operator_route"
            self._report.add_untried(name, "key", what, reason, problems, is_finding=False)

    def _check_network(self, name: str) -> None:
        live = self._live[name]
        others = {other: self._live[other] for other, owner in self._owners.items() if owner != self._owners[name]}
        gateways = [network["Gateway"] for network in _networks(live) if network.get("Gateway")]
        targets = [
            (f"{other} at {address}:{port}", address, port)
            for other, container in others.items()
            if container.is_up
            for address, port in _addresses_of(container, gateways)
        ]
        what = f"from inside it, none of the {len(targets)} addresses of other owners' brains answers"
        if live.status != "running":
            self._report.add_untried(name, "network", what, f"it is {live.status}", [], is_finding=False)
            return
        try:
            # Its own port shows that the probe works.
            argument = json.dumps([("", "127.0.0.1", BRAIN_PORT), *targets])
            reached = json.loads(run_python(self._session.engine, live.id, "try the ports", _DIAL, argument))
            if "" not in reached:
                raise BrainError("the probe did not reach even the brain's own port")
        except (BrainError, ValueError) as error:
            self._report.add_untried(name, "network", what, str(error).partition("\n")[0], [], is_finding=True)
            return
        reached = sorted(label for label, _, _ in targets if label in reached)
        self._report.add_check(name, "network", what, [f"reaches {name_some(reached)}"] if reached else [])

    def _check_memory(self, customers_brains: list[str]) -> None:
        if (memory := self._live.get(MEMORY)) is None or memory.status != "running":
            return
        robots = {token: robot_id for robot_id, token in all_robot_tokens(memory.spec.env).items()}
        what = "memory refuses a request with no token, and one with a wrong token"
        try:
            is_open = not all(refuses(memory, token) for token in ("", secrets.token_hex(32)))
            self._report.add_check("", "memory", what, ["memory lets anyone in; give it a token"] if is_open else [])
            for name in customers_brains:
                env, problems = self._live[name].spec.env, []
                token = env.get("MEMORY_AUTH_TOKEN", "")
                if token and not is_open and not refuses(memory, token) and robots.get(token) != env.get("ROBOT_ID"):
                    scope = f"robot {robots[token]}'s" if token in robots else "every robot's"
                    problems.append(f"its token opens {scope} memory")
                self._report.add_check(name, "memory", "its token opens no memory but its robot's", problems)
        except probe.NoAnswer as error:
            self._report.add_untried("", "memory", what, str(error), [], is_finding=True)


def refuses(memory: Container, token: str) -> bool:
    return probe.get_own(memory.spec, "/sse", token)[0] in _REFUSALS


def _status(brain: Container, route: str, key: str) -> int:
    if (binding := front_binding(brain.spec)) is None:
        raise probe.NoAnswer("it publishes no port")
    url = f"http://localhost:{binding.port}{route}"
    return probe.get(url, address=binding.local_address, headers={"X-Operator-Key": key})[0]


def _networks(container: Container) -> list[Mapping[str, str]]:
    return list((container.inspected["NetworkSettings"].get("Networks") or {}).values())


def _addresses_of(brain: Container, gateways: list[str]) -> Iterator[tuple[str, int]]:
    """Its own, and the ports that it publishes beyond the host's loopback."""
    yield from ((network["IPAddress"], BRAIN_PORT) for network in _networks(brain) if network.get("IPAddress"))
    for binding in brain.spec.ports:
        if binding.address in WILDCARDS:
            yield from ((gateway, binding.port) for gateway in gateways)
        elif not binding.address.startswith("127.") and binding.address != "::1":
            yield binding.address, binding.port
