"""The inventory: single values, and whole hosts with their instances, identities and sources."""

from __future__ import annotations

import json
import math
import re
from typing import Any

from ansible_collections.binabik.brain.plugins.module_utils._docker.images import repository_and_tag
from ansible_collections.binabik.brain.plugins.module_utils._operations.identity.provider_keys import parse_secret
from ansible_collections.binabik.brain.plugins.module_utils._settings import environment, values
from ansible_collections.binabik.brain.plugins.module_utils._settings.fields import names_of
from ansible_collections.binabik.brain.plugins.module_utils._settings.host import Host, Memory
from ansible_collections.binabik.brain.plugins.module_utils._settings.instance import Instance
from ansible_collections.binabik.brain.plugins.module_utils._settings.overrides import shutdown_seconds
from ansible_collections.binabik.brain.plugins.module_utils._settings.sources import parse_sources
from ansible_collections.binabik.brain.plugins.module_utils._settings.validate import parse_host

from ..mutation import as_yaml_gives
from ..oracles import REFUSED, SECRET, assert_inert, attempt
from ..target import target

READERS = {
    **{name: getattr(values, name) for name in ("boolean", "port", "byte_size", "ip_address", "host_name", "names")},
    **{name: getattr(values, name) for name in ("text", "path", "container_path", "absolute_path", "server_url")},
    "number": values.number(0, 600),
}
_MAIN = {
    "name": "main",
    "robot": "rap-1.example",
    "port": 8001,
    "bind": "::1",
    "primary": True,
    "planner": "groq",
    "overrides": {"+agent.tags": ["a", 1], "observability.shutdown_budget_s": "10"},
    "servers": [f"http://tools:1/sse?key={SECRET}"],
    "env": {"DEBUG": True},
    "mounts": [{"source": "maps", "target": "/maps", "read_only": "yes"}],
    "hosts": {"camera": "host-gateway"},
    "limits": {"memory": "2g", "cpus": 1.5},
    "reasoners": {"chat_llm": False},
}
_GOOGLE = {"store": "google", "project": "acme-dev", "site_id": "hall", "robot": True}
_INFISICAL = {"store": "infisical", "project": "acme", "url": "https://store.example", "isolation": "role"}
_SERVER = {"name": "arm", "url": "http://${ROBOT_HOST}:9300/sse", "blocking": ["move"], "event_secret": SECRET}


@target(["1.5"], ["2g"], ["fe80::1"], ["rap-1.example."], ["~/a/../b"], ["//a/"], ["http://a:1/"], ["on"], reshape=True)
def value(given: list[Any]) -> None:
    """What a reader gives reads as itself, or every run would see a change, and is fit for where it goes."""
    for raw in as_yaml_gives(given):
        read = {name: found for name, reader in READERS.items() if (found := attempt(reader, raw)) is not REFUSED}
        for name, found in read.items():
            assert READERS[name](found) == found, name
            assert_inert([found] if isinstance(found, str) else [])
        assert read.get("byte_size", 0) < 2**63
        assert all(re.fullmatch(r"[\w.:%-]+", read.get(name, "a"), re.ASCII) for name in ("ip_address", "host_name"))


@target("binabik-brain:latest", "registry.example:5000/a/b_c", f"a/b:1@sha256:{'0' * 64}", words=("/..", "sha256:"))
def image_reference(text: str) -> None:
    """A reference becomes part of a path in the engine's API, and is split for tagging."""
    if (reference := attempt(values.image, text)) is REFUSED:
        return
    assert all(re.match(r"\w", part) for part in reference.split("/"))
    repository, tag = repository_and_tag(reference.partition("@")[0])
    assert reference.partition("@")[0] in (repository, f"{repository}:{tag}")
    assert ":" not in repository.rpartition("/")[2] and "/" not in tag


