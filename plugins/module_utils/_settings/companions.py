"""The companion systems by name, and the settings that both have. Each is the inventory variable `<system>_<name>`."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import TypeVar

from .._base.errors import Fault, Refused
from . import environment, values
from .fields import Invalid, read_settings, setting

V42, AGENTIBRAIN = "brain_v42", "agentibrain"
V42_CLIENTS, V42_PASSWORDS, AGENTIBRAIN_SECRETS = "brain_v42_clients", "brain_v42_passwords", "agentibrain_secrets"
T = TypeVar("T")
LOOPBACK = "127.0.0.1"
POSTGRES_IMAGE = "pgvector/pgvector:0.8.4-pg16@sha256:ad2e18408bf447f62092a8a5259e7df10505c5a0360bd1a1853ac8b8b0763da2"
# The tags that the two projects move with every push.
_MOVING = ("latest", "dev", "prod-latest")
# It goes into URLs, headers, comma lists and env files as it is.
token = values.matching(r"[A-Za-z0-9._~+/=-]{16,512}", "16 to 512 letters, digits and ._~+/=-")
api_key = values.matching(r"[!-~]+", "visible ASCII characters, with no spaces")
SYSTEMS = (V42, AGENTIBRAIN)
KINDS = (V42_CLIENTS, V42_PASSWORDS, AGENTIBRAIN_SECRETS)

COMPANION_PLAYBOOKS = ("site", "status", "backup", "restore", "rotate")


def pinned_image(raw: object) -> str:
    reference = values.image(raw)
    tag = reference.rpartition("/")[2].partition(":")[2]
    if "@" not in reference and (not tag or tag in _MOVING):
        raise Invalid("must be pinned, or two hosts would get two versions; add @sha256:<digest> or a fixed tag")
    return reference


def extra_variables(controlled: Collection[str] = ()) -> values.Parser[dict[str, str]]:
    """`controlled` are the variables that follow from other settings."""

    def parse(raw: object) -> dict[str, str]:
        found = environment.variables(for_one_brain=False)(raw)
        # brain-v42 reads names in any case, and prefers those that start with BRAIN_.
        taken = [key for key in found if key.upper().removeprefix("BRAIN_") in controlled]
        if taken:
            raise Invalid([(key, "follows from the role's own settings; remove it") for key in taken])
        return found

    return parse


@dataclass(frozen=True)
class Common:
    state: str = setting(
        values.one_of("present", "absent"),
        "`absent` removes the containers and network, and keeps the data.",
        "present",
    )
    refresh: bool = setting(values.boolean, "Also recreate the containers that are only stale.", False)
    bind: str = setting(
        values.ip_address,
        "An address for other machines, beside loopback. The services speak plain HTTP, and Docker bypasses ufw.",
        LOOPBACK,
    )


def read(section: type[T], system: str, raw: object) -> T:
    """Raises `Refused` with every fault."""
    if not isinstance(raw, Mapping):
        raise Refused([Fault("", "settings", "must be a mapping")])
    found, problems = read_settings(section, raw)
    if problems:
        raise Refused(Fault("", f"{system}_{key}", problem) for key, problem in problems)
    return section(**found)
