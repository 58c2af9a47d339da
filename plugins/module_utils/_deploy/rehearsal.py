"""Boot a new container on a copy of the data, with no network, while the old one still serves.

Most bad deploys fail here and stop nobody. With no network it can move no robot and spend nothing.
"""

from __future__ import annotations

import json
import time
from collections.abc import Hashable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from .._base.clock import epoch
from .._base.errors import BrainError
from .._docker.spec import HELPER_LABEL, PREFIX_LABEL, Spec
from .._plan.model import ContainerStep
from .._session.missions import run_python
from .._session.session import Session
from .._settings.contract import BRAIN_PORT, MEMORY, MEMORY_PORT, PRICING_MOUNT, RECOVERIES_MOUNT, Contract
from .._settings.environment import uses_store
from .._settings.instance import Mount
from .containers import last_log_lines
from .snapshots import helper_image, scratch_copy

# It runs inside the container, which publishes no port. It prints the ready answer, or null after two seconds.
_PROBE = """
import http.client, json, sys, time
port, route, deadline, answer = int(sys.argv[1]), sys.argv[2], time.monotonic() + 2, None
while answer is None and time.monotonic() < deadline:
    try:
        connection = http.client.HTTPConnection("127.0.0.1", port, timeout=3)
        connection.request("GET", route)
        reply = connection.getresponse()
        body = {"status": "ready"} if route == "/sse" else json.loads(reply.read(2**20))
        answer = body if body["status"] == "ready" else None
    except (OSError, ValueError, LookupError, TypeError, http.client.HTTPException):
        pass
    time.sleep(0 if answer else 0.05)
print(json.dumps(answer))
"""
# An image with no Python cannot be asked, so it only has to stay up this long.
_UNASKED_SECONDS = 3
_MANIFEST_KEYS = "brain_contract.manifest_mount, manifest_variable or manifest_list_key"


@dataclass
class Boot:
    """How an offline boot went. `problem` is empty if the container became ready."""

    container: str
    problem: str = ""
    exited: bool = False
    timed_out: bool = False
    log: list[str] = field(default_factory=list)


def combination_of(step: ContainerStep, contract: Contract) -> Hashable:
    """Steps with the same combination share one rehearsal. The old image stands for the schema of the data."""
    image = step.record.image_id if step.record else ""
    old_image = step.live.image_id if step.live and step.new_image else ""
    return step.name == MEMORY, image, old_image, _configuration(step.result, contract)


def needs_rehearsal(step: ContainerStep, contract: Contract) -> bool:
    """Whether the swap would stop a container, and boot something that this container has not booted."""
    if not (step.live and step.live.is_up and step.result):
        return False
    if step.new_image or _configuration(step.live.spec, contract) != _configuration(step.result, contract):
        return True
    # Profiles are edited in place, and read at the start.
    started = epoch(step.live.started_at)
    sources = [Path(mount.source) for mount in step.result.mounts if _holds_profiles(mount, contract)]
    with suppress(OSError):
        return any(path.stat().st_mtime > started for source in sources for path in (source, *source.glob("*")))
    return True


def _holds_profiles(mount: Mount, contract: Contract) -> bool:
    return Path(mount.target).is_relative_to(contract.profiles_directory)


def _configuration(spec: Spec | None, contract: Contract) -> Hashable:
    if spec is None:
        return None
    profiles = frozenset((mount.source, mount.target) for mount in spec.mounts if _holds_profiles(mount, contract))
    return spec.env.get("RVC_OVERRIDES", ""), spec.source_of(contract.manifest_mount), profiles


def rehearse(session: Session, step: ContainerStep) -> Boot:
    """A rehearsal that says nothing about the new container counts as passed, with a warning."""
    if not (step.desired and step.record):
        raise ValueError(f"the step for {step.name} needs no new container")
    session.request.progress(step.name, "rehearsing the new container on a copy of the data, with no network")
    spec, contract = replace(step.desired.spec, image=step.record.image_id), session.host.contract
    boot = _boot_on_copy(session, step, spec)
    if _found_no_servers(boot) and step.desired.servers and not boot.problem:
        boot.problem = f"it found none of its manifest's servers; if it reads manifests otherwise, set {_MANIFEST_KEYS}"
    if boot.problem and (reason := _why_inconclusive(session, step, boot)):
        session.notices.warnings.append(f"{step.name}: its rehearsal proved nothing, since {reason}: {boot.problem}")
        return Boot(boot.container)
    if boot.problem:
        boot.problem += _contract_advice(contract, boot.log)
    return boot


def _found_no_servers(boot: Boot) -> bool:
    return any("no MCP servers resolved" in line for line in boot.log)


