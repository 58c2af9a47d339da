"""Propose settings for a whole host: from its state for our containers, else from the containers themselves."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from ..._base.errors import Fault, Refused
from ..._docker.spec import BRAIN_LABELS, PREFIX_LABEL, VOLUME, Container
from ..._files.disk import Disk
from ..._files.layout import Layout
from ..._plan.ports import front_binding
from ..._settings.contract import DATA_MOUNT, GATEWAY_NAME, MEMORY
from ..._settings.environment import MEMORY_KEYS
from ..._settings.host import Host
from ..._settings.instance import Instance
from ..._settings.validate import parse_host
from ..._state.records import State
from .brain import read_brain, serve_entry_of
from .model import LegacyHost, Settings, merged, most_common
from .mounts import PROFILES_OVERRIDE, as_settings, learn_mount_points, manifest_of
from .overrides import learn_spelling, split_overrides
from .risks import note_losses
from .variables import EnvSource, keep_on_host, split_plain_from_secret, variables_in_no_file

# No container shows these settings, so a brain that the old script replaced keeps the values stored for its name.
_CARRIED_OVER = ("hold", "identity")


@dataclass
class Proposal:
    shared: Settings
    instances: dict[str, Settings]
    # The containers that are being taken over now.
    taken_over: dict[str, Container]

    @property
    def settings(self) -> Settings:
        return {**self.shared, "instances": list(self.instances.values())}


def is_legacy(live: Container) -> bool:
    return PREFIX_LABEL not in live.spec.labels


def propose(legacy: LegacyHost, state: State, base: Settings) -> Proposal:
    """`base` are the host's settings as far as they are known. `legacy.layout` is updated with what is learnt."""
    given, containers = legacy.layout.host, dict(sorted(legacy.fleet.containers.items()))
    records = {name: state.instances[name] for name in containers.keys() & state.instances.keys()}
    old = {
        name: live for name, live in containers.items() if is_legacy(live) and (given.selects(name) or name == MEMORY)
    }
    taken_over = {name: live for name, live in old.items() if name not in records or records[name].adopted != live.id}
    known = {name: records[name].settings for name in containers if name in records and name not in taken_over}
    known = {name: dict(settings) for name, settings in known.items() if settings}
    brains = {name: live for name, live in taken_over.items() if name != MEMORY}
    if taken_over:
        _require_env_file(legacy, bool(brains))
    _note_invalid_names(legacy)
    shared = _learn(legacy, base, {})
    # Once brains depend on the host's settings, a newcomer must not change them.
    if brains and not known:
        shared = _learn(legacy, shared, read_host(legacy, list(brains.values())))
    if MEMORY in taken_over:
        shared = _learn(legacy, shared, read_memory(legacy, taken_over[MEMORY]))
    elif brains and MEMORY not in containers:
        shared = _learn(legacy, shared, read_absent_memory(legacy, list(brains.values())))
    taken = {
        legacy.layout.secrets_file(Instance(name, secrets_file=each.get("secrets_file")))
        for name, each in known.items()
    }
    for name, live in brains.items():
        before = records[name].settings if name in records else {}
        known[name] = read_brain(legacy, name, live, _declared_variables(given, name), taken)
        known[name].update({key: before[key] for key in _CARRIED_OVER if key in before})
        # A container that does not name its customer must not turn the brain into one of the operator's.
        known[name].update(
            {key: before[key] for key in ("customer", "share") if before.get(key) and not known[name].get(key)}
        )
    for name, live in old.items():
        note_losses(legacy, name, live)
    for finding in legacy.findings:
        if finding.holds and finding.subject in brains:
            known[finding.subject]["hold"] = True
    return Proposal(shared, dict(sorted(known.items())), taken_over)


def with_inventory_values(given: Host, settings: Settings) -> Host:
    """Parse these settings, and add the inventory's variables, secrets and manifests, which no container shows."""
    private = ("env", "secret_env", "instance_secrets", "manifests", "overwrite", "sources")
    return replace(parse_host(settings), **{name: getattr(given, name) for name in private})


def _learn(legacy: LegacyHost, settings: Settings, learnt: Settings) -> Settings:
    settings = merged(settings, {key: value for key, value in learnt.items() if value})
    legacy.layout = Layout(with_inventory_values(legacy.layout.host, settings), legacy.layout.account)
    return settings


def _declared_variables(given: Host, name: str) -> set[str]:
    listed = (key for instance in given.instances if instance.name == name for key in instance.env)
    return {*given.env, *given.secret_env, *given.instance_secrets.get(name, {}), *listed}


def _require_env_file(legacy: LegacyHost, needed: bool) -> None:
    """Without brain.env, every shared key would look like one brain's own and be copied to its secrets file."""
    if needed and not legacy.disk.exists(legacy.layout.env_file):
        problem = "does not exist; set brain_root or brain_env_file (BRAIN_ROOT, BRAIN_ENV) to the old script's"
        raise Refused([Fault("", str(legacy.layout.env_file), problem)])


def _note_invalid_names(legacy: LegacyHost) -> None:
    prefix, seen = legacy.layout.host.prefix, {live.id for live in legacy.fleet.containers.values()}
    for listed in legacy.fleet.everything:
        is_brain = PREFIX_LABEL not in listed.labels and any(label in listed.labels for label in BRAIN_LABELS)
        if is_brain and listed.name.startswith(prefix) and listed.id not in seen:
            legacy.note(
                listed.name,
                "it is left alone, since an instance's name has only letters, digits, - and _",
                "stop it, rename its data directory, and list it under that name",
            )


