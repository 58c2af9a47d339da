"""A JSON Schema for inventories and for files of variables.

It refuses only what the collection certainly refuses. A parser that does not say what it `accepts` may take more than
its field's type suggests, so that type only supplies the nested keys.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import MISSING, is_dataclass
from types import UnionType
from typing import Any, get_args, get_origin, get_type_hints

from ansible_collections.binabik.brain.plugins.module_utils._settings.fields import Setting, names_of, settings_of
from ansible_collections.binabik.brain.plugins.module_utils._settings.variables import sections

Schema = dict[str, Any]
_UNKNOWN_UNTIL_RUN = {
    "description": "Unset, a template, or a vaulted value.",
    "type": ["null", "string"],
    "pattern": r"\{\{|\{%|^\$ANSIBLE_VAULT",
}
# Python's inline flags and named groups, which an editor's JavaScript cannot read.
_PYTHON_ONLY = re.compile(r"\(\?[a-zA-Z]")


def _without_none(annotation: Any) -> Any:
    return get_args(annotation)[0] if isinstance(annotation, UnionType) else annotation


def _element(annotation: Any) -> tuple[str, Any]:
    """The keyword for what a list or mapping holds, and the type of that."""
    origin = get_origin(annotation)
    if origin in (tuple, list):
        return "items", get_args(annotation)[0]
    if origin in (Mapping, dict):
        return "additionalProperties", get_args(annotation)[1]
    return "", Any


def _own_section(annotation: Any, hints: Schema) -> type | None:
    section = hints.get("section", annotation)
    return section if isinstance(section, type) and is_dataclass(section) and names_of(section) else None


def nested_section(annotation: Any, parser: object) -> type | None:
    """The section whose keys a setting has, itself or in each of its entries."""
    annotation, hints = _without_none(annotation), getattr(parser, "schema", {})
    if section := _own_section(annotation, hints):
        return section
    keyword, element = _element(annotation)
    return nested_section(element, hints.get(keyword)) if keyword else None


def typed_settings(section: type) -> list[tuple[Setting, Any]]:
    annotations = get_type_hints(section)
    return [(each, annotations[each.name]) for each in settings_of(section)]


def _value(annotation: Any, parser: object) -> Schema:
    annotation, hints = _without_none(annotation), getattr(parser, "schema", {})
    schema = {key: _value(Any, hint) if callable(hint) else hint for key, hint in hints.items() if key != "section"}
    if _PYTHON_ONLY.search(str(schema.get("pattern", ""))):
        del schema["pattern"]
    keyword, element = _element(annotation)
    if section := _own_section(annotation, hints):
        settings = typed_settings(section)
        schema["properties"] = {each.name: _setting(each, kind) for each, kind in settings}
        schema["required"] = [each.name for each, _ in settings if each.default is MISSING]
        schema["additionalProperties"] = False
    elif keyword:
        schema.setdefault("type", ["array", "string"] if keyword == "items" else "object")
        schema[keyword] = _or_template(_value(element, hints.get(keyword)))
    return {key: value for key, value in schema.items() if value not in ({}, [])}


def _or_template(schema: Schema) -> Schema:
    return {"anyOf": [schema, {"$ref": "#/definitions/unknown"}]} if schema else {}


def _setting(setting: Setting, annotation: Any) -> Schema:
    default = {"default": setting.default} if isinstance(setting.default, str | int | float) and setting.default else {}
    return {"description": setting.doc, **default, **_or_template(_value(annotation, setting.parse))}


def inventory_schema() -> Schema:
    variables = {
        each.variable: _setting(each, annotation)
        for section in sections()
        for each, annotation in typed_settings(section)
    }
    to_variables, to_group = {"$ref": "#/definitions/variables"}, {"$ref": "#/definitions/group"}
    group = {
        "hosts": {"additionalProperties": to_variables},
        "vars": to_variables,
        "children": {"additionalProperties": to_group},
    }
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "An inventory for binabik.brain, or a file in its group_vars or host_vars",
        "allOf": [to_variables, {"additionalProperties": to_group}],
        "definitions": {
            "variables": {"properties": variables},
            "group": {"properties": group},
            "unknown": _UNKNOWN_UNTIL_RUN,
        },
    }