def _why_inconclusive(session: Session, step: ContainerStep, boot: Boot) -> str:
    """Some failures may come of being offline. The container that serves now shows whether they do."""
    if any("Read-only file system" in line for line in boot.log):
        return "it writes to a mount that a rehearsal makes read-only"
    may_be_offline = boot.timed_out or (_found_no_servers(boot) and not boot.exited)
    if not (may_be_offline and step.live and session.engine.image(step.live.image_id)):
        return ""
    session.request.progress(step.name, "the rehearsal failed; trying the running image in the same way")
    running = _boot_on_copy(session, step, replace(step.live.spec, image=step.live.image_id))
    same = running.timed_out if boot.timed_out else _found_no_servers(running)
    if same:
        return "the running image does the same without a network"
    return ""


def _contract_advice(contract: Contract, log: list[str]) -> str:
    """Name the `brain_contract` key to change, where the image rejected an override whose spelling is assumed."""
    for setting, key in vars(contract).items():
        is_override = setting.endswith("_key") and not setting.startswith("manifest")
        if is_override and any(f"Could not override '{key}'" in line for line in log):
            return f"; the image has no override {key}, so give its own name for that in brain_contract.{setting}"
    return ""


def _boot_on_copy(session: Session, step: ContainerStep, spec: Spec) -> Boot:
    with ExitStack() as stack:
        copy = None
        if step.live and (source := spec.source_of(session.host.contract.data_mount(step.name))):
            try:
                image = helper_image(session, step.live.image_id, spec.image)
                copy = stack.enter_context(scratch_copy(session, image, Path(source)))
            except BrainError as error:
                reason = str(error).partition("\n")[0]
                session.notices.warnings.append(f"{step.name}: rehearsed on an empty database: {reason}")
        return stack.enter_context(offline_boot(session, step.name, spec, copy))


@contextmanager
def offline_boot(
    session: Session, name: str, spec: Spec, data: Path | None = None, network: str = "none"
) -> Iterator[Boot]:
    """Run `spec` with no network and nothing of the host's to write to, on `data` or on an empty data directory.

    `network` may name another offline container, whose loopback it then shares.
    """
    engine = session.engine
    boot = Boot(engine.create(None, _offline_request(session, name, spec, data, network)))
    try:
        try:
            engine.start(boot.container)
        except BrainError as error:
            boot.problem = str(error)
        else:
            _wait_until_ready(session, name, boot)
        boot.log = last_log_lines(session, boot.container)
        yield boot
    finally:
        with suppress(BrainError):  # The next run removes it.
            engine.remove(boot.container, force=True)


def _offline_request(session: Session, name: str, spec: Spec, data: Path | None, network: str) -> dict[str, object]:
    data_mount = session.host.contract.data_mount(name)
    writable = {mount.target for mount in spec.mounts if not mount.read_only}
    emptied = writable & {data_mount, PRICING_MOUNT, RECOVERIES_MOUNT}
    mounts = [Mount(mount.source, mount.target, True) for mount in spec.mounts if mount.target not in emptied]
    if data:
        mounts.append(Mount(str(data), data_mount))
        emptied.discard(data_mount)
    env = dict(spec.env)
    if uses_store(env):
        # Or it would wait for a secret store that it cannot reach. The gate checks the identity.
        env["BINABIK_SECRETS_BACKEND"] = "env"
        env.setdefault("OPERATOR_KEY", "only-for-this-rehearsal")
    offline = replace(spec, env=env, mounts=tuple(mounts), ports=(), hosts={}, networks=("none",))
    request = offline.create_request(session.host.prefix, name)
    request.pop("NetworkingConfig", None)
    # With these labels, the next run removes it if this one is killed.
    request["Labels"] = {PREFIX_LABEL: session.host.prefix, HELPER_LABEL: "true"}
    request["HostConfig"].update(
        NetworkMode=network, RestartPolicy={"Name": "no"}, Tmpfs=dict.fromkeys(emptied, "mode=1777")
    )
    return request


def _wait_until_ready(session: Session, name: str, boot: Boot) -> None:
    engine, began = session.engine, time.monotonic()
    address = (str(MEMORY_PORT), "/sse") if name == MEMORY else (str(BRAIN_PORT), "/api/readyz")
    failing_since = None
    while True:
        try:
            ready = bool(json.loads(run_python(engine, boot.container, "probe the rehearsal", _PROBE, *address)))
            failing_since = None
        except (BrainError, ValueError):
            failing_since = failing_since or time.monotonic()
            ready = time.monotonic() - failing_since > _UNASKED_SECONDS
            time.sleep(0.1)
        found = engine.inspect(boot.container)
        if found is None or found.status != "running":
            boot.problem = f"it exited with code {found.exit_code}" if found else "its container was removed"
            boot.exited = True
        elif not ready and time.monotonic() - began > session.host.ready_timeout:
            boot.problem, boot.timed_out = f"not ready after {session.host.ready_timeout} s", True
        if ready or boot.problem or session.interrupted.is_set():
            return
