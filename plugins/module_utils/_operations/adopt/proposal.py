"""The settings of a whole host: ours from its state, and those of old containers from the containers."""

from __future__ import annotations

from dataclasses import dataclass, replace

from ..._base.errors import Fault, Refused
from ..._docker.spec import BRAIN_LABELS, PREFIX_LABEL, Container
from ..._files.layout import Layout
from ..._settings.contract import MEMORY
from ..._settings.host import Host
from ..._settings.instance import Instance
from ..._settings.validate import parse_host
from ..._state.records import State
from .brain import read_brain
from .host import read_absent_memory, read_host, read_memory
from .model import LegacyHost, Settings, merged
from .risks import note_losses

# No container shows these, so one that the old script replaced goes on with what its name had before.
_UNSEEN = ("hold", "identity")


@dataclass
class Proposal:
    shared: Settings
    instances: dict[str, Settings]
    # The containers that are being taken over now.
    fresh: dict[str, Container]

    @property
    def settings(self) -> Settings:
        return {**self.shared, "instances": list(self.instances.values())}


def is_old(live: Container) -> bool:
    return PREFIX_LABEL not in live.spec.labels


def propose(legacy: LegacyHost, state: State, base: Settings) -> Proposal:
    """`base` are the host's settings as far as they are known. The scene's layout follows what is learnt."""
    given, containers = legacy.layout.host, dict(sorted(legacy.fleet.containers.items()))
    records = {name: state.instances[name] for name in containers.keys() & state.instances.keys()}
    old = {name: live for name, live in containers.items() if is_old(live) and (given.selects(name) or name == MEMORY)}
    fresh = {name: live for name, live in old.items() if name not in records or records[name].adopted != live.id}
    known = {name: records[name].settings for name in containers if name in records and name not in fresh}
    known = {name: dict(settings) for name, settings in known.items() if settings}
    brains = {name: live for name, live in fresh.items() if name != MEMORY}
    if fresh:
        _require_env_file(legacy, bool(brains))
    _note_strangers(legacy)
    shared = _learn(legacy, base, {})
    # Once brains depend on the host's settings, a newcomer must not change them.
    if brains and not known:
        shared = _learn(legacy, shared, read_host(legacy, list(brains.values())))
    if MEMORY in fresh:
        shared = _learn(legacy, shared, read_memory(legacy, fresh[MEMORY]))
    elif brains and MEMORY not in containers:
        shared = _learn(legacy, shared, read_absent_memory(legacy, list(brains.values())))
    taken = {
        legacy.layout.secrets_file(Instance(name, secrets_file=each.get("secrets_file")))
        for name, each in known.items()
    }
    for name, live in brains.items():
        before = records[name].settings if name in records else {}
        known[name] = read_brain(legacy, name, live, _declared_variables(given, name), taken)
        known[name].update({key: before[key] for key in _UNSEEN if key in before})
    for name, live in old.items():
        note_losses(legacy, name, live)
    for finding in legacy.findings:
        if finding.holds and finding.subject in brains:
            known[finding.subject]["hold"] = True
    return Proposal(shared, dict(sorted(known.items())), fresh)


def beside(given: Host, settings: Settings) -> Host:
    """These settings, with the values and manifests that an inventory gives beside them."""
    private = ("env", "secret_env", "instance_secrets", "manifests", "overwrite", "sources")
    return replace(parse_host(settings), **{name: getattr(given, name) for name in private})


def _learn(legacy: LegacyHost, settings: Settings, learnt: Settings) -> Settings:
    settings = merged(settings, {key: value for key, value in learnt.items() if value})
    legacy.layout = Layout(beside(legacy.layout.host, settings), legacy.layout.account)
    return settings


def _declared_variables(given: Host, name: str) -> set[str]:
    listed = (key for instance in given.instances if instance.name == name for key in instance.env)
    return {*given.env, *given.secret_env, *given.instance_secrets.get(name, {}), *listed}


def _require_env_file(legacy: LegacyHost, needed: bool) -> None:
    """Without it, every key would pass for one brain's own and be copied."""
    if needed and not legacy.disk.exists(legacy.layout.env_file):
        problem = "does not exist; set brain_root or brain_env_file (BRAIN_ROOT, BRAIN_ENV) to the old script's"
        raise Refused([Fault("", str(legacy.layout.env_file), problem)])


def _note_strangers(legacy: LegacyHost) -> None:
    prefix, seen = legacy.layout.host.prefix, {live.id for live in legacy.fleet.containers.values()}
    for listed in legacy.fleet.everything:
        is_brain = PREFIX_LABEL not in listed.labels and any(label in listed.labels for label in BRAIN_LABELS)
        if is_brain and listed.name.startswith(prefix) and listed.id not in seen:
            legacy.find(
                listed.name,
                "it is left alone, since an instance's name has only letters, digits, - and _",
                "stop it, rename its data directory, and list it under that name",
            )
