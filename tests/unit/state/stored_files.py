"""The files that format 1's release wrote, and ways to walk and damage them."""

import copy
import json
from pathlib import Path

from ansible_collections.binabik.brain.plugins.module_utils._state.records import load_state
from ansible_collections.binabik.brain.plugins.module_utils._state.swaps import load_swap

FORMAT_1 = Path(__file__).parent / "format-1"
STATES = sorted((FORMAT_1 / "states").glob("*.json"))
DEPLOYS = sorted(FORMAT_1.glob("deploys/*/*.json"))
REMOVED = object()


def read(path):
    return json.loads(path.read_text())


def load(original, document, directory):
    """Open `document` as the kind of file that `original` is."""
    (path := directory / original.name).write_text(json.dumps(document))
    try:
        return load_state(path) if original in STATES else load_swap(path)
    finally:
        path.unlink()


def places(value, keys=()):
    """Each value in a document, lists and mappings included, with the keys that lead to it."""
    if keys:
        yield keys, value
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from places(item, (*keys, key))


def changed(document, keys, value):
    result = parent = copy.deepcopy(document)
    for key in keys[:-1]:
        parent = parent[key]
    if value is REMOVED:
        del parent[keys[-1]]
    else:
        parent[keys[-1]] = value
    return result


def spelled(keys):
    """A place as messages name it. They count a list's items from 1."""
    return ".".join(str(key + 1 if isinstance(key, int) else key) for key in keys)
