"""Read and write the YAML files on a host, within limits."""

from __future__ import annotations

from typing import Any

from .._settings.fields import Invalid

MAX_DEPTH = 32
MAX_NODES = 50_000


def load_yaml(text: str) -> Any:
    """Raises `Invalid` with a line number and none of the text, which may hold a secret."""
    import yaml

    try:
        _check_size(text)
        _check_keys(yaml.compose(text, yaml.CSafeLoader))
        return yaml.load(text, yaml.CSafeLoader)
    except yaml.MarkedYAMLError as error:
        where = f" at line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise Invalid(f"is not valid YAML{where}; check its indentation, tabs and quotes") from None
    except (yaml.YAMLError, ValueError):
        raise Invalid("is not valid YAML; it has a control character or an impossible value") from None


def dump_yaml(document: object) -> str:
    import yaml

    return yaml.dump(document, Dumper=yaml.CSafeDumper, sort_keys=False, allow_unicode=True, width=4096)


def _check_keys(node: Any) -> None:
    """PyYAML keeps the last of two equal keys, so a forgotten dash would silently drop a list's entry."""
    seen = set()
    for child in node.value if node and node.id != "scalar" else ():
        key, value = child if node.id == "mapping" else (None, child)
        if key and key.id == "scalar":
            if key.value in seen:
                raise Invalid(f"repeats a key at line {key.start_mark.line + 1}; remove one, or add the missing dash")
            seen.add(key.value)
        _check_keys(value)


def _check_size(text: str) -> None:
    """Count nodes as they would be with every alias expanded, before anything is built."""
    import yaml

    nodes = 0
    opened: list[tuple[str | None, int]] = []
    anchored: dict[str | None, int] = {}
    for event in yaml.parse(text, yaml.CSafeLoader):
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, nodes))
            anchored[event.anchor] = MAX_NODES  # An alias inside its own anchor never ends.
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = opened.pop()
            anchored[anchor] = nodes - before
        nodes += anchored.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        if len(opened) > MAX_DEPTH or nodes > MAX_NODES:
            raise Invalid(f"is over the limit of {MAX_DEPTH} levels or {MAX_NODES} nodes, aliases expanded")
