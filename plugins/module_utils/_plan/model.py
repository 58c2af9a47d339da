"""What the planner is given and what it returns."""

from __future__ import annotations

import copy
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from .._base.clock import now
from .._base.errors import Fault
from .._base.text import name_some
from .._docker.fleet import Fleet
from .._docker.spec import Binding, Container, Spec
from .._files.claims import Claims
from .._files.disk import Disk, Location
from .._files.layout import Layout
from .._settings.host import Host
from .._state.records import InstanceRecord, State
from .._state.secrets import SecretHistory
from .._tailscale.localapi import Tailnet
from .request import Request

CREATE, RECREATE, START, REMOVE, REPAIR = "create", "recreate", "start", "remove", "repair"
UNCHANGED, STALE, ABSENT, UNLISTED, SKIPPED = "unchanged", "stale", "absent", "unlisted", "skipped"
SWAPS = (CREATE, RECREATE)
CHANGES = (*SWAPS, START, REMOVE, REPAIR)
# Why a stale container is left running.
HELD, NOT_NAMED, NOT_SELECTED = "held", "not named", "outside brain_only"


@dataclass(frozen=True)
class Difference:
    """One way in which a live container differs from the desired one."""

    # "image", or a key of `Spec.aspects`. Code looks at this, and never at `cause`.
    aspect: str
    # For people, such as "ANTHROPIC_API_KEY changed". It holds no secret.
    cause: str
    # Whether the inventory asked for it. Any other difference only makes a container stale.
    asked: bool = True
    # The fingerprint of the desired value, as the baseline of an adopted container stores it.
    mark: str = ""
    # Whether the container is less isolated than it should be. `audit` fails until it is recreated.
    isolation: bool = False


@dataclass
class Observed:
    state: State
    disk: Disk
    fleet: Fleet = field(default_factory=Fleet)
    tailnet: Tailnet | None = None
    # Every address that each robot's name resolves to, best first.
    addresses: Mapping[str, list[str]] = field(default_factory=dict)
    # Read on first use, since the kernel is slow to list them and a run with nothing to do never asks.
    listeners: Callable[[], tuple[Binding, ...]] = tuple
    # Whether an address is one of the host's own.
    has_address: Callable[[str], bool] = field(default=bool, kw_only=True)
    has_git: Callable[[], bool] = field(default=bool, kw_only=True)
    # By instance: why its interrupted swap could not be finished or undone. The run leaves it alone.
    blocked: Mapping[str, str] = field(default_factory=dict, kw_only=True)
    # By running container's id and mount source: the directory that it really has, even if that was renamed since.
    mounted: Callable[[], Mapping[str, Mapping[str, Location]]] = field(default=dict, kw_only=True)
    time: str = field(default_factory=now, kw_only=True)
    # Randomness for generated secrets, so that planning itself has none.
    seed: str = field(default="", repr=False)


@dataclass
class DesiredContainer:
    """A container as it should be."""

    spec: Spec
    # Aspects that come from somewhere other than the inventory, so that a change to them interrupts nobody.
    external_aspects: set[str] = field(default_factory=set)
    # External aspects whose source the inventory has just changed, which does count as asking.
    reselected: set[str] = field(default_factory=set)
    # Aspects whose difference the inventory is known not to have caused, whatever the record says.
    unasked: set[str] = field(default_factory=set, kw_only=True)
    # Aspects that keep it apart from others, and that the live container was made without.
    isolating: set[str] = field(default_factory=set, kw_only=True)
    # For a customer's brain: the secrets of brain.env that it gets, by key.
    host_secrets: list[str] = field(default_factory=list, kw_only=True)
    # Breaches of a customer's boundary. They refuse a new container, and only warn about one that stays.
    obstacles: list[Fault] = field(default_factory=list, kw_only=True)
    # Files to mount, by the path of their immutable copy.
    copies: dict[Path, bytes] = field(default_factory=dict, repr=False)
    # The URL of each MCP server by name, as the container sees it.
    servers: dict[str, str] = field(default_factory=dict, repr=False)
    # Plain words for aspects that have no good name of their own.
    titles: dict[str, str] = field(default_factory=dict)
    address: str | None = None


