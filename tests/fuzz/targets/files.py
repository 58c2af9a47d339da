"""Files that people edit: env files and manifests."""

from __future__ import annotations

from typing import Any

from ansible_collections.binabik.brain.plugins.module_utils._docker.spec import Spec
from ansible_collections.binabik.brain.plugins.module_utils._files import yamlfile
from ansible_collections.binabik.brain.plugins.module_utils._files.envfile import EnvFile
from ansible_collections.binabik.brain.plugins.module_utils._operations.status.evidence import ServerLists
from ansible_collections.binabik.brain.plugins.module_utils._plan.manifests import canonical
from ansible_collections.binabik.brain.plugins.module_utils._settings.contract import Contract
from ansible_collections.binabik.brain.plugins.module_utils._settings.environment import variables
from ansible_collections.binabik.brain.plugins.module_utils._settings.instance import Mount
from ansible_collections.binabik.brain.plugins.module_utils._settings.manifest import check_manifest, robot_of

from ..oracles import REFUSED, SECRET, assert_inert, attempt, empty_host, encoded
from ..target import target

_ENV = f"# head\n\nexport KEEP = 'it # stays'\nA=old # why\r\nA='older'  # twice\nB=\"x\\ty\"\nKEY={SECRET}"
_ENV_WORDS = ("export ", "A=", "\nB=", " #", "\\n", "\\r", "\\'", '\\"', "\\\\", "='", '="')
_MANIFEST = f"""robot: rap-1
servers:
  - &arm {{name: arm, url: "http://${{ROBOT_HOST}}:9300/sse", blocking: [move]}}
  - <<: *arm
    name: memory
    header: 'Authorization: Bearer {SECRET}'
"""
_TAGS = ("int", "float", "bool", "null", "timestamp", "binary", "set", "omap", "pairs", "str", "map", "python/name:id")
_YAML_WORDS = (*(f"!!{tag} " for tag in _TAGS), "&a ", "*a", "<<: ", "? ", "- ", ": ", "|\n", "---\n", "0x", "1:", "=")


@target(_ENV, "A=\"two\nlines\"\nB= # none\n'C'=' '\n", words=_ENV_WORDS)
def env_file(text: str) -> None:
    """A file is kept whole, and its values survive being written anew, as a backup does."""
    if (parsed := attempt(EnvFile.parse, text)) is REFUSED:
        return
    as_written = text.replace("\r\n", "\n").replace("\r", "\n")
    assert parsed.edited({}).lstrip("\ufeff") == as_written.lstrip("\ufeff")
    assert EnvFile.parse(EnvFile().edited(parsed.values)).values == parsed.values


@target([_ENV, "A", "new"], [_ENV, "NEW", " it's #1"], ["A='#' #a\nB=2", "A", "\\"], words=_ENV_WORDS)
def env_edit(given: list[str]) -> None:
    """Setting or removing one key changes that key, and no other line."""
    text, key, value = given
    before = attempt(EnvFile.parse, text)
    if before is REFUSED or attempt(variables(for_one_brain=False), {key: value}) is REFUSED:
        return
    others = {name: each for name, each in before.values.items() if name != key}
    for change, expected in ((value, {**others, key: value}), (None, others)):
        after = EnvFile.parse(before.edited({key: change}))
        assert after.values == expected
        assert _other_lines(after, key) == _other_lines(before, key)


def _other_lines(file: EnvFile, key: str) -> list[str]:
    return [line.text.strip() for line in file.lines if line.key not in (None, key)]


@target(_MANIFEST, "a: &a [1, 2.5, ~, 2027-01-01]\nb: [*a, *a]\nc: !!int 1\n", words=_YAML_WORDS)
def yaml_file(text: str) -> None:
    """What loads is within the limits with its aliases expanded, and can be compared and written."""
    if (document := attempt(yamlfile.load_yaml, text)) is REFUSED:
        return
    level, nodes, characters = [document], 0, 0
    for _ in range(yamlfile.MAX_DEPTH + 1):
        nodes += len(level)
        characters += sum(len(node) for node in level if isinstance(node, str))
        assert nodes <= 2 * yamlfile.MAX_NODES and characters <= 2**21
        level = [child for node in level for child in _children(node)]
    assert not level, "it is nested too deeply"
    canonical(document)
    yamlfile.dump_yaml(document)


def _children(node: Any) -> list[Any]:
    return [*node, *node.values()] if isinstance(node, dict) else node if isinstance(node, list) else []


@target(_MANIFEST, words=(*_YAML_WORDS, "url: ", "name: ", "robot: ", ":9240", "${MEMORY_URL}"))
def manifest(text: str) -> None:
    """Status accepts just the manifests that a deploy accepts, and each server has a name of its own."""
    document = attempt(yamlfile.load_yaml, text)
    accepted = document is not REFUSED and attempt(check_manifest, document, "servers", strict=False) is not REFUSED
    with empty_host() as layout:
        (path := layout.state / "r1.yaml").write_bytes(encoded(text))
        spec = Spec("image", {"ROBOT_HOST": "rap-1"}, (Mount(str(path), Contract().manifest_mount),), (), 30)
        servers = attempt(ServerLists(Contract()).of, spec)
    assert (servers is not REFUSED) == accepted or text.startswith("\ufeff") or len(encoded(text)) > 2**20
    if accepted:
        names = [server["name"] for server in document["servers"]]
        assert len(set(names)) == len(names)
        assert_inert([*names, robot_of(document) or ""])
