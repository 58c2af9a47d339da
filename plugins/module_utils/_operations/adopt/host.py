"""Work out what the old containers show about the host: its paths, image, contract and memory."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path

from ..._docker.spec import VOLUME, Container
from ..._files.disk import Disk
from ..._files.layout import Layout
from ..._plan.ports import front_binding
from ..._settings.contract import DATA_MOUNT, GATEWAY_NAME, MEMORY
from ..._settings.environment import MEMORY_KEYS
from .model import LegacyHost, Settings, commonest
from .mounts import PROFILES_OVERRIDE, as_settings, learn_places, manifest_of
from .overrides import learn_spelling, split_overrides
from .serving import entry_of
from .variables import Source, keep, keep_on_host, untraced


def learn_paths(layout: Layout, containers: Mapping[str, Container]) -> Settings:
    """The root and the shared directory, where the settings leave them open and the default is wrong."""
    disk = Disk()
    stores = (Path(source) for live in containers.values() if (source := live.spec.source_of(DATA_MOUNT)))
    manifests = (found.source for live in containers.values() if (found := manifest_of(live, disk)))
    learnt = {
        "root": commonest(path.parent.parent for path in manifests if path.parent.name == layout.robots.name),
        "shared": commonest(path.parent.parent for path in stores if path.parent.name == layout.brain_data.name),
    }
    return {
        key: str(path)
        for key, path in learnt.items()
        if path and key not in layout.host.declared and path != getattr(layout, key)
    }


def read_host(legacy: LegacyHost, brains: list[Container]) -> Settings:
    """What the brains have in common, where that is not in the settings already."""
    host = legacy.layout.host
    overrides = [live.spec.env.get("RVC_OVERRIDES", "") for live in brains]
    facts = learn_spelling(overrides, (live.spec.env.get("EXTRA_MCP_SERVERS", "") for live in brains))
    profiles = (split_overrides(text, facts["overrides_separator"]).get(PROFILES_OVERRIDE) for text in overrides)
    facts.update(learn_places(brains, profiles, legacy.disk))
    stated = host.declared.get("contract", {})
    contract = {fact: value for fact, value in facts.items() if value != getattr(host.contract, fact)}
    common = {
        "image": commonest(live.spec.image for live in brains),
        "stop_timeout": commonest(
            live.spec.stop_timeout for live in brains if 0 < (live.spec.stop_timeout or 0) <= 3600
        ),
    }
    learnt: Settings = {key: value for key, value in common.items() if value and value != getattr(host, key)}
    return {**learnt, "contract": {**contract, **stated}} if contract else learnt


def read_absent_memory(legacy: LegacyHost, brains: list[Container]) -> Settings:
    """`site` starts memory for the brains that want it, and it has to be the one that they would be let into."""
    clients = [live.spec.env for live in brains if live.spec.env.get("MEMORY_URL")]
    ports = (re.fullmatch(rf"http://{GATEWAY_NAME}:(\d{{1,5}})/sse", env["MEMORY_URL"]) for env in clients)
    port = commonest(int(match[1]) for match in ports if match)
    memory: Settings = {"port": port} if port and port != legacy.layout.host.memory.port else {}
    has_token = Source.read(legacy.layout.env_file, legacy.disk).values.get("MEMORY_TOKEN")
    if clients and not has_token:
        memory["auth"] = "none"
    if clients:
        legacy.find(
            MEMORY, "there is no memory container, and `site` starts one", "none, or set `memory: none` on each"
        )
    return {"memory": memory} if memory else {}


def read_memory(legacy: LegacyHost, live: Container) -> Settings:
    layout, spec, before = legacy.layout, live.spec, legacy.layout.host.memory
    memory: Settings = {"image": spec.image, "env": _memory_variables(legacy, live) or None}
    if binding := front_binding(spec):
        further = (each.address for each in spec.ports if each.address not in ("127.0.0.1", legacy.fleet.gateway, "::"))
        memory.update(port=binding.port, bind=next(further, None))
        # Adoption must not open a way in that was not there.
        if legacy.tailnet and not memory["bind"] and not entry_of(legacy, MEMORY, binding):
            memory["serve"] = False
    writable = [mount for mount in spec.mounts if not mount.read_only and not mount.source.startswith(VOLUME)]
    usual = (str(layout.data_directory(MEMORY)), layout.host.contract.memory_data_mount)
    data = min(
        writable, key=lambda mount: (mount.source != usual[0], mount.target != usual[1], mount.target), default=None
    )
    if data is None:
        legacy.find(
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
    shared, own = (Source.read(path, legacy.disk) for path in (layout.env_file, layout.memory_secrets))
    declared = {*layout.host.env, *layout.host.secret_env}
    tokens = {key: given[key] for key in MEMORY_KEYS if given.get(key) and key not in {*shared.values, *declared}}
    keep_on_host(legacy, "", tokens, shared.path)
    # A copy of a provider key would be out of reach of a rotation.
    if copies := sorted(given.keys() & shared.values.keys() - own.values.keys() - set(MEMORY_KEYS)):
        legacy.explained.update((MEMORY, f"env:{key}") for key in copies)
        legacy.find(
            MEMORY,
            f"it has {', '.join(copies)} from brain.env, and a recreate gives it only the memory tokens",
            f"put any that it needs in {own.path}",
        )
    found = untraced(legacy, MEMORY, live, shared, own, copies)
    return keep(legacy, MEMORY, {key: value for key, value in found.items() if key not in MEMORY_KEYS}, own.path)