@target(f"rap-1:{SECRET}, rap-2:b:c,", words=("rap-1:", ",a:"))
def robot_tokens(text: str) -> None:
    if (tokens := attempt(environment.robot_tokens, text)) is not REFUSED:
        assert len(set(tokens.values())) == len(tokens), "two robots share a memory"
        assert environment.robot_tokens(",".join(map(":".join, tokens.items()))) == tokens


@target(
    {"instances": [_MAIN], "settle_time": 0.5, "contract": {"servers_separator": ";"}, "only": "main,lab"},
    {"instances": [{"name": "a", "memory": "none", "identity": _GOOGLE}]},
    {"instances": [{"name": "b", "robot": "rap-2", "memory": "scoped", "identity": _INFISICAL}]},
    {
        "instances": [{"name": "main"}],
        "secret_env": {"OPERATOR_KEY": SECRET * 2, "MEMORY_ROBOT_TOKENS": f"rap-1:{SECRET}"},
        "instance_secrets": {"main": {"GROQ_API_KEY": SECRET}},
        "memory": {"port": "9103", "auth": "token", "env": {"LEVEL": "debug"}},
    },
    {"instances": [{"name": "arm"}], "manifests": {"arm": {"robot": "rap-1", "servers": [_SERVER]}}},
    words=(*names_of(Host), *names_of(Instance), *names_of(Memory), *_GOOGLE, *_INFISICAL),
    reshape=True,
)
def inventory(document: dict[str, Any]) -> None:
    """What a host stores of accepted settings holds no secret variable, and reads back as the same settings."""
    if (host := attempt(parse_host, as_yaml_gives(document))) is REFUSED:
        return
    assert SECRET not in json.dumps(host.declared)
    stored = {**host.declared, "instances": [each.declared for each in host.instances], "manifests": host.manifests}
    again = parse_host(json.loads(json.dumps(stored)))
    for before, after in zip((host.memory, *host.instances), (again.memory, *again.instances), strict=True):
        assert all(getattr(before, name) == getattr(after, name) for name in names_of(type(before)))
    assert all(math.isfinite(shutdown_seconds(instance)) for instance in host.present)


@target(
    {"repositories": {"robot-mcp-memory": f"https://me:{SECRET}@git.example/a.git"}, "ssh_options": ["Port=22"]},
    {
        "repositories": {"one": {"url": "git@git.example:a.git", "ref": "v1", "path": "~/one"}},
        "brain": {"dockerfile": "one/Dockerfile", "context": "one", "files": ["one/*.sh"]},
    },
    words=("url", "ref", "folders", "allow", "memory", "ssh://", "ext::", "%0a", "/../"),
    reshape=True,
)
def sources(document: dict[str, Any]) -> None:
    """No login is stored, nothing becomes an option of git, and no file lies outside its repository."""
    if (read := attempt(parse_sources, as_yaml_gives(document))) is REFUSED:
        return
    assert parse_sources(json.loads(json.dumps(read.declared))).recipes == read.recipes
    for each in read.declared["repositories"].values():
        assert not re.match(r"(?i)https?://[^/]*@|\w+://[^/@]*:[^/]*@", each["url"] or "")
        assert not any((each[key] or "").startswith("-") for key in ("url", "ref"))
    for recipe in read.recipes.values():
        assert not any(".." in path.split("/") for path in (recipe.dockerfile, *recipe.files))


@target(
    {"key": "GROQ_API_KEY", "robot": "rap-1", "value": SECRET},
    {"key": "GROQ_API_KEY", "company": True, "state": "absent"},
    words=("site", "robot", "company", "state"),
    reshape=True,
)
def store_secret(document: dict[str, Any]) -> None:
    """A secret's name says its scope in one way only, since grants go by names."""
    secret, problems = parse_secret(as_yaml_gives(document))
    assert bool(secret) != bool(problems)
    assert SECRET not in str(problems)
    if secret:
        scope = [] if document.get("company") else [secret.scope, document[secret.scope]]
        assert secret.id.split("__") == [*scope, document["key"]]