def learn_paths(layout: Layout, containers: Mapping[str, Container]) -> Settings:
    """The root and the shared directory, where the settings leave them open and the default is wrong."""
    disk = Disk()
    data_directories = (Path(source) for live in containers.values() if (source := live.spec.source_of(DATA_MOUNT)))
    manifests = (found.source for live in containers.values() if (found := manifest_of(live, disk)))
    learnt = {
        "root": most_common(path.parent.parent for path in manifests if path.parent.name == layout.robots.name),
        "shared": most_common(
            path.parent.parent for path in data_directories if path.parent.name == layout.brain_data.name
        ),
    }
    return {
        key: str(path)
        for key, path in learnt.items()
        if path and key not in layout.host.declared and path != getattr(layout, key)
    }


def read_host(legacy: LegacyHost, brains: list[Container]) -> Settings:
    """The image, stop timeout and contract that the brains share, where the settings say otherwise."""
    host = legacy.layout.host
    overrides = [live.spec.env.get("RVC_OVERRIDES", "") for live in brains]
    facts = learn_spelling(overrides, (live.spec.env.get("EXTRA_MCP_SERVERS", "") for live in brains))
    profiles = (split_overrides(text, facts["overrides_separator"]).get(PROFILES_OVERRIDE) for text in overrides)
    facts.update(learn_mount_points(brains, profiles, legacy.disk))
    stated = host.declared.get("contract", {})
    contract = {fact: value for fact, value in facts.items() if value != getattr(host.contract, fact)}
    common = {
        "image": most_common(live.spec.image for live in brains),
        "stop_timeout": most_common(
            live.spec.stop_timeout for live in brains if 0 < (live.spec.stop_timeout or 0) <= 3600
        ),
    }
    learnt: Settings = {key: value for key, value in common.items() if value and value != getattr(host, key)}
    return {**learnt, "contract": {**contract, **stated}} if contract else learnt


def read_absent_memory(legacy: LegacyHost, brains: list[Container]) -> Settings:
    """Settings for the memory container that `site` will start, such that it accepts the running brains."""
    clients = [live.spec.env for live in brains if live.spec.env.get("MEMORY_URL")]
    ports = (re.fullmatch(rf"http://{GATEWAY_NAME}:(\d{{1,5}})/sse", env["MEMORY_URL"]) for env in clients)
    port = most_common(int(match[1]) for match in ports if match)
    memory: Settings = {"port": port} if port and port != legacy.layout.host.memory.port else {}
    has_token = EnvSource.read(legacy.layout.env_file, legacy.disk).values.get("MEMORY_TOKEN")
    if clients and not has_token:
        memory["auth"] = "none"
    if clients:
        legacy.note(
            MEMORY, "there is no memory container, and `site` starts one", "none, or set `memory: none` on each"
        )
    return {"memory": memory} if memory else {}


def read_memory(legacy: LegacyHost, live: Container) -> Settings:
    layout, spec, before = legacy.layout, live.spec, legacy.layout.host.memory
    memory: Settings = {"image": spec.image, "env": _memory_variables(legacy, live) or None}
    if binding := front_binding(spec):
        further = (each.address for each in spec.ports if each.address not in ("127.0.0.1", legacy.fleet.gateway, "::"))
        memory.update(port=binding.port, bind=next(further, None))
        # Adoption must not make memory reachable from the tailnet if it was not before.
        if legacy.tailnet and not memory["bind"] and not serve_entry_of(legacy, MEMORY, binding):
            memory["serve"] = False
    writable = [mount for mount in spec.mounts if not mount.read_only and not mount.source.startswith(VOLUME)]
    usual = (str(layout.data_directory(MEMORY)), layout.host.contract.memory_data_mount)
    data = min(
        writable, key=lambda mount: (mount.source != usual[0], mount.target != usual[1], mount.target), default=None
    )
    if data is None:
        legacy.note(
            MEMORY,
            f"its data is in no directory of the host, and a recreate mounts {usual[0]}",
            "stop it, copy the data there with `docker cp`, and set brain_contract.memory_data_mount to its path",
        )
    elif data.source != usual[0]:
        memory["data"] = data.source
    target = data.target if data else usual[1]
    memory["mounts"] = as_settings(mount for mount in spec.mounts if mount.target != target) or None
    learnt = {"memory": {key: value for key, value in memory.items() if value not in (None, getattr(before, key))}}
    return {**learnt, "contract": {"memory_data_mount": target}} if target != usual[1] else learnt


def _memory_variables(legacy: LegacyHost, live: Container) -> dict[str, str]:
    layout, given = legacy.layout, legacy.given_env(live)
    shared, own = (EnvSource.read(path, legacy.disk) for path in (layout.env_file, layout.memory_secrets))
    declared = {*layout.host.env, *layout.host.secret_env}
    tokens = {key: given[key] for key in MEMORY_KEYS if given.get(key) and key not in {*shared.values, *declared}}
    keep_on_host(legacy, "", tokens, shared.path)
    # A copy of a provider key would be out of reach of a rotation.
    if copies := sorted(given.keys() & shared.values.keys() - own.values.keys() - set(MEMORY_KEYS)):
        legacy.explained.update((MEMORY, f"env:{key}") for key in copies)
        legacy.note(
            MEMORY,
            f"it has {', '.join(copies)} from brain.env, and a recreate gives it only the memory tokens",
            f"put any that it needs in {own.path}",
        )
    found = variables_in_no_file(legacy, MEMORY, live, shared, own, copies)
    return split_plain_from_secret(
        legacy, MEMORY, {key: value for key, value in found.items() if key not in MEMORY_KEYS}, own.path
    )
