"""Read and write the YAML files on a host, within limits."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from .._settings.fields import Invalid

MAX_DEPTH = 32
MAX_NODES = 50_000
MAX_CHARACTERS = 2**20
# Python takes quadratic time over a long number, and refuses to print one.
_LONGEST_NUMBER = 1000
_NUMBERS = ("tag:yaml.org,2002:int", "tag:yaml.org,2002:float")


def load_yaml(text: str) -> Any:
    """Raises `Invalid` with a line number and none of the text, which may hold a secret."""
    import yaml

    try:
        _check_size(text)
        _check_nodes(yaml.compose(text, yaml.CSafeLoader))
        return yaml.load(text, yaml.CSafeLoader)
    except yaml.MarkedYAMLError as error:
        where = f" at line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise Invalid(f"is not valid YAML{where}; check its indentation, tabs and quotes") from None
    # PyYAML lets these through for a value that does not fit its tag, such as `!!bool maybe`.
    except (yaml.YAMLError, ValueError, LookupError, AttributeError, TypeError, OverflowError):
        raise Invalid("is not valid YAML; it has a control character or an impossible value") from None


def dump_yaml(document: object) -> str:
    import yaml

    return yaml.dump(document, Dumper=yaml.CSafeDumper, sort_keys=False, allow_unicode=True, width=4096)


def _check_nodes(node: Any) -> None:
    """PyYAML keeps the last of two equal keys, so a forgotten dash would silently drop a list's entry."""
    if node and node.tag in _NUMBERS and (node.id != "scalar" or len(node.value) > _LONGEST_NUMBER):
        raise Invalid(f"has an impossible number at line {node.start_mark.line + 1}; put it in quotes")
    seen = set()
    for child in node.value if node and node.id != "scalar" else ():
        key, value = child if node.id == "mapping" else (None, child)
        if key and key.id == "scalar":
            if key.value in seen:
                raise Invalid(f"repeats a key at line {key.start_mark.line + 1}; remove one, or add the missing dash")
            seen.add(key.value)
        _check_nodes(key)
        _check_nodes(value)


@dataclass
class _Size:
    nodes: int = 1
    levels: int = 0
    characters: int = 0


def _check_size(text: str) -> None:
    """Measure the document as it would be with every alias expanded, before anything is built."""
    import yaml

    # The stream, and the collections that are open in it.
    opened: list[tuple[str | None, _Size]] = [(None, _Size())]
    anchored: dict[str | None, _Size] = {}
    total = _Size(0)
    for event in yaml.parse(text, yaml.CSafeLoader):
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, _Size(levels=1)))
            anchored[event.anchor] = _Size(MAX_NODES)  # An alias inside its own anchor never ends.
            _add(total, _Size())
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, size = opened.pop()
            anchored[anchor] = size
            _add(opened[-1][1], size)
        elif isinstance(event, yaml.ScalarEvent | yaml.AliasEvent):
            if isinstance(event, yaml.ScalarEvent):
                anchored[event.anchor] = _Size(characters=len(event.value))
            _add(opened[-1][1], size := anchored.get(event.anchor, _Size()))
            _add(total, size)
        if len(opened) + opened[-1][1].levels - 2 > MAX_DEPTH or total.nodes > MAX_NODES:
            raise Invalid(f"is over the limit of {MAX_DEPTH} levels or {MAX_NODES} nodes, aliases expanded")
        if total.characters > MAX_CHARACTERS:
            raise Invalid(f"is over the limit of {MAX_CHARACTERS // 2**20} MiB, aliases expanded")


def _add(whole: _Size, part: _Size) -> None:
    whole.nodes += part.nodes
    whole.levels = max(whole.levels, part.levels + 1)
    whole.characters += part.characters
