"""What adoption reads from containers that another tool started, and the variables file that it writes."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import yaml

from ansible_collections.binabik.brain.plugins.module_utils._docker.fleet import Fleet
from ansible_collections.binabik.brain.plugins.module_utils._docker.spec import Binding, Container, Spec
from ansible_collections.binabik.brain.plugins.module_utils._files.disk import Disk
from ansible_collections.binabik.brain.plugins.module_utils._files.layout import Layout
from ansible_collections.binabik.brain.plugins.module_utils._operations.adopt import inventory, overrides
from ansible_collections.binabik.brain.plugins.module_utils._operations.adopt.model import Adoption, LegacyHost
from ansible_collections.binabik.brain.plugins.module_utils._operations.adopt.proposal import propose
from ansible_collections.binabik.brain.plugins.module_utils._settings.contract import Contract
from ansible_collections.binabik.brain.plugins.module_utils._settings.instance import Mount
from ansible_collections.binabik.brain.plugins.module_utils._settings.overrides import overrides_of
from ansible_collections.binabik.brain.plugins.module_utils._settings.validate import parse_host
from ansible_collections.binabik.brain.plugins.module_utils._state.records import State
from tests.support.simulated import inspect_reply

from ..oracles import REFUSED, SECRET, assert_safe, attempt, empty_host, encoded
from ..target import target

_OVERRIDES = "planner=groq +tags=[a,b] reasoners.chat_llm=false observability.shutdown_budget_s=5 ~cache"
_BRAIN = {
    "env": [
        *("ROBOT_HOST=rap-1", "ROBOT_ID=rap-1", "ROBOT_PROFILE=arm", "LOG_LEVEL=debug", f"RVC_OVERRIDES={_OVERRIDES}"),
        *("MEMORY_URL=http://host.docker.internal:9103/sse", "EXTRA_MCP_SERVERS=http://a/sse,http://b/sse?c=1"),
    ],
    "labels": ["secrets/main.env", "scoped"],
    "mount": ["robots/r1.yaml", "/app/config/robot.yaml"],
    "image": "binabik-brain:1",
    "brain.env": 'ROBOT_CUSTOMER="acme"\nMEMORY_ROBOT_TOKENS=rap-1:a\n',
    "manifest": "servers: [{name: arm, url: 'http://arm/sse'}]",
}
_WORDS = ("planner", ".model", " scenarios_file=", "=false", "http://", "{%", "#jinja2:", "?key=", "http://[")


class _OwnDisk(Disk):
    """A label can name any path, and only the made-up host's may be read."""

    def __init__(self, home: Path) -> None:
        super().__init__()
        self._home = home

    def stat(self, path: Path) -> os.stat_result | None:
        return super().stat(path) if Path(os.path.normpath(path)).is_relative_to(self._home) else None


class _Loader(yaml.CSafeLoader):
    """Reads as Ansible does, and fails on text that Ansible would evaluate."""

    def text(self, node: yaml.ScalarNode) -> str:
        is_template = node.value.startswith("#jinja2:") or any(mark in node.value for mark in ("{{", "{%", "{#"))
        assert node.tag == "!unsafe" or not is_template, "text from the host became a template"
        return str(node.value)


for _tag in ("!unsafe", "tag:yaml.org,2002:str"):
    _Loader.add_constructor(_tag, _Loader.text)


def _container(given: dict[str, Any], layout: Layout) -> Container:
    source, place = given["mount"]
    mounts = (Mount(f"{layout.root}/{source}", place, True), Mount(str(layout.data_directory("main")), "/app/data"))
    request = Spec(given["image"], {}, mounts, (Binding("127.0.0.1", 8001, 8000),), 30).create_request("", "")
    # The engine takes no NUL in a variable, and its JSON has no broken characters.
    env = [entry.replace("\0", "").encode(errors="replace").decode() for entry in given["env"] if "=" in entry]
    request["Env"] = [*env, f"WEBHOOK={SECRET}", f"MEMORY_AUTH_TOKEN={SECRET}"]
    request["Labels"] = dict(zip(("brain.secrets", "brain.memory_scope"), given["labels"], strict=True))
    return Container.from_inspect({**inspect_reply(request, "main", "1", "2"), "Created": "2027-01-01T00:00:00Z"})


@target(_BRAIN, words=_WORDS)
def old_container(given: dict[str, Any]) -> None:
    """The settings and findings hold no secret, and the variables file reads back as the settings."""
    with empty_host() as layout:
        layout.robots.mkdir(parents=True)
        layout.env_file.write_bytes(encoded(given["brain.env"]))
        (layout.robots / "r1.yaml").write_bytes(encoded(given["manifest"]))
        fleet = Fleet(containers={"main": _container(given, layout)})
        legacy = LegacyHost(layout, _OwnDisk(layout.account.home), fleet, None)
        proposal = attempt(propose, legacy, State(), {"root": layout.host.root, "shared": layout.host.shared})
    if proposal is REFUSED:
        return
    assert_safe(Adoption(findings=legacy.findings).lines())
    if attempt(parse_host, proposal.settings) is not REFUSED:
        inventory.secret_setting(proposal.instances["main"])
        text = inventory.render(variables := inventory.as_variables(proposal.settings))
        assert SECRET not in text
        assert yaml.load(text, _Loader) == variables


@target([_OVERRIDES, "http://a/sse http://b"], ["a.planner=groq;b=[c;d=e]", "http://a;http://b"], words=_WORDS)
def old_overrides(given: list[str]) -> None:
    """Settings that are accepted give the container's own overrides again, so a recreate changes none."""
    text, servers = given
    facts = overrides.learn_spelling([text], [servers])
    assert all(url in servers for url in overrides.split_servers(servers))
    running = overrides.split_overrides(text, facts["overrides_separator"])
    read = overrides.override_settings(running, Contract(**facts))
    if (host := attempt(parse_host, {"contract": facts, "instances": [{"name": "main", **read}]})) is not REFUSED:
        # With its planner off, a brain has no other reasoner either.
        switches = host.contract.reasoner_keys.values()
        again, before = (
            {key.lstrip("+"): value.lower() for key, value in each.items() if key.lstrip("+") not in switches}
            for each in (overrides_of(host.instances[0], host.contract), running)
        )
        assert again == before