@dataclass
class ContainerStep:
    name: str
    action: str
    # For people. `differences` holds the same as data.
    causes: list[str] = field(default_factory=list)
    live: Container | None = None
    desired: DesiredContainer | None = None
    # What the state holds for it once the step is done.
    record: InstanceRecord | None = None
    # The old brainctl's directories to move under the data directory: [source, destination].
    moves: list[list[str]] = field(default_factory=list)
    new_image: bool = False
    # Whether it must change in one transaction with memory, which would otherwise cut it off.
    with_memory: bool = False
    differences: list[Difference] = field(default_factory=list)

    @property
    def result(self) -> Spec | None:
        """The container that is there after the step."""
        if self.action in SWAPS and self.desired:
            return self.desired.spec
        return self.live.spec if self.live and self.action != REMOVE else None


@dataclass
class FileChange:
    path: Path
    causes: list[str]
    # None removes the file.
    content: str | bytes | None = field(repr=False)
    mode: int = 0o600
    # Make it a hard link to this file, which has the same content, so that edits in place show in both.
    link_to: Path | None = None


@dataclass
class ServePlan:
    # Our entries by port, before and after: (instance, target).
    owned: dict[int, tuple[str, str]] = field(default_factory=dict)
    wanted: dict[int, tuple[str, str]] = field(default_factory=dict)
    causes: list[str] = field(default_factory=list)


class Remarks:
    """Things to tell the user, each said once with all the instances that it is about."""

    def __init__(self) -> None:
        self._subjects: dict[str, list[str]] = defaultdict(list)

    def add(self, subject: str, text: str) -> None:
        self._subjects[text].append(subject)

    def pairs(self) -> list[tuple[str, str]]:
        """Each (subject, text)."""
        return [(subject, text) for text, subjects in self._subjects.items() for subject in subjects]

    def lines(self) -> list[str]:
        return [f"{name_some(names)}: {text}" if any(names) else text for text, names in self._subjects.items()]


@dataclass
class Plan:
    """Everything that a run will do to a host. Each part of the planner fills in its share."""

    layout: Layout
    request: Request
    observed: Observed
    # Memory's step, if there is one, comes first.
    steps: list[ContainerStep] = field(default_factory=list)
    directories: dict[Path, int] = field(default_factory=dict)
    # Permissions to set, once the directories exist.
    modes: dict[Path, int] = field(default_factory=dict)
    files: list[FileChange] = field(default_factory=list)
    claims: dict[str, Claims] = field(default_factory=dict)
    secret_history: SecretHistory = field(init=False, repr=False)
    pulls: list[str] = field(default_factory=list)
    # A customer's brain whose image has to write the first pricing.yaml.
    pricing_from: Spec | None = None
    # Whether the host lacks firewall rules that it needs.
    firewall_missing: bool = False
    # Roles that have to run first, each with the reasons.
    missing_prerequisites: dict[str, list[str]] = field(default_factory=dict)
    serve: ServePlan = field(default_factory=ServePlan)
    secrets: set[str] = field(default_factory=set, repr=False)
    faults: list[Fault] = field(default_factory=list)
    warnings: Remarks = field(default_factory=Remarks)
    # About what this run does.
    notes: Remarks = field(default_factory=Remarks)
    # About a lasting state of the settings. A run shows one only when it is new, and status lists them.
    standing_notes: Remarks = field(default_factory=Remarks)

    def __post_init__(self) -> None:
        self.secret_history = copy.deepcopy(self.observed.state.secret_history)

    def remember_files(self, state: State) -> None:
        """Put into the state what has to be known later about the files, once they are written."""
        state.claims, state.secret_history = self.claims, self.secret_history

    @property
    def host(self) -> Host:
        return self.layout.host

    @property
    def changes_files(self) -> bool:
        return bool(self.files or self.directories or self.modes)

    def record_of(self, name: str) -> InstanceRecord:
        return self.observed.state.instances.get(name) or InstanceRecord()

    def refuse(self, *faults: Fault) -> None:
        """A fault of an instance that the run does not touch is only a warning."""
        for fault in faults:
            if fault.subject and not self.host.selects(fault.subject) and fault.subject in self._names:
                self.warnings.add(fault.subject, str(Fault("", fault.key, fault.problem)))
            else:
                self.faults.append(fault)

    @property
    def _names(self) -> set[str]:
        return {instance.name for instance in self.host.instances}
