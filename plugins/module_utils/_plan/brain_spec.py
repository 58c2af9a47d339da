"""Work out what one brain's container should receive."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Collection, Iterable, Mapping
from pathlib import Path

from .._base.errors import Fault
from .._base.text import name_some
from .._docker.spec import VOLUME, Binding, Spec
from .._files.yamlfile import dump_yaml
from .._settings import contract as fixed
from .._settings.environment import (
    DERIVED,
    GENERATED_TOKENS,
    HOST_ONLY_KEYS,
    IGNORED_IN_FILES,
    KEY_PATH,
    PROVIDER_KEYS,
    RETIRED,
    TENANT_KEYS,
    all_robot_tokens,
    is_secret,
    tokens_in,
)
from .._settings.fields import Invalid, faults_of
from .._settings.instance import Instance, Mount, robot_id_of
from .._settings.manifest import VARIABLE, robot_of
from .._settings.overrides import OVERRIDE_SETTINGS, merged_override_words, override_words, reasoner_variables
from .._settings.values import is_ip_address
from .customers import isolate, shared_env_for
from .drift import confine
from .env_files import EnvDraft
from .manifests import Manifest, Manifests, canonical
from .model import DesiredContainer, Plan
from .prompts import Prompts

MAX_ENVIRONMENT_BYTES = 2**20
_NOT_PASSED_ON = IGNORED_IN_FILES | set(HOST_ONLY_KEYS)
_STANDARD_MOUNTS = ("data directory", "pricing folder", "recoveries folder")
_SHARE_REMEDY = "give it its own in brain_instance_secrets, or name it in `share`"


def extra_mounts(plan: Plan, subject: str, mounts: tuple[Mount, ...]) -> list[Mount]:
    resolved = []
    for mount in mounts:
        source = mount.source
        if not source.startswith(VOLUME):
            source = str(plan.layout.resolve(source))
            if not _exists(plan, Path(source)):
                plan.refuse(Fault(subject, "mounts", f"{source} does not exist; create it, or remove the mount"))
        resolved.append(Mount(source, mount.target, mount.read_only))
    return resolved


def _exists(plan: Plan, path: Path) -> bool:
    try:
        return plan.observed.disk.exists(path)
    except Invalid:
        return True  # In a directory that only root can enter. The engine will refuse it if it is missing.


def _aspects_of(variables: Iterable[str]) -> set[str]:
    return {f"env:{key}" for key in variables}


class DesiredBrains:
    """Builds each brain's desired container from what all brains on the host share."""

    def __init__(self, plan: Plan, shared: EnvDraft, manifests: Manifests, prompts: Prompts) -> None:
        self.plan, self.shared, self.manifests = plan, shared, manifests
        self.prompts = prompts
        self.env = {key: value for key, value in shared.values.items() if key not in _NOT_PASSED_ON}
        self.hand_written = {key for key in shared.values if not shared.ledger.is_declared(key)}
        self.tokens = all_robot_tokens(shared.values)
        plan.secrets.update(self.tokens.values())
        if shared.values.get("MEMORY_TOKEN") in self.tokens.values():
            plan.refuse(Fault("", "MEMORY_ROBOT_TOKENS", "gives a robot the admin token; give it one of its own"))
        # Manifests as YAML, by their canonical text, so that each is dumped once.
        self.rendered: dict[str, bytes] = {}

    def desired(self, instance: Instance, own: EnvDraft, port: int) -> DesiredContainer | None:
        """None if the instance has a fault, which is added to the plan."""
        return _Builder(self, instance, own).build(port)


