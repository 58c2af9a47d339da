"""Turn raw settings into a `Host`, with the rules that span several settings or several instances."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from .._base.errors import Fault, Refused, suggestion
from .contract import MEMORY
from .environment import SECRET_ENDINGS
from .fields import Invalid, faults_of, read_settings
from .host import Host
from .identity import identity_conflicts, parse_identity
from .instance import Instance, robot_id_of
from .manifest import DEFAULT_MANIFEST, check_manifest, robot_of
from .overrides import DEFAULT_SHUTDOWN_BUDGET, SHUTDOWN_BUDGET_KEY, SHUTDOWN_MARGIN, overrides_of, shutdown_seconds

# The other settings are kept in the host's state and shown by `export`, so they must hold no secret.
_NOT_STORED = {
    "instances",
    "sources",
    "env",
    "secret_env",
    "instance_secrets",
    "manifests",
    "profiles",
    "only",
    "allow_cutoff",
    "interrupt",
    "overwrite",
    "claim",
}


def instance_faults(instance: Instance, host: Host) -> tuple[Instance, list[Fault]]:
    """The instance with its identity filled in, which needs the robot id, and what is wrong with it."""
    name = instance.name
    faults = [Fault(name, "name", "is reserved for the memory container; pick another")] if name == MEMORY else []
    if instance.present:
        faults += [Fault(name, *problem) for problem in _contradictions(instance, host)]
    robot = instance.robot or _declared_robot(instance, host)
    try:
        robot_id = robot_id_of(instance, robot)
    except Invalid as invalid:
        faults += faults_of(name, invalid, "robot_id") if instance.present else []
        robot_id = name
    if "identity" in instance.declared:
        identity, identity_faults = parse_identity(instance.declared["identity"], name=name, robot_id=robot_id)
        instance = replace(instance, identity=identity)
        faults += identity_faults
        if instance.present and "memory" not in instance.declared and not instance.customer:
            faults.append(Fault(name, "memory", "must be stated beside an identity, since admin sees every customer"))
        if instance.present and not (robot or instance.robot_id or "robot" in instance.declared):
            faults.append(Fault(name, "robot_id", "is needed for the identity's grant; set it, or robot"))
    return instance, faults


def _declared_robot(instance: Instance, host: Host) -> str | None:
    keys = [instance.manifest] if instance.manifest else [instance.name, DEFAULT_MANIFEST]
    manifest = next((host.manifests[key] for key in keys if key in host.manifests), None)
    try:
        return robot_of(manifest) if isinstance(manifest, dict) else None
    except Invalid:
        return None  # Reported with the manifest.


def _contradictions(instance: Instance, host: Host) -> Iterator[tuple[str, str]]:
    if instance.primary and not instance.https:
        yield "primary", "needs HTTPS; remove it, or https: false"
    if instance.primary and instance.https_port not in (None, 443):
        yield "primary", "is served on 443; remove it, or https_port"
    if instance.https_port and not instance.https:
        yield "https_port", "contradicts https: false; remove one of them"
    if instance.share and not instance.customer:
        yield "share", "is for a customer's brain, and this one gets all of brain.env; remove it, or set customer"
    if instance.customer and instance.customer != instance.customer.strip():
        yield "customer", "starts or ends with a space, so it would be a customer of its own; remove the space"
    if any(host.contract.servers_separator in url for url in instance.servers):
        yield "servers", f"a URL cannot hold {host.contract.servers_separator!r}, which separates them"
    for key in instance.env:
        if key in host.instance_secrets.get(instance.name, {}):
            yield f"env.{key}", "is in brain_instance_secrets too; keep one"
        elif key.endswith(SECRET_ENDINGS):
            yield f"env.{key}", "looks like a secret, and env is not kept as one; move it to brain_instance_secrets"
    try:
        overrides_of(instance, host.contract)
        needed, timeout = shutdown_seconds(instance), host.stop_timeout_of(instance)
    except Invalid as invalid:
        yield from invalid.problems
        return
    if needed > timeout and needed != DEFAULT_SHUTDOWN_BUDGET + SHUTDOWN_MARGIN:
        yield (
            f"overrides.{SHUTDOWN_BUDGET_KEY}",
            f"a stop may take {needed:g} s, and the brain would be killed after {timeout} s; raise stop_timeout",
        )


def host_faults(host: Host, *, complete: bool) -> Iterator[Fault]:
    """`complete` is false when an instance had no usable name, so that no name can be called unknown."""
    yield from _repeated(list(host.instances), "name", lambda instance: instance.name, "give each its own")
    present = host.present
    yield from _repeated(present, "port", lambda instance: instance.port, "give each its own")
    yield from _repeated(present, "https_port", _fixed_https_port, "one brain can be primary or hold a port")
    yield from _repeated(present, "secrets_file", lambda instance: instance.secrets_file, "give each its own")
    for instance in present:
        for key, port in (("port", instance.port), ("https_port", instance.https_port)):
            if port == host.memory.port:
                yield Fault(instance.name, key, f"{port} is memory's port; pick another")
    yield from identity_conflicts({instance.name: instance.identity for instance in present if instance.identity})
    for key in sorted(host.env.keys() & host.secret_env.keys()):
        yield Fault("", f"brain_env.{key}", "is in brain_secret_env too; keep one")
    for key in (key for key in host.memory.env if key.endswith(SECRET_ENDINGS)):
        yield Fault("", f"brain_memory.env.{key}", "looks like a secret; move it to secrets/memory.env on the host")
    known = [instance.name for instance in host.instances]
    for name in sorted(host.instance_secrets.keys() - known) if complete else ():
        yield Fault("", f"brain_instance_secrets.{name}", f"is not an instance; {suggestion(name, known)}")
    for name in sorted(set(host.claim) - set(known)) if complete else ():
        yield Fault("", "brain_claim", f"{name} is not an instance; {suggestion(name, known)}")
    for key, manifest in host.manifests.items():
        try:
            check_manifest(manifest, host.contract.manifest_list_key, strict=True)
        except Invalid as invalid:
            yield from faults_of("", invalid, f"brain_manifests.{key}")


def _fixed_https_port(instance: Instance) -> int | None:
    return 443 if instance.primary else instance.https_port


def without_conflicts(stored: Mapping[str, Mapping[str, Any]], preferred: Collection[str]) -> list[dict[str, Any]]:
    """Stored instances, with each Serve port left to one of them, a `preferred` one if possible.

    A brain that the inventory has stopped listing keeps its stored settings, even once another has become primary.
    """
    instances = {name: dict(settings) for name, settings in stored.items()}
    taken = set()
    for name in sorted(instances, key=lambda name: name not in preferred):
        settings = instances[name]
        port = str(443 if settings.get("primary") else settings.get("https_port") or "")
        if port and port in taken:
            settings.pop("primary", None)
            settings.pop("https_port", None)
        taken.add(port)
    return list(instances.values())


def _repeated(
    instances: list[Instance], key: str, value_of: Callable[[Instance], Hashable], remedy: str
) -> Iterator[Fault]:
    holders = defaultdict(list)
    for instance in instances:
        holders[value_of(instance)].append(instance)
    for value, (first, *others) in holders.items():
        for other in others if value is not None else ():
            shown = "primary" if other.primary and key == "https_port" else key
            yield Fault(other.name, shown, f"{value} is taken by {first.name}; {remedy}")


def parse_host(raw: Mapping[str, Any]) -> Host:
    """Validate all that can be judged without the host. Raises `Refused` with every fault."""
    found, problems = read_settings(Host, raw)
    faults = [Fault("", f"brain_{key}", problem) for key, problem in problems]
    listed = found.pop("instances", [])
    stored = {key: value for key, value in raw.items() if key not in _NOT_STORED and value is not None}
    host = Host(**found, declared=stored)
    instances = []
    for position, item in enumerate(listed, 1):
        instance, its_faults = _parse_instance(item, f"instance {position}", host)
        faults += its_faults
        instances += [instance] if instance else []
    host = replace(host, instances=tuple(instances))
    faults += host_faults(host, complete=len(instances) == len(listed))
    if faults:
        raise Refused(faults)
    return host


def _parse_instance(raw: object, position: str, host: Host) -> tuple[Instance | None, list[Fault]]:
    if not isinstance(raw, Mapping):
        return None, [Fault(position, "", "must be a mapping, such as {name: main, robot: rap-1}")]
    found, problems = read_settings(Instance, raw)
    faults = [Fault(found.get("name", position), key, problem) for key, problem in problems]
    if "name" not in found:
        return None, faults
    found.pop("identity", None)
    if found.get("customer"):
        found.setdefault("memory", "scoped")
    # Those who read the stored settings must not take the text "false" for true.
    switches = {key: value for key, value in found.items() if isinstance(value, bool)}
    instance = Instance(**found, declared={key: value for key, value in raw.items() if value is not None} | switches)
    instance, more = instance_faults(instance, host)
    # A key that was refused once is not refused again for being absent.
    refused = {fault.key for fault in faults}
    return instance, faults + [fault for fault in more if fault.key not in refused]