class _Builder:
    def __init__(self, host_wide: DesiredBrains, instance: Instance, own: EnvDraft) -> None:
        self.host_wide, self.instance, self.plan = host_wide, instance, host_wide.plan
        self.layout, self.contract = self.plan.layout, self.plan.host.contract
        self.record = self.plan.record_of(instance.name)
        self.live = self.plan.observed.fleet.containers.get(instance.name)
        # A blank left in a template must not hide the host's operator key.
        own_values = {key: value for key, value in own.values.items() if value or key != "OPERATOR_KEY"}
        own_env = {key: value for key, value in {**instance.env, **own_values}.items() if key not in _NOT_PASSED_ON}
        self.own, self.host_secrets, from_host = own, list[str](), host_wide.env
        if instance.customer:
            from_host, self.host_secrets = shared_env_for(self.plan, instance, host_wide.env, own_env)
        self.env = {**from_host, **own_env}
        if self.env.get("BINABIK_SECRETS_BACKEND") == "":
            del self.env["BINABIK_SECRETS_BACKEND"]  # A brain takes it unset, and exits on a blank.
        typed_in_host_file = host_wide.hand_written - own_env.keys() - DERIVED.keys()
        self.external_aspects = {"image", *_aspects_of(typed_in_host_file)}
        self.reselected: set[str] = set()
        self.unasked = _aspects_of(RETIRED)
        self._judge_secrets_file(own_values)
        self._follows(["limits"], "limits")
        self.hosts: dict[str, str] = {}
        self.mounts: list[Mount] = []
        self.copies: dict[Path, bytes] = {}
        self.servers: dict[str, str] = {}
        self.titles: dict[str, str] = {}
        self.address: str | None = None
        self.faults: list[Fault] = []
        self.obstacles: list[Fault] = []

    def _judge_secrets_file(self, keys: Collection[str]) -> None:
        """What people type into the file restarts nobody, unless the inventory has just pointed the brain at it."""
        ledger = self.own.ledger
        self.external_aspects |= _aspects_of(key for key in keys if not ledger.is_declared(key))
        self.unasked |= _aspects_of(key for key in keys if ledger.owner(key) is None)
        if self.live and not self._unchanged("secrets_file"):
            self.reselected |= _aspects_of([*keys, *self.live.spec.env])

    def build(self, port: int) -> DesiredContainer | None:
        instance, layout = self.instance, self.layout
        self._collect_faults("manifest", self._add_robot_and_manifest)
        self._collect_faults("profiles_file", self._add_profiles)
        self._collect_faults(KEY_PATH, self._add_credential_file)
        self._collect_faults("", self._add_mounts)
        if self.faults:
            self.plan.refuse(*self.faults)
            return None
        labels = {"brain.robot": self.env["ROBOT_HOST"], "brain.robot_id": self.env.get("ROBOT_ID", "")}
        spec = Spec(
            image=layout.host.image_of(instance),
            env=self.env,
            mounts=tuple(self.mounts),
            ports=(Binding(instance.bind, port, fixed.BRAIN_PORT),),
            stop_timeout=layout.host.stop_timeout_of(instance),
            hosts={**instance.hosts, **self.hosts, fixed.GATEWAY_NAME: "host-gateway"},
            labels={**labels, "brain.memory_scope": instance.memory},
            limits=instance.limits,
        )
        desired = DesiredContainer(
            spec,
            self.external_aspects,
            self.reselected,
            self.copies,
            self.servers,
            self.titles,
            self.address,
            unasked=self.unasked,
            host_secrets=self.host_secrets,
            obstacles=self.obstacles,
        )
        keys = self.host_wide.env.keys() - {*PROVIDER_KEYS, *TENANT_KEYS.values()}
        if instance.customer and (withheld := sorted(filter(self._is_withheld, keys))):
            self.plan.standing_notes.add(instance.name, f"does not get the host's {name_some(withheld)}; see `share`.")
        confine(self.plan, instance.name, desired)
        isolate(self.plan, instance, desired, self.host_wide.shared, self.own)
        return desired

    def _collect_faults(self, key: str, part: Callable[[], None]) -> None:
        try:
            part()
        except Invalid as invalid:
            self.faults += faults_of(self.instance.name, invalid, key)

    def _add_robot_and_manifest(self) -> None:
        instance = self.instance
        manifest = self.host_wide.manifests.choose(instance)
        robot = instance.robot or robot_of(manifest.content)
        try:
            robot_id = robot_id_of(instance, robot)
        except Invalid as invalid:
            self.faults += faults_of(instance.name, invalid, "robot_id")
            return
        self.env.update(BRAIN_NAME=f"brain-{instance.name}", ROBOT_ID=robot_id, ROBOT_PROFILE=instance.profile)
        self.env["ROBOT_HOST"] = self._robot_host(robot) if robot else ""
        if not (robot or instance.robot_id or instance.memory == "scoped"):
            del self.env["ROBOT_ID"]  # It has servers alone, and no robot whose spend or lessons it could claim.
            self._follows(["env:ROBOT_ID", "label:brain.robot_id"], "robot_id", "memory")
        if not instance.robot and not manifest.declared and self._unchanged("manifest", "robot", "robot_id"):
            from_robot = ("env:ROBOT_HOST", "env:ROBOT_ID", "label:brain.robot", "label:brain.robot_id")
            if self.live and self.live.spec.env.get("ROBOT_HOST") != self.env["ROBOT_HOST"]:
                self.external_aspects.update(f"host:{name}" for name in self.hosts)
            self.external_aspects.update(from_robot)
        if instance.servers:
            self.env["EXTRA_MCP_SERVERS"] = self.contract.servers_separator.join(instance.servers)
            self._warn_if_withheld("EXTRA_MCP_HEADER", "each of its `servers`")
        self._add_overrides()
        self._add_memory(robot_id)
        self._add_manifest(manifest, has_robot=bool(robot))

    def _add_overrides(self) -> None:
        instance, contract, aspect = self.instance, self.contract, "env:RVC_OVERRIDES"
        words, switches = merged_override_words(instance, contract, self.env), reasoner_variables(instance, contract)
        self.env.pop("RVC_OVERRIDES", None)
        self.env.update({"RVC_OVERRIDES": contract.overrides_separator.join(words)} if words else {}, **switches)
        self.external_aspects -= {aspect, *_aspects_of(switches)}
        # The rest of a difference comes from an env file, or from how an earlier release spelt the same settings.
        self._follows([aspect, *_aspects_of(switches)], *OVERRIDE_SETTINGS)
        running = self.live.spec.env.get("RVC_OVERRIDES", "") if self.live else ""
        if not self.record.adopted and not all(word in running for word in override_words(instance, contract)):
            self.reselected.add(aspect)

    def _unchanged(self, *settings: str) -> bool:
        """Whether these settings are as they were when the live container was created."""
        return all(self.record.settings.get(key) == self.instance.declared.get(key) for key in settings)

    def _follows(self, aspects: Iterable[str], *settings: str) -> None:
        """Say that a difference in these aspects is asked for exactly when one of these settings has changed."""
        (self.unasked if self._unchanged(*settings) else self.reselected).update(aspects)

    def _robot_host(self, robot: str) -> str:
        """Containers have no MagicDNS, so the robot's address goes into their hosts file. Returns ROBOT_HOST."""
        if is_ip_address(robot) and robot != "::1" and not robot.startswith("127."):
            self.address = robot
            return f"[{robot}]" if ":" in robot else robot
        if is_ip_address(robot) or robot.lower() == "localhost":
            # A container's own hosts file always starts with localhost, so that name cannot be mapped.
            return fixed.GATEWAY_NAME
        live = self.live
        last = live.spec.hosts.get(robot) if live else None
        found = self.plan.observed.addresses.get(robot, [])
        found = ["host-gateway" if address.startswith("127.") else address for address in found]
        self.address = found[0] if found and last not in found else last
        if self.address:
            self.hosts[robot] = self.address
            self.titles[f"host:{robot}"] = f"the address of {robot}"
        if not found and live and live.spec.env.get("ROBOT_HOST") == robot:
            self.plan.warnings.add(
                self.instance.name, "its robot's name does not resolve now, so it keeps the last address"
            )
        elif not found:
            problem = f"{robot} is known to neither Tailscale nor DNS on this host; check the name, or give an address"
            self.faults.append(Fault(self.instance.name, "robot", problem))
        return robot

    def _add_memory(self, robot_id: str) -> None:
        instance = self.instance
        if instance.memory == "none":
            for key in TENANT_KEYS.values():
                self.env.pop(key, None)
            return
        for setting, key in TENANT_KEYS.items():
            if (value := getattr(instance, setting)) is not None:
                self.env[key] = value
                self.external_aspects.discard(f"env:{key}")
        self.env["MEMORY_URL"] = f"http://{fixed.GATEWAY_NAME}:{self.plan.host.memory.port}/sse"
        self._add_memory_token(robot_id)

    def _add_memory_token(self, robot_id: str) -> None:
        instance, shared = self.instance, self.host_wide.shared
        admin_token = shared.values.get("MEMORY_TOKEN", "")
        source, token = ("MEMORY_TOKEN", admin_token)
        if instance.memory == "scoped":
            source, token = "MEMORY_ROBOT_TOKENS", self.host_wide.tokens.get(robot_id, "")
            if robot_id not in tokens_in(shared.values.get(source, "")):
                source = ""  # It was generated.
                earlier = tokens_in(shared.original.values.get(GENERATED_TOKENS, "")).get(robot_id, token)
                if earlier != token and self.plan.request.from_inventory:
                    self.reselected.add("env:MEMORY_AUTH_TOKEN")
            if not token and instance.customer and not admin_token:
                problem = (
                    "is open, so this customer could read everyone's; set brain_memory.auth: token, or memory: none"
                )
                self.obstacles.append(Fault(instance.name, "memory", problem))
            elif not token and shared.readable:
                problem = (
                    f"is scoped, and MEMORY_ROBOT_TOKENS has no token for robot id {robot_id}; add {robot_id}:<token>"
                )
                self.faults.append(Fault(instance.name, "memory", problem))
        if instance.memory == "scoped" and len(admin_token) >= 8:
            leaks = [key for key, value in self.env.items() if admin_token in value.split() or value == admin_token]
            self.faults += [
                Fault(instance.name, key, "would hand a scoped brain the admin memory token") for key in leaks
            ]
        if token:
            self.env["MEMORY_AUTH_TOKEN"] = token
            self.titles["env:MEMORY_AUTH_TOKEN"] = "memory token"
        if not source or source in self.host_wide.hand_written:
            self.external_aspects.add("env:MEMORY_AUTH_TOKEN")

    def _add_manifest(self, manifest: Manifest, *, has_robot: bool) -> None:
        instance, list_key = self.instance, self.contract.manifest_list_key
        unused = {"ROBOT_HOST"} if not has_robot else set()
        if (
            unused
            and not instance.servers
            and any("${ROBOT_HOST}" in entry["url"] for entry in manifest.content[list_key])
        ):
            self.faults.append(
                Fault(instance.name, "robot", "is needed to reach the manifest's servers; set it, or servers")
            )
            return
        unused |= {"MEMORY_URL"} if instance.memory == "none" else set()
        entries = [entry for entry in manifest.content[list_key] if not unused & set(VARIABLE.findall(entry["url"]))]
        for entry in entries:
            self._add_server(entry)
        content = {**manifest.content, list_key: entries}
        normalized = canonical(content)
        if normalized not in self.host_wide.rendered:
            self.host_wide.rendered[normalized] = dump_yaml(content).encode()
        target = self.contract.manifest_mount
        self._mount_copy(
            normalized.encode(), self.host_wide.rendered[normalized], target, "manifest", manifest.declared
        )
        self.env[self.contract.manifest_variable] = target
        self.external_aspects.discard(f"env:{self.contract.manifest_variable}")
        if manifest.path is None:
            self.plan.standing_notes.add(
                instance.name,
                "on the built-in r1 manifest, which marks no tool as blocking; robots/r1.yaml replaces it.",
            )

    def _add_server(self, entry: Mapping[str, str]) -> None:
        for variable in VARIABLE.findall(entry["url"]):
            if self._is_withheld(variable):
                problem = f"the url of {entry['name']} uses ${{{variable}}}, a secret of the host's; {_SHARE_REMEDY}"
                self.obstacles.append(Fault(self.instance.name, "manifest", problem))
            elif not self.env.get(variable):
                problem = f"the url of {entry['name']} uses ${{{variable}}}, which has no value; set it in brain_env"
                self.faults.append(Fault(self.instance.name, "manifest", problem))
        for variable in VARIABLE.findall(f"{entry.get('header')} {entry.get('event_secret')}"):
            self._warn_if_withheld(variable, entry["name"])
        self.servers[entry["name"]] = VARIABLE.sub(lambda match: self.env.get(match[1], ""), entry["url"])
        literals = (str(entry.get(key) or "") for key in ("header", "event_secret"))
        self.plan.secrets.update(literal for literal in literals if not VARIABLE.search(literal))

    def _is_withheld(self, key: str) -> bool:
        return key not in self.env and bool(self.host_wide.env.get(key))

    def _warn_if_withheld(self, key: str, needed_by: str) -> None:
        if self._is_withheld(key):
            self.plan.warnings.add(
                self.instance.name, f"{needed_by} needs {key}, a secret of the host's; {_SHARE_REMEDY}"
            )

    def _add_profiles(self) -> None:
        prompts, directory = self.host_wide.prompts, self.contract.profiles_directory
        files = prompts.files_for(self.instance, self.env)
        if any(Path(mount.target).is_relative_to(directory) for mount in self.instance.mounts):
            # The instance has mounts of its own there, which a directory of ours would collide with.
            if files and (self.instance.profiles_file or files.keys() == {fixed.DEFAULT_PROFILES}):
                name, source = files.popitem()
                content = prompts.read(source) or b""
                self._mount_copy(content, content, f"{directory}/{name}", "profiles_file", declared=False)
        elif files:
            self.mounts.append(Mount(str(prompts.directory_for(self.instance, files)), directory, read_only=True))
            self.titles[f"mount:{directory}"] = "prompts folder"
            self.external_aspects.add(f"mount:{directory}")
            self._follows([f"mount:{directory}"], "profiles_file", "overrides")

    def _mount_copy(self, named_by: bytes, content: bytes, target: str, setting: str, declared: bool) -> None:
        """A held or restored container must not meet a replaced file at its next start, so it mounts a copy."""
        copy = self.layout.copies / f"{hashlib.sha256(named_by).hexdigest()[:32]}.yaml"
        self.copies[copy] = content
        self.mounts.append(Mount(str(copy), target, read_only=True))
        self.titles[f"mount:{target}"] = setting.replace("_", " ")
        if not declared:
            self.external_aspects.add(f"mount:{target}")
        if not self._unchanged(setting):
            self.reselected.add(f"mount:{target}")

    def _add_credential_file(self) -> None:
        if not (path := self.env.get(KEY_PATH)):
            return
        if not path.startswith("/") or not self.plan.observed.disk.is_file(Path(path)):
            raise Invalid("must be the absolute path of a file on the host; provision the identity again, or remove it")
        self.mounts.append(Mount(str(Path(path)), str(Path(path)), read_only=True))
        self.titles[f"mount:{Path(path)}"] = "credential file"
        if f"env:{KEY_PATH}" in self.external_aspects:
            self.external_aspects.add(f"mount:{Path(path)}")

    def _add_mounts(self) -> None:
        layout = self.layout
        standard = [
            Mount(str(layout.data_directory(self.instance.name)), fixed.DATA_MOUNT),
            Mount(str(layout.pricing), fixed.PRICING_MOUNT, read_only=bool(self.instance.customer)),
            Mount(str(layout.recoveries_of(self.instance.customer)), fixed.RECOVERIES_MOUNT),
        ]
        self.titles.update(
            {f"mount:{mount.target}": title for mount, title in zip(standard, _STANDARD_MOUNTS, strict=True)}
        )
        extra = extra_mounts(self.plan, self.instance.name, self.instance.mounts)
        self.mounts = [*standard, *self.mounts, *extra]
        self.plan.secrets.update(
            value for key, value in self.instance.env.items() if is_secret(key, declared_plain=True)
        )
        targets = [mount.target for mount in self.mounts]
        if repeated := next((target for target in targets if targets.count(target) > 1), None):
            raise Invalid([("mounts", f"{repeated} is mounted twice; remove one")])
        if sum(len(key) + len(value) for key, value in self.env.items()) > MAX_ENVIRONMENT_BYTES:
            raise Invalid("its environment is over the limit of 1 MiB; mount files instead")
